"""What each character adds to a word, from the table that scripts/make_letters.py writes.

A word is a run of letters, digits and marks, after case folding and compatibility normalization.
In a script without spaces, each character is a word.

A word's hash is a polynomial in its characters. So it can be put together from the hashes of its
parts, and is the same however a tokenizer cut the word.
"""

from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

TABLE = Path(__file__).with_name("letters.npz")
"""Derived from the Unicode Character Database 14.0.0, © Unicode, Inc., under the Unicode License.

It has the `kinds` of all code points, and the `forms` of those that folding has `changed`. A form
is a column of code points, padded with 0.
"""
_BASE = np.uint64(0x9E3779B97F4A7C15)
_QUOTATION_MARKS = {"'": "‘’‚‛‹›", '"': "“”„‟«»"}


class Kind(IntEnum):
    SPACE, IGNORED, LETTER, WORD, SYMBOL = range(5)


@cache
def letters(symbols: bool) -> Hashes:
    """For each code point, a multiplier and a hash: word = word * multiplier + hash.

    A multiplier of 0 ends the word. The hash is then a word of its own, unless it is 0.
    The last row stands for all higher code points too.
    """
    with np.load(TABLE) as table:
        kinds, changed, forms = table["kinds"], table["changed"], table["forms"]
    hashes = np.arange(len(kinds), dtype=np.uint64)
    for _ in range(3):
        hashes *= _BASE
        hashes ^= hashes >> np.uint64(32)
    factors = np.where(forms, _BASE, np.uint64(1))
    folded = np.zeros(len(changed), np.uint64)
    for factor, codes in zip(factors, forms, strict=True):
        folded = folded * factor + hashes[codes]
    multipliers = np.full(len(kinds), _BASE)
    multipliers[changed], hashes[changed] = factors.prod(axis=0), folded
    for plain, others in _QUOTATION_MARKS.items():
        hashes[list(map(ord, others))] = hashes[ord(plain)]
    multipliers[kinds != Kind.LETTER] = 0
    multipliers[kinds == Kind.IGNORED] = 1
    hashes[(kinds <= Kind.IGNORED) | (kinds == Kind.SYMBOL) & (not symbols)] = 0
    return np.stack([multipliers, hashes], axis=1)
