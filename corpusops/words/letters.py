"""What each character adds to a word: the one definition of a word.

A word is a run of letters, digits and marks, after case folding and compatibility normalization.
Everything else only divides words. In a script without spaces, each character is a word.

A word's hash is a polynomial in its characters. So it can be put together from the hashes of its
parts, and is the same however a tokenizer cut the word.
"""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Hashes = NDArray[np.uint64]

_BASE = 0x9E3779B97F4A7C15
_TABLE_END = 0x20000
"""From here on there are only ideographs and controls, which the loop tells apart itself."""

_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao and Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le and New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x2E80, 0x312F),  # Radicals, kana and Bopomofo
    (0x3190, 0x9FFF),  # Han
    (0xA000, 0xA4CF),  # Yi
    (0xA980, 0xA9DF),  # Javanese
    (0xF900, 0xFAFF),  # Han
    (0x17000, 0x1B2FF),  # Tangut, Nushu and old kana
)
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
_IGNORED = {0x00AD, 0x200C, 0x200D, 0x2060, *_VARIATION_SELECTORS}
"""Soft hyphens, joiners and the like, which stand inside words and cannot be seen."""


@cache
def letters(symbols: bool) -> Hashes:
    """For each code point, a multiplier and a hash: word = word * multiplier + hash.

    A multiplier of 0 ends the word. The hash is then a word of its own, unless it is 0.
    """
    return np.array([_letter(code, symbols) for code in range(_TABLE_END)], np.uint64)


def _letter(code: int, symbols: bool) -> tuple[int, int]:
    if code in _IGNORED:
        return 1, 0
    # A code point that has no meaning yet counts as a letter, as most will become one.
    category = unicodedata.category(chr(code))
    if category[0] not in "LMN" and (category != "Cn" or code >= 0x1F000):
        visible = symbols and (category[0] in "PS" or category in ("Co", "Cn"))
        form = unicodedata.normalize("NFKC", chr(code))
        return 0, xxh3_64_intdigest(form.encode()) if visible else 0
    folded = unicodedata.normalize("NFKC", chr(code))
    unspaced = any(first <= ord(folded[-1]) <= last for first, last in _UNSPACED)
    if not unspaced:
        # Through upper case, so that the dotless i equals what it is capitalized to.
        folded = unicodedata.normalize("NFKD", folded.upper().casefold())
    word = 0
    for character in folded:
        word = (word * _BASE + xxh3_64_intdigest(character.encode())) % 2**64
    return 0 if unspaced else pow(_BASE, len(folded), 2**64), word
