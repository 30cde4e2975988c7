"""Learning what a template writes around an assistant's turn, from made-up conversations."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from corpusops.inputs.readers.interface import Rejected
from corpusops.tokenizer.chat.samples import (
    ANSWER,
    ARGUMENT,
    ASSISTANT,
    CALL_ID,
    FUNCTION,
    QUESTION,
    REASONING,
    RESULT,
    THOUGHT,
    TOOL,
    USER,
)
from corpusops.tokenizer.chat.sandbox import Render

THINK, END_THINK = "<think>", "</think>"

_TAG = r"<[^<>\s]+>|\[[^\[\]\s]+\]"
_UNIT = re.compile(rf"{_TAG}|\w+|.", re.DOTALL)
"""Texts are compared in these units, so that `<think>` and `<tool_call>` share no `<`."""
_FIRST_TAG = re.compile(rf"\s*(?:{_TAG})\s*")
_LAST_TAG = re.compile(rf"(?:{_TAG})\s*$")


class Unclear(Exception):
    """Why the assistant's turns cannot be told from the rest."""


class Opening(NamedTuple):
    header: str
    """What always stands between the previous message's words and the assistant's turn."""
    prefill: str = ""
    """What the generation prompt adds to that, such as `<think>`. The model never writes it."""


class Delimiters(NamedTuple):
    after: dict[str, Opening]
    """By the role of the previous message."""
    alone: Opening
    """Without the end of a previous message."""
    closings: tuple[str, ...]
    """Each way in which an assistant's turn ends."""


def learn_delimiters(render: Render, call: dict[str, Any] | None) -> Delimiters:
    """`call` is a tool call that the template can write. Raises Unclear."""
    user = _opening(render, [USER], QUESTION, call)
    last = _after(render, [USER, ASSISTANT], ANSWER)
    inner = _after(render, [USER, ASSISTANT, USER], ANSWER)
    if user is None or last is None or inner is None:
        raise Unclear("it does not write the words of a user and then those of the assistant")
    if not user.header.strip():
        raise Unclear("it writes nothing between the user's words and the assistant's")
    # A few templates add the generation prompt unasked.
    prompts_always = last == user.header
    closing = "" if prompts_always else _shared([last, inner])
    if not closing.strip() and (tag := _FIRST_TAG.match(inner)):
        closing = tag[0]
    if not (last.strip() and closing.strip()):
        raise Unclear(
            "it does not end every assistant's turn with a token, to teach a model to stop"
        )
    closings = [closing] if prompts_always else [closing, last]
    user_end = closing if prompts_always else _after(render, [USER], QUESTION) or ""
    alone = Opening(user.header.removeprefix(_shared([user.header, user_end])), user.prefill)
    after = {"user": user}
    if call:
        if tag := _LAST_TAG.search(_after(render, [USER, call], ARGUMENT) or ""):
            closings.append(tag[0])
        if tool := _opening(render, [USER, call, TOOL], RESULT, call):
            header = re.split(f"{CALL_ID}|{FUNCTION}", tool.header)[-1]
            after["tool"] = Opening(header, tool.prefill)
    return Delimiters(after, alone, tuple(dict.fromkeys(closings)))


def reasoning_of(turn: dict[str, Any]) -> str:
    content = turn.get("content", "")
    inline = content.rpartition(END_THINK)[0].rpartition(THINK)[2] if "<" in content else ""
    return str(turn.get("reasoning_content") or inline)


def _opening(
    render: Render, before: list[Any], words: str, call: dict[str, Any] | None
) -> Opening | None:
    """How an assistant's turn begins after the messages `before`, which end with `words`."""
    prompt = _after(render, before, words, add_generation_prompt=True) or ""
    prompts = prompt != (_after(render, before, words) or "")
    endings = [[ASSISTANT], [REASONING], [ASSISTANT, USER, ASSISTANT]]
    leads = [
        re.split(f"{ANSWER}|{THOUGHT}|{ARGUMENT}", text)[0]
        for ending in endings + ([[call]] if call and prompts else [])
        if (text := _after(render, before + ending, words)) is not None
    ]
    if not leads:
        return None
    header = _shared(leads)
    if not prompts:
        # With no generation prompt to go by, the turn starts at its words, and a space is theirs.
        return Opening(max(header.rstrip(" "), _shared([header, prompt]), key=len))
    header = _shared([header, prompt]).partition(THINK)[0]
    return Opening(header, prompt.removeprefix(header))


def _after(render: Render, messages: list[Any], words: str, **options: bool) -> str | None:
    """What the template writes after `words`. None if it refuses the messages or omits `words`."""
    try:
        _, found, rest = render(messages, **options).partition(words)
    except Rejected:
        return None
    return rest if found else None


def _shared(texts: Iterable[str]) -> str:
    """The start that they have in common."""
    columns = zip(*map(_UNIT.findall, texts), strict=False)
    return "".join(units[0] for units in takewhile(lambda units: len(set(units)) == 1, columns))
