"""Passing rows from many tasks to many tasks, with one file for each sender.

A file holds its rows by slot, and then a table of where each slot starts. A receiver reads only its
own slots. The table also has running sums of the rows, as a digest cannot check part of a file.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.reader.spans import groups
from corpusops.storage.local import naming
from corpusops.store.building import note_damage
from corpusops.store.store import Store

HELD_BYTES = 2**26
"""How much a `Piles` keeps in memory."""

_ENTRY = np.dtype([("offset", "<u8"), ("sum", "<u8")])
_FILES_AT_ONCE = 32


def send(store: Store, parts: Iterable[Array], counts: Array) -> File:
    """Store rows that come in the order of their slots. Slot k has counts[k] of them."""
    edges = np.append(0, np.cumsum(counts))
    table = np.zeros(len(edges), _ENTRY)
    done, total = 0, np.zeros(1, np.uint64)
    with store.draft("keys") as draft:
        for rows in filter(len, parts):
            draft.write(rows.view(np.uint8))
            low, high = edges.searchsorted([done, done + len(rows)], "right")
            ends = edges[low:high] - done
            starts = np.unique(np.append(0, ends[ends < len(rows)]))
            sums = np.add.reduceat(rows.view("<u8"), starts * (rows.itemsize // 8)).cumsum() + total
            table["sum"][low:high] = sums[starts.searchsorted(ends) - 1]
            table["offset"][low:high] = edges[low:high] * rows.itemsize
            done, total = done + len(rows), sums[-1:]
        # From 1, so that a file of zeros is not taken for an empty one.
        table["offset"] += 1
        draft.write(table.view(np.uint8))
        return draft.commit()


def receive(
    store: Store, files: Sequence[File], dtype: np.dtype[Any], slots: int, first: int, stop: int
) -> Iterator[Array]:
    """From each file, which has so many `slots`, the rows of slots [first, stop)."""

    def read(file: File) -> Array:
        start = file.size - (slots + 1 - first) * _ENTRY.itemsize
        entries = store.read_range(file.path, start, start + (stop + 1 - first) * _ENTRY.itemsize)
        (low, before), (high, after) = np.frombuffer(entries, _ENTRY)[[0, -1]].tolist()
        if 0 < low <= high <= file.size and not (high - low) % dtype.itemsize:
            data = store.read_range(file.path, low - 1, high - 1) if high > low else b""
            if np.frombuffer(data, "<u8").sum() == (after - before) % 2**64:
                return np.frombuffer(data, dtype)
        raise note_damage(store, file)

    step = _FILES_AT_ONCE if store.remote else 1
    for at in range(0, len(files), step):
        yield from store.each(read, files[at : at + step])


class Piles:
    """Rows that are sorted onto numbered piles, and go to the local disk once they are many."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._held: defaultdict[int, list[Array]] = defaultdict(list)
        self._bytes = 0
        self._stack = ExitStack()
        self._folder: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add(self, rows: Array, piles: Array) -> None:
        for pile, places in groups(piles):
            self._held[pile].append(rows if len(places) == len(rows) else rows.take(places))
        self._bytes += rows.nbytes
        if self._bytes > HELD_BYTES:
            self._spill()

    def take(self, pile: int) -> Array:
        """All the rows of a pile, in the order that they came in. A pile is taken once."""
        parts = self._held.pop(pile, [])
        if self._folder and os.path.exists(path := os.path.join(self._folder, str(pile))):
            with naming(path, "read"):
                parts.insert(0, np.fromfile(path, self._dtype))
        return join(parts, self._dtype)

    def _spill(self) -> None:
        with naming(tempfile.gettempdir(), "write in"):
            self._folder = self._folder or self._stack.enter_context(tempfile.TemporaryDirectory())
            for pile, parts in self._held.items():
                with open(os.path.join(self._folder, str(pile)), "ab") as file:
                    file.writelines(part.view(np.uint8).data for part in parts)
        self._held.clear()
        self._bytes = 0


def join(parts: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    """As bytes, since numpy would copy them field by field."""
    if len(parts) == 1:
        return parts[0]
    raw = [part.view(np.uint8) for part in parts]
    return np.concatenate([np.empty(0, np.uint8), *raw]).view(dtype)
