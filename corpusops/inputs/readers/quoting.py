"""Which bytes of CSV lie inside quoted cells, found without parsing it.

A quote opens a cell only at the cell's start, and is text anywhere else, as in `a 5" disk`.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints


class Quoting(NamedTuple):
    starts: Ints
    """Where each run of quotes starts."""
    inside: NDArray[np.bool_]
    """Whether a quoted cell is open before each run, and after the last."""
    stray: Ints
    """The closing quotes that something other than the cell's end follows."""
    escaped: NDArray[np.bool_]
    """Whether each run follows a backslash, and closes a cell or stands where one could end."""
    misplaced: NDArray[np.bool_]
    """Whether each run is stray, or is text in a cell that is not quoted."""

    def outside(self, places: Ints) -> Ints:
        return places[~self.inside[np.searchsorted(self.starts, places)]]


def places_of(data: bytes, byte: bytes) -> Ints:
    if byte not in data:
        return np.empty(0, np.int64)
    return np.flatnonzero(np.frombuffer(data, np.uint8) == byte[0])


def quoting_of(data: bytes, delimiter: bytes, first: int) -> Quoting:
    """`data` holds records from its byte `first` on."""
    codes, quotes = np.frombuffer(data, np.uint8), places_of(data, b'"')
    starts = quotes[np.diff(quotes, prepend=-2) > 1]
    stops = quotes[np.diff(quotes, append=len(data) + 1) > 1] + 1
    edges = list(delimiter + b"\r\n")
    leads = (starts == first) | np.isin(codes[starts - 1], edges)
    ends = (stops == len(data)) | np.isin(codes.take(stops, mode="clip"), edges)
    # Pairs of quotes change nothing. An odd run at a cell's start opens or closes, and any other
    # either closes or is text, so that no cell is open after it.
    odd = (stops - starts) % 2 == 1
    toggles = np.cumsum(odd & leads)
    since = np.maximum.accumulate(np.where(odd & ~leads, toggles, 0))
    inside = np.append(False, (toggles - since) % 2 == 1)
    closes = (inside[:-1] | leads) & ~inside[1:]
    escaped = (codes[starts - 1] == ord("\\")) & inside[:-1] & (closes | ends)
    misplaced = (closes & ~ends) | ~(inside[:-1] | leads)
    return Quoting(starts, inside, stops[closes & ~ends] - 1, escaped, misplaced)


def without_escapes(data: bytes, escape: bytes) -> bytes:
    """With a letter of two bytes for each escape and the ASCII after it, so that places stay."""
    return re.sub(re.escape(escape) + rb"[\0-\x7f]", "é".encode(), data) if escape else data
