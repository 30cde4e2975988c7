"""Running a chat template as transformers does, but with a clock that stands still."""

import json
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from jinja2 import TemplateError, Undefined, UndefinedError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from corpusops.inputs.readers.interface import Rejected
from corpusops.tokenizer.chat.marks import EDGE
from corpusops.tokenizer.chat.stored import ChatTemplate

REFUSED = "refused by the chat template"
_SHORTEST_QUOTE = 10
_KEYS = ("role", "content", "reasoning_content", "thinking", "tool_calls")

Render = Callable[..., str]
"""From `messages`, and optionally `tools` and other variables, to text. Raises Rejected."""


def compile_template(source: str, stored: ChatTemplate, mark_tags: bool = False) -> Render:
    """With `mark_tags`, EDGE stands around what each `generation` tag writes."""
    sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
    sandbox.undefined = _undefined_in(source)
    sandbox.extend(tag_edge=EDGE if mark_tags else "")
    sandbox.filters["tojson"] = _to_json
    del sandbox.filters["random"], sandbox.globals["lipsum"]
    fixed = {**sandbox.globals, **stored.tokens, "documents": None, "add_generation_prompt": False}
    fixed["raise_exception"] = lambda message: _refuse(source, message)
    fixed["strftime_now"] = stored.date.strftime
    # A class has methods that the sandbox does not know, such as `dict.update`.
    fixed |= {"dict": lambda *given, **named: dict(*given, **named), "namespace": _namespace}
    template = sandbox.from_string(source)

    def render(messages: list[Any], tools: Any = None, **variables: Any) -> str:
        try:
            # `template.render` would copy Jinja's chain of globals for each conversation.
            given = {**fixed, **variables, "messages": messages, "tools": tools}
            context = Context(sandbox, given, None, template.blocks)
            return "".join(template.root_render_func(context))
        except (MemoryError, Rejected):
            raise
        except (UndefinedError, TypeError) as error:
            # These name the template's own words, or types.
            raise Rejected(f"{REFUSED}: {error}") from error
        except Exception as error:
            raise Rejected(f"{REFUSED}: {type(error).__name__}") from error

    return render


def _undefined_in(source: str) -> type[Undefined]:
    class Lacking(Undefined):
        __slots__ = ()

        @property
        def _undefined_message(self) -> str:
            name = str(self._undefined_name)
            return f"it needs `{name}`" if name in source else "it needs a value that is missing"

    return Lacking


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja decides by an object's type and an attribute's name, so each pair is asked once."""

    _answers: ClassVar[dict[tuple[type, str], bool]] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if (pair := (type(obj), attr)) not in self._answers:
            self._answers[pair] = super().is_safe_attribute(obj, attr, value)
        return self._answers[pair]

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Jinja finds a turn's keys, or that it lacks them, only after a costly exception."""
        if type(obj) is dict and attribute in _KEYS:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


class _Namespace(Namespace):
    def __setitem__(self, name: str, value: Any) -> None:
        # Python and Jinja would call an attribute such as `__html__`, outside the sandbox.
        if name.startswith("_"):
            raise SecurityError(name)
        super().__setitem__(name, value)


def _namespace(*given: Any, **named: Any) -> _Namespace:
    namespace = _Namespace()
    for name, value in dict(*given, **named).items():
        namespace[name] = value
    return namespace


class _Generation(Extension):
    """The `generation` tag, with which a template marks the assistant's part."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        edge = nodes.Output([nodes.EnvironmentAttribute("tag_edge")])
        return nodes.Scope([edge, *body, edge]).set_lineno(line)


def _refuse(source: str, message: object) -> NoReturn:
    """Reasons are counted, so one may quote the template but never a record."""
    said = str(message)[:200]
    starts = (said[:end] for end in range(len(said), _SHORTEST_QUOTE, -1))
    quote = said if said in source else next(filter(source.__contains__, starts), None)
    raise Rejected(f"{REFUSED}: {quote or TemplateError.__name__}")


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts the keys."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
