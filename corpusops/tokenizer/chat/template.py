"""A chat template, ready to turn messages into text that is cut at the edges of the loss."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from corpusops.inputs.readers.interface import Rejected
from corpusops.tokenizer.chat import samples
from corpusops.tokenizer.chat.delimiters import Delimiters, Unclear, learn_delimiters, reasoning_of
from corpusops.tokenizer.chat.marks import EDGE
from corpusops.tokenizer.chat.messages import (
    Message,
    arguments_as_object,
    arguments_as_text,
    has_words,
    is_taught,
    with_arguments,
)
from corpusops.tokenizer.chat.samples import ANSWER, ASSISTANT, QUESTION, REASONING, USER
from corpusops.tokenizer.chat.sandbox import Render, compile_template
from corpusops.tokenizer.chat.spans import NOT_FOUND, assistant_edges
from corpusops.tokenizer.chat.stored import ChatTemplate

NOTHING_TO_LEARN = "no assistant's turn to learn from"
LEAVES_OUT = "the chat template leaves out"
CALL_LEFT_OUT = f"{LEAVES_OUT} a tool call"

_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_TRIALS: list[list[Message]] = [[USER, ASSISTANT], [USER, ASSISTANT, USER, REASONING]]


class Template:
    """Raises jinja2's TemplateError for bad syntax, and Unclear if `masked` cannot be honoured."""

    def __init__(self, source: str, stored: ChatTemplate, masked: bool) -> None:
        self._render = compile_template(source, stored)
        self._masked = masked
        self._sample_tools = None
        try:
            self._render(_TRIALS[0])
        except Rejected:
            # A template that is meant for tools may fail without any.
            self._sample_tools = samples.TOOLS
        self._try = partial(self._render, tools=self._sample_tools)
        self._writes_tools = True
        with suppress(Rejected):
            self._writes_tools = samples.FUNCTION in self._render(_TRIALS[0], samples.TOOLS)
        self._convert, call = self._calling_style()
        self._blank = {"content": ""} if call and "content" in call else {}
        """What a call without words needs."""
        self._delimiters: Delimiters | None = None
        self._tagged = None
        if not masked:
            return
        if _TAG.search(source):
            self._tagged = compile_template(source, stored, mark_tags=True)
        try:
            self._delimiters = learn_delimiters(self._try, call)
        except Unclear:
            if not self._tags_hold():
                raise
        if not self._tags_hold():
            self._tagged = None

    def parts(self, messages: list[Message], tools: Any = None, /, **options: Any) -> list[str]:
        """The rendered text in pieces. Every second one carries loss. Raises Rejected.

        Without a mask there is just one piece.
        """
        answers = [one for one in messages if one["role"] == "assistant"]
        taught = list(filter(is_taught, messages)) if self._masked else messages
        if not any(map(has_words, taught)):
            raise Rejected(NOTHING_TO_LEARN)
        calls = [call for one in answers for call in one.get("tool_calls", ())]
        if calls:
            messages = [
                self._blank | with_arguments(one, self._convert) if "tool_calls" in one else one
                for one in messages
            ]
        render = partial(self._render, **options) if options else self._render
        if not self._masked:
            parts = [render(messages, tools)]
        elif self._tagged:
            parts = self._tagged(messages, tools, **options).split(EDGE)
        else:
            parts = self._inferred(render, messages, tools)
        if calls:
            written = "".join(parts[1::2] or parts)
            if any(name not in written for name in {one["function"]["name"] for one in calls}):
                raise Rejected(CALL_LEFT_OUT)
        if tools and not self._writes_tools:
            raise Rejected(f"{LEAVES_OUT} the tools")
        # Of each role's last turn, the words that not every template has a place for.
        lasts = {one["role"]: at for at, one in enumerate(messages) if one["role"] != "user"}
        for role, at in lasts.items():
            own, answer = messages[at], role == "assistant"
            words = (reasoning_of(own) if answer else own.get("content", "")).strip()
            if words and _lacks(render, messages, tools, parts, at, words):
                what = "the last answer's reasoning" if answer else f"a {role} turn"
                raise Rejected(f"{LEAVES_OUT} {what}")
        if self._masked:
            if len(taught) < len(answers):
                parts = _only_taught(parts, answers)
            if not (len(parts) % 2 and any(parts[1::2])):
                raise Rejected(NOT_FOUND)
        return parts

    def plain_sample(self) -> str:
        """Turns without tools, which show the tokens that divide one role from the next."""
        text = ""
        for messages in (_TRIALS[1], [samples.SYSTEM, USER, ASSISTANT]):
            with suppress(Rejected):
                text += self._try(messages)
        return text

    def _inferred(self, render: Render, messages: list[Message], tools: Any) -> list[str]:
        assert self._delimiters
        text = render(messages, tools)
        edges = assistant_edges(render, self._delimiters, messages, tools, text)
        return [text[start:end] for start, end in pairwise([0, *edges, None])]

    def _tags_hold(self) -> bool:
        """Whether the tags take in the answer and its end of turn, and none of the question."""
        if not self._tagged:
            return False
        for messages in _TRIALS:
            try:
                parts = self._tagged(messages, self._sample_tools).split(EDGE)
                text = self._try(messages)
            except Rejected:
                # A template may take only one pair of turns, but it must take that.
                return messages is not _TRIALS[0]
            inside = "".join(parts[1::2])
            if "".join(parts) != text or ANSWER not in inside or QUESTION in inside:
                return False
            if self._delimiters:
                with suppress(Rejected):
                    inferred = self._inferred(self._render, messages, self._sample_tools)
                    if _last_edge(parts) < _last_edge(inferred):
                        return False
        return True

    def _calling_style(self) -> tuple[Callable[[Any], Any], Message | None]:
        """How the template wants a tool call's arguments, and a call that it can write.

        Given the wrong one of JSON text and an object, a template fails, quotes the text twice, or
        writes the object as Python prints it.
        """

        def written(message: Message) -> str:
            try:
                text = self._try([USER, message])
            except Rejected:
                return ""
            return text if samples.ARGUMENT in text else ""

        as_object, as_text = map(
            samples.calling, (samples.ARGUMENTS, json.dumps(samples.ARGUMENTS))
        )
        for extra in ({}, {"content": ""}):
            first, second = written(as_object | extra), written(as_text | extra)
            if first and not (second and repr(samples.ARGUMENTS) in first):
                same = first == second
                return (lambda given: given) if same else arguments_as_object, as_object | extra
            if second:
                return arguments_as_text, as_text | extra
        return arguments_as_object, None


