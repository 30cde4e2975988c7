"""Where the rules' words begin and end, as tables for the loops.

The published limits were set on spaCy's English words, among which a punctuation mark is a word
with no letter. Four characters at a time are enough to come close to those words.
"""

from functools import cache

import numpy as np

from corpusops.formats.arrays import Array
from corpusops.words.letters import TABLE, Kind

SPACE, LOWER, UPPER, DIGIT, DOT, COMMA, HYPHEN, APOSTROPHE = range(8)
SLASH, SIGN, GLUE, JOINER, MARK = range(8, 13)
LETTER, SPELLING = (LOWER, UPPER), (LOWER, UPPER, DIGIT)
_MEMBERS = {
    UPPER: "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    DIGIT: "0123456789",
    DOT: ".",
    COMMA: ",",
    HYPHEN: "-–—~",
    APOSTROPHE: "'’",
    SLASH: "/",
    SIGN: ":<>=",
    GLUE: "@\\^|+−\u00ad\u200c\u200d\u2060",
    JOINER: '!"$%&()*;?[]_`{}‘“”·、。，：；！？（）',
}
_TERMINAL = ".!?‼‽⁇⁈⁉。｡．！？﹒﹖﹗։؟۔܀܁܂߹।॥၊။።፧፨᙮។៕᠃᠉᱾᱿꓿꘎꘏꧈꧉꯫"


@cache
def characters() -> tuple[Array, Array, Array]:
    """Each code point's class, whether it ends a sentence, and the cuts."""
    with np.load(TABLE) as table:
        kinds = table["kinds"]
    classes = np.where(np.isin(kinds, (Kind.LETTER, Kind.WORD)), LOWER, MARK).astype(np.uint8)
    classes[kinds == Kind.SPACE] = SPACE
    for name, members in _MEMBERS.items():
        classes[list(map(ord, members))] = name
    return classes, np.isin(np.arange(len(kinds)), list(map(ord, _TERMINAL))), _cuts()


def _cuts() -> Array:
    """By four classes of 4 bits each: 1 if the middle two are apart, and 3 if that ends a word."""
    before, left, right, after = np.indices((16,) * 4, np.uint8, sparse=True)
    stop = (right == DOT) & (after != DOT) & np.isin(left, LETTER)
    joined = (
        np.isin(left, (*SPELLING, GLUE)) & np.isin(right, (*SPELLING, GLUE))
        | _inside(before, left, right)
        | _inside(left, right, after) & (right != APOSTROPHE)  # The "'s" of "it's" is a word.
        | (left == right) & np.isin(left, (DOT, HYPHEN))
        | stop & ((before == SPACE) & (left == UPPER) | (before == DOT))  # "J." and "e.g."
        | stop & ((before == UPPER) & (left == LOWER) | (after == COMMA))  # "Mr." and "Inc.,"
        | (before == SPACE) & np.isin(left, (HYPHEN, DOT)) & np.isin(right, SPELLING)  # "-5"
        | np.isin(left, SPELLING) & (right == HYPHEN) & (after == SPACE)  # "pre- and post-"
        | (left == LOWER) & (right == SIGN) & (after == SLASH)  # "https://example.com"
        | np.isin(left, (SIGN, SLASH)) & (right == SLASH)
        | (before == SLASH) & (left == SLASH) & np.isin(right, SPELLING)
    )
    return np.where(joined, 0, np.where(left == SPACE, 1, 3)).astype(np.uint8).ravel()


def _inside(left: Array, mark: Array, right: Array) -> Array:
    """Whether a mark is part of the word around it, as in "1,000", "9:30" and "example.com"."""
    stays: Array = (
        np.isin(mark, (JOINER, APOSTROPHE))
        | (mark == DOT) & ((left != LOWER) | (right != UPPER))
        | np.isin(mark, (COMMA, SLASH, SIGN)) & (right == DIGIT)
        | (mark == HYPHEN) & (left != DIGIT) & (right == DIGIT)
    )
    return stays & np.isin(left, SPELLING) & np.isin(right, SPELLING)
