"""Marks in a text: a phrase, or what differs from a twin. Words are those of `find` and dedup."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from corpusops.words.letters import letters

_WINDOW = 5
_AROUND = 12
"""The equal words that stay on each side of a difference."""


class Mark(NamedTuple):
    """The characters [start, stop)."""

    start: int
    stop: int
    kind: str = "found"
    """Or `control`, for a token that no typed text can become."""


class Piece(NamedTuple):
    kind: str
    """A mark's, or `plain`, or `folded` for equal words that are left out."""
    text: str


def occurrences(text: str, phrase: str) -> list[Mark]:
    (starts, stops, hashes), wanted = _words(text), _words(phrase)[2]
    firsts = (at for at in range(len(hashes)) if hashes[at : at + len(wanted)] == wanted)
    return [Mark(starts[at], stops[at + len(wanted) - 1]) for at in firsts if wanted]


def differences(text: str, other: str, cut: tuple[bool, bool] = (False, False)) -> list[Mark]:
    """A word differs unless it stands in five consecutive words that `other` has too.

    The text's start and end may be `cut`, and the words there are then not judged.
    """
    (starts, stops, hashes), known = _words(text), set(_windows(_words(other)[2]))
    first, last = (one * (_WINDOW - 1) for one in cut)
    differs = [first <= at < len(hashes) - last for at in range(len(hashes))]
    for at, window in enumerate(_windows(hashes)):
        if window in known:
            differs[at : at + _WINDOW] = [False] * _WINDOW
    runs = (list(run) for own, run in groupby(range(len(hashes)), differs.__getitem__) if own)
    return [Mark(starts[run[0]], stops[run[-1]]) for run in runs]


def pieces(text: str, marks: Sequence[Mark], fold: bool = False) -> list[Piece]:
    """Where marks overlap, the earlier one goes to its end."""
    found, at, starts = [], 0, _words(text)[0] if fold else []
    for start, stop, kind in [*sorted(marks), Mark(len(text), len(text))]:
        first, last = bisect_left(starts, at) + _AROUND, bisect_left(starts, start) - _AROUND
        if last - first > _AROUND:
            found.append(Piece("plain", text[at : starts[first]]))
            found.append(Piece("folded", f"[{last - first:,} equal words]"))
            at = starts[last]
        found += [Piece("plain", text[at:start]), Piece(kind, text[max(at, start) : stop])]
        at = max(at, stop)
    return [one for one in found if one.text]


@lru_cache(16)
def _words(text: str) -> tuple[list[int], list[int], list[int]]:
    """Each word's start, stop and hash."""
    table, codes = letters(False), np.frombuffer(f"{text} ".encode("utf-32-le", "replace"), "<u4")
    factors, hashes = table[np.minimum(codes, len(table) - 1)].T.tolist()
    words, start, word = [], 0, 0
    for at, (factor, letter) in enumerate(zip(factors, hashes, strict=True)):
        if factor:
            start, word = start if word else at, (word * factor + letter) % 2**64
            continue
        if word:
            words.append((start, at, word))
        if letter:
            words.append((at, at + 1, letter))
        word = 0
    return [one[0] for one in words], [one[1] for one in words], [one[2] for one in words]


def _windows(words: list[int]) -> list[tuple[int, ...]]:
    return list(zip(*(words[at:] for at in range(_WINDOW)), strict=False))
