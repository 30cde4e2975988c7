"""What differs between a near duplicate and its twin, in time that grows with their length."""

import re
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

_WORD = re.compile(r"\W*(?:[^\W\u2e80-\U0003ffff]+|\w)|\W+")
"""With what stands before it. In scripts that have no spaces, each character is a word."""
_WINDOW = 3
_AROUND = 12
"""The equal words that stay on each side of a difference."""


class Wording(NamedTuple):
    kind: str
    """`same`, `differs`, or `folded` for equal words that are left out."""
    text: str
    words: int


def compared(text: str, other: str, most: int) -> list[Wording]:
    """The first `most` characters of `text`. A word differs unless it stands in three
    consecutive words that `other` has too."""
    words, known = _WORD.findall(text[:most]), set(_windows(_WORD.findall(other)))
    same = [False] * len(words)
    for at, window in enumerate(_windows(words)):
        if window in known:
            same[at : at + _WINDOW] = [True] * _WINDOW
    if len(text) > most:
        words, same = words[:-1], same[:-1]
    wording = []
    for equal, pairs in groupby(zip(same, words, strict=True), itemgetter(0)):
        own = [word for _, word in pairs]
        parts = [("same" if equal else "differs", own)]
        if equal and len(own) > 3 * _AROUND:
            middle = own[_AROUND:-_AROUND]
            parts = [("same", own[:_AROUND]), ("folded", middle), ("same", own[-_AROUND:])]
        wording += [Wording(kind, "".join(some), len(some)) for kind, some in parts]
    return wording + [Wording("same", " …", 0)] * (len(text) > most)


def _windows(words: list[str]) -> list[tuple[str, ...]]:
    """Case and punctuation do not count, as they do not for `dedup`."""
    plain = [re.sub(r"\W", "", word).casefold() for word in words]
    return list(zip(*(plain[at:] for at in range(_WINDOW)), strict=False))
