"""Cutting a long text into pieces whose ids, put together, are those of the whole.

Each piece but the first starts with the end of the one before, whose ids are then left out. So no
piece is taken for the start of a text, where many tokenizers add a space.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from corpusops.tokenizer.library import Ids

PIECE_BYTES = 2**20
_OVERLAP_BYTES = 512
_TRIES = 2000

# How whitespace is split depends on what follows it, and digits are grouped from their start.
_PLACE = re.compile(r"[^\s\d]|\d(?!\d)")


class TextPiece(NamedTuple):
    start: int
    stop: int
    repeated: int
    """How many of its first ids belong to the piece before."""


def pieces(
    text: bytes, tokens: frozenset[bytes], encode: Callable[[str], Ids]
) -> Iterator[TextPiece]:
    """For a BPE whose tokens are `tokens`. A stretch with no safe place in it stays whole."""
    lengths = sorted(set(map(len, tokens)))
    start = repeated = 0
    for near in range(PIECE_BYTES, len(text) - PIECE_BYTES // 2, PIECE_BYTES):
        for cut in islice(_places(text, near), _TRIES):
            # No merge can join two sides that no token spans.
            spans = (text[at : at + n] for n in lengths for at in range(cut - n + 1, cut))
            if any(map(tokens.__contains__, spans)):
                continue
            before = excerpt(text, cut - _OVERLAP_BYTES, cut)
            own = encode(before)
            # A normalizer may still join them.
            if np.array_equal(
                encode(before + excerpt(text, cut, cut + _OVERLAP_BYTES))[: len(own)], own
            ):
                yield TextPiece(start, cut, repeated)
                start, repeated = cut - len(before.encode()), len(own)
                break
    yield TextPiece(start, len(text), repeated)


def excerpt(text: bytes, start: int, stop: int) -> str:
    """The whole characters in a stretch of UTF-8."""
    return text[start:stop].decode(errors="ignore")


def _places(text: bytes, near: int) -> Iterator[int]:
    while text[near] & 0xC0 == 0x80:
        near += 1
    ahead = excerpt(text, near, near + 2**14)
    for match in _PLACE.finditer(ahead):
        if match.end() < len(ahead) and not ahead[match.start() : match.end() + 1].isnumeric():
            yield near + len(ahead[: match.end()].encode())
