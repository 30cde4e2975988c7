"""Writes corpusops/words/letters.npz from Unicode 14.0.0, which is Python 3.11's.

Another table gives other words. With it, raise the formats of the evaluation sets and of the
signals that are made from words.
"""

import sys
import unicodedata
from typing import Any

import numpy as np

from corpusops.words.letters import TABLE, Kind

UNICODE = "14.0.0"
CREDIT = (
    f"Derived from the Unicode Character Database {UNICODE}. Copyright 1991-2021 Unicode, Inc. "
    "Used under the Unicode License: https://www.unicode.org/license.txt"
)
END = 0x40000
"""From here on there are only controls and private use, which divide words."""

UNSPACED = (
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
    (0x20000, 0x3FFFF),  # Han
)
EMOJI = range(0x1F000, 0x20000)
VARIATION_SELECTORS = range(0xFE00, 0xFE10)
IGNORED = {0x00AD, 0x200C, 0x200D, 0x2060, *VARIATION_SELECTORS}
"""Soft hyphens, joiners and the like, which stand inside words and cannot be seen."""


def describe(code: int) -> tuple[Kind, str]:
    """A character's kind, and the form in which it is compared."""
    character = chr(code)
    category, form = unicodedata.category(character), unicodedata.normalize("NFKC", character)
    if code in IGNORED:
        return Kind.IGNORED, character
    if category[0] == "Z" or category in ("Cc", "Cf", "Cs") or code == END - 1:
        return Kind.SPACE, character
    # A code point that has no meaning yet counts as what most of its neighbours are.
    if category[0] in "PS" or category == "Co" or (category == "Cn" and code in EMOJI):
        return Kind.SYMBOL, form
    if any(first <= ord(form[-1]) <= last for first, last in UNSPACED):
        return Kind.WORD, form
    # Through upper case, so that the dotless i equals what it is capitalized to.
    return Kind.LETTER, unicodedata.normalize("NFKD", form.upper().casefold())


def table() -> dict[str, Any]:
    kinds, forms = zip(*map(describe, range(END)), strict=True)
    changed = [code for code, form in enumerate(forms) if form != chr(code)]
    padded = np.array([forms[code] for code in changed]).view(np.uint32).reshape(len(changed), -1)
    return {
        "credit": np.array(CREDIT),
        "kinds": np.array(kinds, np.uint8),
        "changed": np.array(changed, np.uint32),
        "forms": padded.T.copy(),
    }


if __name__ == "__main__":
    if unicodedata.unidata_version != UNICODE:
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}. Run it with Python 3.11.")
    np.savez_compressed(TABLE, **table())
