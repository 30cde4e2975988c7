"""How deep JSON nests, and where its lists open, found without parsing it.

A parser's own limit moves with the Python version and with the depth of the caller's stack, and
which records a version holds must depend on neither.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints

MAX_DEPTH = 500

_BLOCK = 2**20
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))
_KEY = re.compile(rb'"([^"]*)"\s*:\s*\Z')
_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


class Marks(NamedTuple):
    """The brackets, braces, commas and closing quotes that lie outside strings."""

    places: Ints
    codes: NDArray[np.uint8]
    depths: Ints
    """How many arrays and objects are open after each."""


def marks_of(data: bytes, depth: int = 0) -> Iterator[Marks]:
    """Block by block, which bounds the arrays. `data` starts outside any string, at `depth`."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    in_string = False
    for start in range(0, len(data), _BLOCK):
        block = unescaped[start : start + _BLOCK]
        places = np.flatnonzero(np.frombuffer(block.translate(_IS_MARK), np.bool_))
        codes = np.frombuffer(block, np.uint8)[places]
        quotes = codes == ord('"')
        outside = np.logical_xor.accumulate(quotes) == in_string
        in_string ^= bool(np.count_nonzero(quotes) % 2)
        places, codes = places[outside], codes[outside]
        if len(places):
            depths = np.cumsum(_STEP[codes], dtype=np.int64) + depth
            depth = int(depths[-1])
            yield Marks(places + start, codes, depths)


def lists_in(data: bytes) -> dict[str, int]:
    """For each key of an outermost object that holds a list, the place after its bracket."""
    opens = (one.places[(one.codes == ord("[")) & (one.depths == 2)] for one in marks_of(data))
    keys = (_KEY.search(data, max(place - 1024, 0), place) for block in opens for place in block)
    return {key[1].decode(errors="replace"): key.end() + 1 for key in keys if key}


def too_deep(record: bytes) -> bool:
    # Few records have enough brackets to need a closer look. `replace` is faster than `count`.
    if len(record) - len(record.replace(b"[", b"").replace(b"{", b"")) <= MAX_DEPTH:
        return False
    return any(marks.depths.max() > MAX_DEPTH for marks in marks_of(record))
