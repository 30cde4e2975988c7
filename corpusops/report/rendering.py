"""From a template to a page in which every value is text, and nothing foreign loads or runs."""

import base64
import hashlib
import shlex
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from corpusops.errors import printable
from corpusops.report import figures
from corpusops.store.store import Store, command


def render(template: str, *, tab: bool = True, **values: object) -> str:
    """A page of the tab has links to the others, and a script. Any other stands alone."""
    assets = {"style": _asset("style.css"), "script": _asset("tab.js"), "policy": policy(tab)}
    return _environment().get_template(template).render(tab=tab, **assets, **values)


def notice_page(title: str, text: str, passing: bool = False, log_in: bool = False) -> str:
    """One that tells of a `passing` fault refreshes, until the page that was asked for is back."""
    refresh: dict[str, Any] = {"refresh": 5} if passing else {}
    return render("notice.html", title=title, text=text, log_in=log_in, **refresh)


@cache
def policy(tab: bool) -> str:
    """The content security policy. It admits our own style and script, by their digests."""
    rules = f"default-src 'none'; base-uri 'none'; style-src {_digest('style.css')}"
    if not tab:
        return f"{rules}; form-action 'none'"
    return f"{rules}; script-src {_digest('tab.js')}; connect-src 'self'; form-action 'self'"


def link(page: str, /, **query: object) -> str:
    """Relative, as all pages of a DAG lie side by side, under whatever prefix Airflow has."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{page}?{given}" if given else page


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= figures.FILTERS | {"sql_text": _sql_text}
    environment.globals |= {"link": link, "command": _command}
    return environment


def _command(name: str, store: Store, version: str | None, *arguments: object) -> str:
    """A command to copy. Its arguments may come from the corpus or an address, so are quoted."""
    return command(name, store, version, shlex.join(map(str, arguments)))[1:-1]


def _sql_text(text: str) -> str:
    """A string in the query of a command to copy."""
    return "'" + text.replace("'", "''") + "'"


def _as_text(value: object) -> object:
    """Escaping leaves control codes, and the marks that reverse the text around them."""
    return value if isinstance(value, Markup) else printable(str(value))


@cache
def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"