def _lacks(
    render: Render, messages: list[Message], tools: Any, parts: list[str], at: int, words: str
) -> bool:
    """Where the text leaves a doubt, as a template may quote words, others are put in for them."""
    text, own = "".join(parts), messages[at]
    apart = own["role"] == "assistant" and bool(own.get("reasoning_content"))
    if text.count(words) >= apart + sum(one.get("content", "").count(words) for one in messages):
        return False
    keys = own.keys() & ({"reasoning_content", "thinking", "reasoning"} if apart else {"content"})
    other = {key: str(own[key]).replace(words, samples.THOUGHT, 1) for key in keys}
    changed = [*messages[:at], own | other, *messages[at + 1 :]]
    return render(changed, tools).count(samples.THOUGHT) <= text.count(samples.THOUGHT)


def _last_edge(parts: list[str]) -> int:
    """Where the loss ends, but for trailing whitespace."""
    return len("".join(parts[:-1]).rstrip())


def _only_taught(parts: list[str], answers: list[Message]) -> list[str]:
    if len(parts) != 2 * len(answers) + 1:
        raise Rejected(NOT_FOUND)
    text, edges = "".join(parts), list(accumulate(map(len, parts)))
    kept = [edge for at, edge in enumerate(edges[:-1]) if is_taught(answers[at // 2])]
    return [text[start:end] for start, end in pairwise([0, *kept, None])]
