"""Best-fit-decreasing bin packing, worked out on how many items there are of each length."""

from bisect import bisect_left, insort

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.spans import spread


class _OpenBins:
    """Bins that still have room, as runs of consecutive numbers that all have the same."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rooms: list[int] = []
        self._runs: dict[int, list[tuple[int, int]]] = {}
        self._opened = 0

    def take(self, length: int, items: int) -> tuple[int, int, int]:
        """The room, first number and count of the tightest run that has room for `length`.

        Where there is none, enough new bins for `items` are opened.
        """
        at = bisect_left(self._rooms, length)
        if at == len(self._rooms):
            count = -(-items // (self._size // length))
            self._opened += count
            return self._size, self._opened - count, count
        room = self._rooms[at]
        first, count = self._runs[room].pop()
        if not self._runs[room]:
            del self._runs[room], self._rooms[at]
        return room, first, count

    def put(self, room: int, first: int, count: int) -> None:
        if room and count:
            if room not in self._runs:
                insort(self._rooms, room)
            self._runs.setdefault(room, []).append((first, count))


def pack(lengths: Ints, size: int) -> Ints:
    """Each item's bin. Longest first, each goes to the fullest bin that has room for it."""
    distinct, counts = np.unique(lengths, return_counts=True)
    bins, moves = _OpenBins(size), []
    for length, items in zip(distinct[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while items:
            room, first, count = bins.take(length, items)
            # A bin that has taken one item is the tightest for the next, until it has no room.
            each = min(room // length, items)
            used = min(count, items // each)
            moves.append((first, used, each))
            bins.put(room, first + used, count - used)
            bins.put(room - each * length, first, used)
            items -= used * each
    firsts, useds, eaches = np.array(moves, np.int64).reshape(-1, 3).T
    # numpy sorts 16-bit keys by radix, several times as fast.
    longest_first = (size - lengths).astype(np.min_scalar_type(size)).argsort(kind="stable")
    chosen = np.empty(len(lengths), np.int64)
    chosen[longest_first] = spread(firsts, useds).repeat(eaches.repeat(useds))
    return chosen
