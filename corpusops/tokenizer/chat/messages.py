"""From the forms in which datasets hold turns to the messages that templates take."""

import json
import re
from collections.abc import Callable
from typing import Any

from corpusops.inputs.readers.interface import Rejected

Message = dict[str, Any]

NO_TURNS = "no messages"
NOT_TURNS = "messages are not a list of turns with a role and content"
NOT_TEXT = "a message's content is not text"
BAD_CALL = "a tool call has no name, or arguments that are not a JSON object"
BAD_FLAG = "a turn's weight or mark for loss is neither 0 nor 1, nor true or false"
PARTLY_TAUGHT = "parts of a turn have their own marks for loss"
OTHERS_TAUGHT = "a turn that is not the assistant's is marked to carry loss"

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function_response", "function", "ipython"), "tool"),
    "system": "system",
}
_ROLE_NAME = re.compile(r"[\w-]{1,64}")
_SPELLED_ROLE = re.compile(rf"""["'](role|from)["']\s*:\s*["']({"|".join(_ROLES)})["']""", re.I)
_REASONING = ("reasoning_content", "thinking", "reasoning")
_FLAGS = dict.fromkeys(("weight", "loss_weight", "loss_mask", "train", "training", "trainable"), 1)
_FLAGS["masked"] = 0
"""Each trainer's mark, and the value with which a turn carries loss."""
_DETAILS = ("train_detail", "training_detail", "reasoning_training_detail")
_MARKS = frozenset((*_FLAGS, *_DETAILS))
_PARTS = {
    **dict.fromkeys(("text", "input_text", "output_text"), "content"),
    **dict.fromkeys(("reasoning", "thinking"), "reasoning_content"),
    "tool_call": "tool_calls",
}


def from_turns(turns: Any) -> list[Message]:
    """A list of turns, or its JSON text. Raises Rejected."""
    turns = from_json(turns, NOT_TURNS)
    if not turns:
        raise Rejected(NO_TURNS)
    if not isinstance(turns, list):
        raise Rejected(NOT_TURNS)
    return list(map(_message, turns))


def from_pair(prompt: Any, response: Any) -> list[Message]:
    """Each is a text, a turn or a list of turns. Only the response is learned from."""
    asked = _side(prompt, "user")
    answer = _side(response, "assistant")
    # Some datasets repeat the prompt at the start of the response, and some only there have the
    # system turn.
    if answer[0]["role"] == "system" and answer[1 : len(asked) + 1] == asked:
        asked = answer[:1] + asked
    answer = answer[len(asked) :] if answer[: len(asked)] == asked else answer
    return [{**one, "weight": 0} if one["role"] == "assistant" else one for one in asked] + answer


def text_or_turns(cell: Any) -> Any:
    """The turns that a cell spells as JSON, or else the cell. An answer may be any other JSON."""
    start = cell.lstrip()[:1] if isinstance(cell, str) else ""
    if start not in ("[", "{") or not _SPELLED_ROLE.search(cell):
        return cell
    try:
        value = json.loads(cell, strict=False)
    except ValueError:
        # Cut short, or as Python prints a list.
        if re.match(r"""\s*\[\s*\{\s*["'](role|content|from)["']""", cell):
            raise Rejected(NOT_TURNS) from None
        return cell
    turns = value if isinstance(value, list) else [value]
    return turns if all(map(_is_turn, turns)) else cell


def _is_turn(value: Any) -> bool:
    keys = set(value) if isinstance(value, dict) else set()
    return bool(keys & {"role", "from"} and keys & {"content", "value", "tool_calls"})


def is_taught(message: Message) -> bool:
    """Raises Rejected for a mark that a mask over the assistant's whole turns cannot follow."""
    answers: bool = message["role"] == "assistant"
    if _MARKS.isdisjoint(message):
        return answers
    if any(map(message.get, _DETAILS)):
        raise Rejected(PARTLY_TAUGHT)
    flags = {key: message[key] for key in _FLAGS if key in message}
    if any(value not in (0, 1) for value in flags.values()):
        raise Rejected(BAD_FLAG)
    taught = all(value == _FLAGS[key] for key, value in flags.items())
    # OpenAI gives `weight` a meaning only on an answer.
    if taught and not answers and flags.keys() - {"weight"}:
        raise Rejected(OTHERS_TAUGHT)
    return taught and answers


