"""From a record to a conversation: its turns, and the fields that trainers keep beside them."""

import re
from collections.abc import Iterable
from typing import Any

from xxhash import xxh3_64_intdigest

from corpusops.inputs.readers.interface import Record, Rejected, content_fields, joined_text
from corpusops.recipe.source import TEXT_FIELD, Reading, fields_in
from corpusops.tokenizer.chat.messages import (
    Message,
    as_function,
    from_json,
    from_pair,
    from_turns,
    text_or_turns,
)

BAD_TOOLS = "tools are not a list of objects"
BAD_HISTORY = "`history` is not a list of questions and answers"
BAD_OPTIONS = "`chat_template_kwargs` is not an object of the template's options"
MARKED_WRONG = "the record's label is false or 0, which marks its answer as wrong"
TWO_SYSTEMS = "the record's `system` differs from the system turn that it already has"

_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
_LABELS = ("label", "kto_tag")
_BESIDE = ("system", "system_prompt", "history", "tools", "functions", "chat_template_kwargs")
_RESERVED = re.compile("messages|tools|add_generation_prompt|raise_exception|strftime_now|.*_token")
_PROMPT_BYTES = 12
"""A shorter turn may be a greeting, with which any number of conversations begin."""


def chat_fields(reading: Reading) -> list[str]:
    """The fields to read: the turns or the pair, and then those beside them. Text has none."""
    return [*content_fields(reading), *_BESIDE, *_LABELS, *_MEDIA] if reading.chat else []


def conversation_of(reading: Reading, record: Record) -> tuple[list[Message], Any, Record]:
    """The messages, the tools and the template's options. Raises Rejected."""
    named = content_fields(reading)
    if any(map(_was_a_table, record.values())):
        record = without_nulls(record)
    if reading.prompt and reading.response:
        messages = from_pair(_value(reading.prompt, record), _value(reading.response, record))
    else:
        messages = from_turns(record.get(named[0]))
    if set(named).issuperset(record):
        return messages, None, {}
    # A field that the recipe names has no second meaning. NaN is pandas' missing value.
    beside = {key: one for key, one in record.items() if key not in named and one == one}
    if media := next(filter(beside.get, _MEDIA), None):
        raise Rejected(f"the record has `{media}`, and only text is read")
    if any(str(beside.get(key)).strip().lower() in ("false", "0", "0.0") for key in _LABELS):
        raise Rejected(MARKED_WRONG)
    if history := _history(beside.get("history")):
        first = messages[0]["role"] == "system" and history[0]["role"] != "system"
        messages = messages[:first] + history + messages[first:]
    for system in filter(None, map(beside.get, ("system", "system_prompt"))):
        [turn] = from_turns([{"role": "system", "content": system}])
        if messages[0]["role"] != "system":
            messages = [turn, *messages]
        elif turn["content"].strip() != messages[0].get("content", "").strip():
            raise Rejected(TWO_SYSTEMS)
    tools = _tools(beside.get("tools")) or _tools(beside.get("functions"))
    return messages, tools, _options(beside.get("chat_template_kwargs"))


def prompt_hash(messages: list[Message]) -> int:
    """The same for every answer to a prompt, however the conversation goes on from there."""
    said = []
    for message in messages:
        if message["role"] == "user" and (words := message.get("content", "").strip().encode()):
            if len(words) >= _PROMPT_BYTES:
                return xxh3_64_intdigest(words)
            said.append(words)
    said = said or [one.get("content", "").strip().encode() for one in messages]
    return xxh3_64_intdigest(b"\n".join(said))


def json_paths(fields: Iterable[Any], path: str = "") -> tuple[str, ...]:
    """Where among Arrow's fields the type is JSON, whose nulls are values. Each ends in a dot."""
    from corpusops.tables.types import is_json, is_list

    found: tuple[str, ...] = ()
    for field in fields:
        kind, own = field.type, f"{path}{field.name}."
        while is_list(kind):
            kind = kind.value_type
        inner = map(kind.field, range(kind.num_fields))
        found += (own,) if is_json(kind) else json_paths(inner, own)
    return found


def without_nulls(value: Any, kept: tuple[str, ...] = (), path: str = "") -> Any:
    """A table gives each object every key that any row has, with null for those it lacks."""
    if not isinstance(value, list | dict) or path.startswith(kept):
        return value
    if isinstance(value, list):
        return [without_nulls(one, kept, path) for one in value]
    own = ((key, one) for key, one in value.items() if one is not None)
    return {key: without_nulls(one, kept, f"{path}{key}.") for key, one in own}


def _was_a_table(turns: Any) -> bool:
    """Only a table gives the first turn, which calls nothing, a null for its calls."""
    first = turns[0] if isinstance(turns, list) and turns else None
    return isinstance(first, dict) and first.get("tool_calls", True) is None


def _value(setting: str, record: Record) -> Any:
    """An empty field takes with it the white space that divides it from the rest."""
    if not TEXT_FIELD.search(setting):
        return text_or_turns(record.get(setting))
    values = [joined_text("{value}", [record.get(name)]) for name in fields_in(setting)]
    text, *literals = TEXT_FIELD.split(setting)[::2]
    for value, literal in zip(values, literals, strict=True):
        text = text + value if value else text.rstrip()
        text += literal if text else literal.lstrip()
    return text if any(values) else None


def _history(history: Any) -> list[Message]:
    """Pairs of a question and its answer, or turns."""
    if not isinstance(history := from_json(history, BAD_HISTORY) or [], list):
        raise Rejected(BAD_HISTORY)
    if all(isinstance(one, list) and len(one) == 2 for one in history):
        return [message for pair in history for message in from_pair(*pair)]
    return from_turns(history)


def _tools(tools: Any) -> list[Any] | None:
    """From a list, or its JSON text."""
    if not isinstance(tools := from_json(tools, BAD_TOOLS) or [], list):
        raise Rejected(BAD_TOOLS)
    return [as_function(one, BAD_TOOLS) for one in tools] or None


def _options(options: Any) -> dict[str, Any]:
    options = from_json(options, BAD_OPTIONS) or {}
    if not isinstance(options, dict) or any(map(_RESERVED.fullmatch, map(str, options))):
        raise Rejected(BAD_OPTIONS)
    return {str(key): value for key, value in options.items() if value is not None}
