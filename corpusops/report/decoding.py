"""The text of a stretch of a document's tokens, whose edges may lie inside a character."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from numpy.typing import NDArray

CONTEXT = 4
"""A character has at most this many bytes, and so lies in at most this many tokens."""

_BROKEN = "\ufffd"
Decode = Callable[[NDArray[Any]], str]


class Decoded(NamedTuple):
    head: str
    """The character that the stretch's start cuts, if any."""
    text: str
    tail: str
    """The character that its end cuts."""


class _Cut(NamedTuple):
    """Tokens [start, stop) decode to `text`, in which the cut character stands at `at`."""

    start: int
    stop: int
    text: str
    at: int


def decode_stretch(decode: Decode, tokens: NDArray[Any], start: int, stop: int) -> Decoded:
    """`tokens` reach CONTEXT past each edge of the stretch, where the document has more."""
    text = decode(tokens[start:stop])
    head = _cut_at(decode, tokens, start) if text.startswith(_BROKEN) else None
    tail = _cut_at(decode, tokens, stop) if text.endswith(_BROKEN) else None
    if head or tail:
        # Some decoders spoil a whole run of byte tokens for one broken character.
        text = decode(tokens[head.start if head else start : tail.stop if tail else stop])
        text = text[head.at + 1 if head else 0 : tail.at - len(tail.text) if tail else None]
    return Decoded(head.text[head.at] if head else "", text, tail.text[tail.at] if tail else "")


def _cut_at(decode: Decode, tokens: NDArray[Any], edge: int) -> _Cut | None:
    """None where the U+FFFD at the edge is the document's own."""
    for back, ahead in product(range(1, min(CONTEXT, edge) + 1), range(1, CONTEXT + 1)):
        start, stop = edge - back, edge + ahead
        left, text = decode(tokens[start:edge]), decode(tokens[start:stop])
        at = len(left.rstrip(_BROKEN))
        at += len(text[at : len(left)]) - len(text[at : len(left)].lstrip(_BROKEN))
        if at < min(len(left), len(text)) and text[at] != _BROKEN:
            return _Cut(start, stop, text, at)
    return None
