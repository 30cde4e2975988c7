"""Finding the assistant's turns in a conversation whose template does not mark them.

The other messages' words are located first. An assistant's turn is then sought only in the
stretch between two of them, so a user's words can never carry loss.
"""

from itertools import accumulate
from typing import Any

from corpusops.inputs.readers.interface import Rejected
from corpusops.tokenizer.chat.delimiters import END_THINK, Delimiters, Opening
from corpusops.tokenizer.chat.marks import EDGE
from corpusops.tokenizer.chat.messages import Message
from corpusops.tokenizer.chat.sandbox import Render

NOT_FOUND = "the assistant's turns cannot be found in the rendered text"
LEFT_OUT = "the chat template leaves out or changes a message"

_SEARCHED = 32
"""Each search reads the whole text, so more messages than this are cheaper to render again."""


def assistant_edges(
    render: Render, delimiters: Delimiters, messages: list[Message], tools: Any, text: str
) -> list[int]:
    """Where in `text` each assistant's turn starts and ends, in turn. Raises Rejected."""
    # Templates move the first system message, or leave it out.
    skipped = (
        len(messages) > 1 and messages[0]["role"] == "system" and messages[1]["role"] == "user"
    )
    own = messages[skipped:]
    others = [one for one in own if one["role"] != "assistant"]
    places = iter(_searched(others, text) or _marked(render, messages, skipped, tools, text))
    edges: list[int] = []
    start, previous, turns = 0, "", 0
    for message in own:
        if message["role"] == "assistant":
            turns += 1
            continue
        end = next(places)
        if turns:
            edges += _turns(delimiters, previous, turns, text, start, end)
        start, previous, turns = next(places), message["role"], 0
    if turns:
        edges += _turns(delimiters, previous, turns, text, start, len(text))
    return edges


def _searched(messages: list[Message], text: str) -> list[int] | None:
    """The start and end of each message's words, if each stands in `text` just once, in order."""
    if len(messages) > _SEARCHED:
        return None
    places: list[int] = []
    end = 0
    for message in messages:
        words = message.get("content", "").strip()
        # Templates quote a tool's words, and an answer may repeat them as they were.
        start = text.find(words) if words and message["role"] == "user" else -1
        if start < end or text.find(words, start + 1) >= 0:
            return None
        end = start + len(words)
        places += start, end
    return places


def _marked(
    render: Render, messages: list[Message], skipped: int, tools: Any, text: str
) -> list[int]:
    """The same from a second rendering, with marks around the words that must change nothing."""
    marked = messages[:skipped]
    numbers: list[str] = []
    for message in messages[skipped:]:
        if message["role"] != "assistant":
            content = message.get("content", "")
            words = content.strip()
            numbers.append(str(len(numbers)))
            framed = EDGE.join(("", numbers[-1], words, ""))
            message = {**message, "content": content.replace(words, framed, 1)}
        marked.append(message)
    pieces = render(marked, tools).split(EDGE)
    in_order = pieces[1::3] == numbers
    del pieces[1::3]
    if not in_order or "".join(pieces) != text:
        raise Rejected(LEFT_OUT)
    return list(accumulate(map(len, pieces)))


def _turns(
    delimiters: Delimiters, previous: str, turns: int, text: str, start: int, end: int
) -> list[int]:
    """The edges of so many assistant's messages in a row, all within text[start:end]."""
    alone = delimiters.alone
    edges = [_opened(delimiters.after.get(previous, alone), text, start, end)]
    # A template either gives each of them a header, or joins them into one turn.
    if turns > 1 and alone.header and (headers := text.count(alone.header, edges[0], end)):
        if headers != turns - 1:
            raise Rejected(NOT_FOUND)
        for _ in range(headers):
            header = text.index(alone.header, edges[-1])
            edges += _closed(delimiters, text, edges[-1], header), _opened(alone, text, header, end)
    return [*edges, _closed(delimiters, text, edges[-1], end)]


def _opened(opening: Opening, text: str, start: int, end: int) -> int:
    found = text.find(opening.header, start, end) if opening.header else -1
    if found < 0:
        raise Rejected(NOT_FOUND)
    found += len(opening.header)
    # Two newlines are one token, which the prompt has begun. No model starts with END_THINK.
    prefill = opening.prefill
    for given in (prefill + "\n" if prefill.endswith("\n") else "", prefill, END_THINK):
        if given and text.startswith(given, found, end):
            return found + len(given)
    return found


def _closed(delimiters: Delimiters, text: str, start: int, end: int) -> int:
    last = -1
    for closing in delimiters.closings:
        if (found := text.rfind(closing, start, end)) >= 0 and found + len(closing) > last:
            last = found + len(closing)
    if last < 0:
        raise Rejected(NOT_FOUND)
    return last
