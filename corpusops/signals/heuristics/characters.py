"""Where the rules' words begin and end, as tables for the loops.

The published limits were set on spaCy's English words, among which a punctuation mark is a word
with no letter. These rules come close to those words from four characters at a time.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.words.letters import TABLE, Kind

SPACE, LOWER, UPPER, DIGIT, DOT, COMMA, HYPHEN, APOSTROPHE, SLASH, SIGN, JOINER, MARK = range(12)
_MEMBERS = {
    UPPER: "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    DIGIT: "0123456789",
    DOT: ".",
    COMMA: ",",
    HYPHEN: "-–—~",
    APOSTROPHE: "'’",
    SLASH: "/",
    SIGN: ":<>=",
    JOINER: '!"#$%&()*+;?@[\\]^_`{|}‘“”·、。，：；！？（）',
}
_TERMINAL = ".!?‼‽⁇⁈⁉。｡．！？﹒﹖﹗։؟۔܀܁܂߹।॥၊။።፧፨᙮។៕᠃᠉᱾᱿꓿꘎꘏꧈꧉꯫"


class Characters(NamedTuple):
    classes: NDArray[np.uint8]
    """By code point. The last stands for all higher ones too."""
    terminal: NDArray[np.bool_]
    """By code point, whether it ends a sentence."""
    cuts: NDArray[np.uint8]
    """By four classes of 4 bits each: 1 if the second and third are apart, 3 if a word ends so."""


@cache
def characters() -> Characters:
    with np.load(TABLE) as table:
        kinds = table["kinds"]
    classes = np.full(len(kinds), LOWER, np.uint8)
    classes[kinds == Kind.SPACE] = SPACE
    classes[(kinds == Kind.SYMBOL) | (kinds == Kind.IGNORED)] = MARK
    classes[[0x00AD, 0x200C, 0x200D, 0x2060]] = JOINER
    for name, members in _MEMBERS.items():
        classes[list(map(ord, members))] = name
    terminal = np.zeros(len(kinds), np.bool_)
    terminal[list(map(ord, _TERMINAL))] = True
    return Characters(classes, terminal, _cuts())


def _cuts() -> NDArray[np.uint8]:
    before, left, right, after = np.indices((16,) * 4, np.uint8, sparse=True)
    joined = (
        _spells(left) & _spells(right)
        | _inside(before, left, right)
        | _inside(left, right, after) & (right != APOSTROPHE)  # The "'s" of "it's" is a word.
        | (left == right) & np.isin(left, (DOT, HYPHEN))
        | (right == DOT) & (left == UPPER) & (before == SPACE)  # An initial
        | (right == DOT) & _is_letter(left) & (before == DOT)  # "U.S." and "e.g."
        | (left == SIGN) & (right == SLASH) & (after == SLASH)  # "https://example.com"
        | (right == SIGN) & (after == SLASH) & _is_letter(left)
        | (left == SLASH) & ((right == SLASH) | (before == SLASH) & _spells(right))
    )
    return np.where(joined, 0, np.where(left == SPACE, 1, 3)).astype(np.uint8).ravel()


def _inside(
    left: NDArray[np.uint8], mark: NDArray[np.uint8], right: NDArray[np.uint8]
) -> NDArray[np.bool_]:
    """Whether a mark is part of the word around it, as in "1,000", "9:30" and "example.com"."""
    stays: NDArray[np.bool_] = (
        np.isin(mark, (JOINER, APOSTROPHE))
        | (mark == DOT) & ((left != LOWER) | (right != UPPER))
        | (mark == COMMA) & ((left == DIGIT) | (right == DIGIT))
        | (mark == HYPHEN) & _is_letter(left) & (right == DIGIT)
        | np.isin(mark, (SLASH, SIGN)) & (right == DIGIT)
    )
    return stays & _spells(left) & _spells(right)


def _is_letter(classes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.isin(classes, (LOWER, UPPER))


def _spells(classes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.isin(classes, (LOWER, UPPER, DIGIT))