def has_words(message: Message) -> bool:
    return bool(
        message.get("content", "").strip()
        or message.get("tool_calls")
        or message.get("reasoning_content")
    )


def as_function(given: Any, reason: str) -> Any:
    """A tool or a call, or its JSON text, as templates take it: with its name under `function`."""
    if not isinstance(tool := from_json(given, reason), dict):
        raise Rejected(reason)
    if "function" not in tool and "name" in tool:
        inner = {key: value for key, value in tool.items() if key not in ("type", "id")}
        outer = {"id": tool["id"]} if "id" in tool else {}
        tool = {"type": "function", "function": inner, **outer}
    if isinstance(function := tool.get("function"), dict) and "parameters" in function:
        parameters = from_json(function["parameters"], reason)
        tool = tool | {"function": function | {"parameters": parameters}}
    return tool


def with_arguments(message: Message, convert: Callable[[Any], Any]) -> Message:
    """The message with the arguments of each of its tool calls converted."""
    calls = []
    for call in message["tool_calls"]:
        arguments = convert(call["function"].get("arguments", {}))
        calls.append({**call, "function": {**call["function"], "arguments": arguments}})
    return {**message, "tool_calls": calls}


def arguments_as_object(arguments: Any) -> Any:
    arguments = from_json(arguments, BAD_CALL) or {}
    if not isinstance(arguments, dict):
        raise Rejected(BAD_CALL)
    return arguments


def arguments_as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else _as_json(arguments)


def _side(value: Any, role: str) -> list[Message]:
    if isinstance(value, list | dict):
        return from_turns(value if isinstance(value, list) else [value])
    if value is None:
        raise Rejected(f"no {'prompt' if role == 'user' else 'response'}")
    return [{"role": role, "content": _text(value)}]


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise Rejected(NOT_TURNS)
    is_plain = len(turn) == 2 and turn.get("role") in ("user", "assistant", "system")
    if is_plain and isinstance(turn.get("content"), str):
        return turn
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
        message["function_call"], role = message.pop("content", None), "assistant"
    message["role"] = _ROLES.get(role.lower(), role)
    for key in ("content", *_REASONING):
        if isinstance(message.get(key), list):
            _take_parts(message, key)
    if "content" in message:
        message["content"] = _text(message["content"], message["role"])
    calls, old_style = message.pop("tool_calls", None), message.pop("function_call", None)
    if calls := _calls(calls) or _calls(old_style):
        message["tool_calls"] = calls
    if thought := next(filter(None, map(message.get, _REASONING)), None):
        thought = _text(thought)
        message |= {"thinking": message.get("thinking") or thought, "reasoning_content": thought}
    if not ("content" in message or calls or thought):
        raise Rejected(NOT_TURNS)
    return message


def _calls(given: Any) -> list[dict[str, Any]]:
    """From one call or a list of them, each perhaps as JSON text."""
    given = from_json(given, BAD_CALL) or []
    calls = [as_function(one, BAD_CALL) for one in (given if isinstance(given, list) else [given])]
    for function in (one.get("function") for one in calls):
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise Rejected(BAD_CALL)
    return calls


def _take_parts(message: Message, key: str) -> None:
    """Most templates would write a list of parts as Python prints it, or as nothing."""
    if not all(type(one) is dict and str(one.get("type")) in _PARTS for one in message[key]):
        return
    parts, message[key] = message[key], ""
    for part in parts:
        values = map(part.get, ("text", "value", "content", part["type"]))
        value = next((one for one in values if one is not None), None)
        place = _PARTS[part["type"]] if key == "content" else key
        if place == "tool_calls":
            message[place] = _calls(message.get(place)) + _calls(value)
        else:
            message[place] = _text(message.get(place, "")) + _text(value)
    for flag, taught in _FLAGS.items():
        inherited = message.get(flag, taught if message["role"] == "assistant" else 1 - taught)
        if any(part.get(flag) not in (None, inherited) for part in parts):
            message["train_detail"] = parts


def _text(content: Any, role: str = "") -> str:
    if isinstance(content, str):
        return content
    if role == "tool" and isinstance(content, dict | list | int | float):
        return _as_json(content)
    raise Rejected(NOT_TEXT)


def _as_json(value: Any) -> str:
    """A table can also hold dates and decimals."""
    return json.dumps(value, ensure_ascii=False, default=str)


def from_json(value: Any, reason: str) -> Any:
    """Tables often hold nested values as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        raise Rejected(reason) from None
