"""Running a chat template as transformers does, but with a clock that stands still."""

import json
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from corpusops.inputs.readers.interface import Rejected
from corpusops.tokenizer.chat.marks import EDGE
from corpusops.tokenizer.chat.stored import ChatTemplate

REFUSED = "refused by the chat template"

Render = Callable[..., str]
"""From `messages`, and optionally `tools` and `add_generation_prompt`, to text. Raises Rejected."""

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(("first", "last", "index", "index0"))


def compile_template(source: str, stored: ChatTemplate, mark_tags: bool = False) -> Render:
    """With `mark_tags`, EDGE stands around what each `generation` tag writes."""
    sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
    sandbox.tag_edge = EDGE if mark_tags else ""
    sandbox.filters["tojson"] = _to_json
    del sandbox.filters["random"], sandbox.globals["lipsum"]
    template = sandbox.from_string(source)
    fixed = {**sandbox.globals, **stored.tokens, "documents": None}
    fixed |= {"raise_exception": _raise_exception, "strftime_now": stored.date.strftime}
    # A class has methods that the sandbox does not know, such as `dict.update`.
    fixed |= {"dict": lambda *given, **named: dict(*given, **named), "namespace": _namespace}
    # Jinja would copy the globals' names for each conversation.
    template.globals = {}

    def render(messages: list[Any], tools: Any = None, add_generation_prompt: bool = False) -> str:
        names = dict(
            fixed, messages=messages, tools=tools, add_generation_prompt=add_generation_prompt
        )
        try:
            return "".join(template.root_render_func(template.new_context(names, shared=True)))
        except MemoryError:
            raise
        except Exception as error:
            # Reasons are counted, so one may quote the template but never a record.
            said = str(error)
            quoted = type(error) is TemplateError and said in source
            raise Rejected(
                f"{REFUSED}: {said[:200] if quoted else type(error).__name__}"
            ) from error

    return render


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with short cuts for the commonest things that it always allows."""

    tag_edge = ""

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        if kind is _Namespace and not attribute.startswith("_"):
            value = getattr(obj, attribute, self)
            if type(value) in (bool, int, str):
                return value
        return super().getattr(obj, attribute)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        if type(__obj) is BuiltinMethodType and type(__obj.__self__) in (str, dict):
            # `getattr` has already withheld the methods that format text or change a dict.
            kwargs.pop("_loop_vars", None)
            kwargs.pop("_block_vars", None)
            return __obj(*args, **kwargs)
        return super().call(__context, __obj, *args, **kwargs)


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


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts the keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
