"""From the forms in which datasets hold a conversation to the messages that templates take."""

import json
import re
from collections.abc import Callable
from typing import Any

from corpusops.inputs.readers.interface import Rejected, joined_text
from corpusops.recipe.source import TEXT_FIELD, Reading, fields_in

Message = dict[str, Any]

NO_TURNS = "no messages"
NOT_TURNS = "messages are not a list of turns with a role and content"
NOT_TEXT = "a message's content is not text"
BAD_CALL = "a tool call has no name, or arguments that are not a JSON object"
BAD_TOOLS = "tools are not a list of objects"

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function_response"), "tool"),
    "system": "system",
}
_ROLE_NAME = re.compile(r"[\w-]{1,64}")
_REASONING = ("reasoning_content", "thinking", "reasoning")


def chat_fields(reading: Reading) -> list[str]:
    """The fields to read: the turns and `system`, or the pair; then `tools`. Text has none."""
    if reading.messages:
        return [reading.messages, "system", "tools"]
    return [*reading.pair_fields, "tools"] if reading.prompt else []


def pair_reader(prompt: str, response: str) -> Callable[..., list[Message]]:
    """`from_pair` for the values of the fields that these two settings name or join."""
    count = len(fields_in(prompt))

    def value_of(setting: str, values: tuple[Any, ...]) -> Any:
        return (joined_text(setting, values) or None) if TEXT_FIELD.search(setting) else values[0]

    def read(*values: Any) -> list[Message]:
        return from_pair(value_of(prompt, values[:count]), value_of(response, values[count:]))

    return read


def from_turns(turns: Any, system: Any = None) -> list[Message]:
    """A list of turns, or its JSON text. ShareGPT keeps `system` beside them. Raises Rejected."""
    turns = _parsed(turns, NOT_TURNS)
    if not turns:
        raise Rejected(NO_TURNS)
    if not isinstance(turns, list):
        raise Rejected(NOT_TURNS)
    messages = list(map(_message, turns))
    if (
        system
        and isinstance(system, str)
        and "from" in turns[0]
        and messages[0]["role"] != "system"
    ):
        messages.insert(0, {"role": "system", "content": system})
    return messages


def from_pair(prompt: Any, response: Any) -> list[Message]:
    """Each is a text or a list of turns. Only the response is learned from."""
    asked = _side(prompt, "user")
    asked = [{**one, "weight": 0} if one["role"] == "assistant" else one for one in asked]
    return asked + _side(response, "assistant")


def as_tools(tools: Any) -> list[Any] | None:
    """The tools that a conversation may call, from a list or its JSON text."""
    if not (tools := _parsed(tools, BAD_TOOLS)):
        return None
    if isinstance(tools, list):
        tools = [_parsed(one, BAD_TOOLS) for one in tools]
        if all(isinstance(one, dict) for one in tools):
            return list(tools)
    raise Rejected(BAD_TOOLS)


def is_taught(message: Message) -> bool:
    """OpenAI's files and some of ShareGPT's give the weight 0 to a turn that is only context."""
    return bool(message["role"] == "assistant" and message.get("weight") != 0)


def has_words(message: Message) -> bool:
    return bool(
        message.get("content", "").strip()
        or message.get("tool_calls")
        or message.get("reasoning_content")
    )


def function_of(call: dict[str, Any]) -> dict[str, Any]:
    """The part of a tool call that holds `name` and `arguments`."""
    return dict(call.get("function", call))


def with_arguments(message: Message, convert: Callable[[Any], Any]) -> Message:
    """The message with the arguments of each of its tool calls converted."""
    calls = []
    for call in message["tool_calls"]:
        function = function_of(call)
        function["arguments"] = convert(function.get("arguments", {}))
        calls.append({**call, "function": function} if "function" in call else function)
    return {**message, "tool_calls": calls}


def arguments_as_object(arguments: Any) -> Any:
    arguments = _parsed(arguments, BAD_CALL) or {}
    if not isinstance(arguments, dict):
        raise Rejected(BAD_CALL)
    return arguments


def arguments_as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else _as_json(arguments)


def without_nulls(value: Any) -> Any:
    """A table gives each object every key that any row has, with null for those it lacks."""
    if isinstance(value, list):
        return [without_nulls(one) for one in value]
    if isinstance(value, dict):
        return {key: without_nulls(one) for key, one in value.items() if one is not None}
    return value


def _side(value: Any, role: str) -> list[Message]:
    if isinstance(value, list):
        return from_turns(value)
    if value is None:
        raise Rejected(f"no {'prompt' if role == 'user' else 'response'}")
    return [{"role": role, "content": _text(value)}]


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise Rejected(NOT_TURNS)
    message = {key: value for key, value in turn.items() if value is not None}
    if "role" not in message:
        message["role"] = message.pop("from", None)
        if "value" in message:
            message["content"] = message.pop("value")
    role = message["role"]
    # Templates write a role as it stands, even into a control token.
    if not (isinstance(role, str) and _ROLE_NAME.fullmatch(role)):
        raise Rejected(NOT_TURNS)
    if role == "function_call":
        calls = _parsed(message.pop("content", None), BAD_CALL)
        functions = calls if isinstance(calls, list) else [calls]
        message["tool_calls"] = [{"type": "function", "function": one} for one in functions]
        role = "assistant"
    message["role"] = _ROLES.get(role.lower(), role)
    if "content" in message:
        message["content"] = _text(message["content"], message["role"])
    if calls := _parsed(message.pop("tool_calls", None), BAD_CALL):
        if not (isinstance(calls, list) and all(map(_is_call, calls))):
            raise Rejected(BAD_CALL)
        message["tool_calls"] = calls
    if thought := next((message[key] for key in _REASONING if key in message), None):
        message = {"thinking": thought, **message, "reasoning_content": thought}
    if not ("content" in message or calls or thought):
        raise Rejected(NOT_TURNS)
    return message


def _is_call(call: Any) -> bool:
    function = call.get("function", call) if isinstance(call, dict) else None
    return isinstance(function, dict) and isinstance(function.get("name"), str)


def _text(content: Any, role: str = "") -> str:
    """Most templates would write a list of parts as Python prints it, or as nothing."""
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(_is_text_part(one) for one in content):
        return "".join(one["text"] for one in content)
    if role == "tool" and isinstance(content, dict | list | int | float):
        return _as_json(content)
    raise Rejected(NOT_TEXT)


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and type(part.get("text")) is str


def _as_json(value: Any) -> str:
    """A table can also hold dates and decimals."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _parsed(value: Any, reason: str) -> Any:
    """Tables often hold nested values as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        raise Rejected(reason) from None
