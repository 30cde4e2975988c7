"""A version's files on a local disk, as memory maps that all processes share."""

import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, Ints
from corpusops.formats.file import File
from corpusops.reader.index.audit import Audit
from corpusops.reader.index.memory_maps import map_file
from corpusops.store.store import Store

TOKEN_BYTES = 2**35
"""How much of the token arrays a process maps. The kernel's tables take 0.2% of that."""
SMALLEST = 2**21
"""A smaller array counts as this much, which also bounds the number of maps."""
TABLES = 2**13
"""How many index arrays a process keeps mapped."""


class MappedTable:
    """An index array."""

    def __init__(self, rows: NDArray[Any], file: File, audit: Audit) -> None:
        audit.note(file, 0)
        self._file, self._audit = file, audit
        self.rows = rows
        self.columns = [
            rows.view(INT).view(np.int64).data[at :: rows.itemsize // INT.itemsize]
            for at in range(rows.itemsize // INT.itemsize)
        ]
        """The same numbers, for single look-ups: a memoryview gives one faster than numpy."""

    def take(self, numbers: Ints) -> NDArray[Any]:
        self._audit.note(self._file, len(numbers))
        return self.rows.take(numbers)

    def search(self, values: Ints, field: str | None = None) -> Ints:
        """How many rows are at most each value."""
        self._audit.note(self._file, len(values))
        return (self.rows[field] if field else self.rows).searchsorted(values, "right")


class Unmapped:
    """Stands in for a map, with a read for each slice."""

    def __init__(self, read: Callable[[int, int], bytes], dtype: np.dtype[Any]) -> None:
        self._read, self._dtype = read, dtype

    def __getitem__(self, wanted: slice) -> NDArray[Any]:
        size = self._dtype.itemsize
        return np.frombuffer(self._read(wanted.start * size, wanted.stop * size), self._dtype)


Content = NDArray[Any] | Unmapped


class MappedFiles:
    """Maps are not shared between loads, so loading again sees a file that was repaired."""

    _spent = 0

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.location("")
        self._audit = Audit(store)

    # One limit for the process, whatever number of datasets it has loaded.
    @lru_cache(TABLES)  # noqa: B019
    def table(self, file: File, dtype: np.dtype[Any]) -> MappedTable:
        return MappedTable(map_file(self._folder + file.path, file.size, dtype), file, self._audit)

    def content(self, file: File, dtype: np.dtype[Any]) -> Content:
        """A token array or a mask, to be sliced and not written to. The caller keeps it."""
        cost = max(file.size, SMALLEST)
        if MappedFiles._spent + cost > TOKEN_BYTES:
            # In a random order a new map would not be used twice before it had to go, and one
            # read costs less.
            return Unmapped(partial(self._read, file), dtype)
        mapped = map_file(self._folder + file.path, file.size, dtype)
        self._spend(cost)
        weakref.finalize(mapped, self._spend, -cost)
        return mapped

    def read(self, requests: Sequence[tuple[File, int, int]]) -> list[bytes]:
        """Ranges of bytes. Unlike maps, they leave nothing behind in the process."""
        return [self._read(*request) for request in requests]

    @classmethod
    def _spend(cls, cost: int) -> None:
        cls._spent += cost

    def _read(self, file: File, start: int, stop: int) -> bytes:
        with suppress(OSError), open(self._folder + file.path, "rb", buffering=0) as opened:
            if len(data := os.pread(opened.fileno(), stop - start, start)) == stop - start:
                return data
        # The storage's slower read takes more than one call can, and says what is wrong.
        return self._store.read_range(file.path, start, stop)
