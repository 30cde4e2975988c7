"""A version's files on a local disk, as memory maps that all processes share."""

import os
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import DatasetError
from corpusops.formats.arrays import INT, Ints
from corpusops.formats.version import File
from corpusops.reader.index.memory_maps import map_file
from corpusops.store.store import REPAIR, Store

TOKEN_BYTES = 2**35
"""How much of the token arrays a process maps. The kernel's tables take 0.2% of that."""
SMALLEST = 2**21
"""A smaller array counts as this much, which also bounds the number of maps."""
TABLES = 2**10
"""How many index arrays a process keeps mapped."""

_table_maps: deque[tuple[dict[str, "MappedTable"], str]] = deque()


class MappedTable:
    """An index array."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self.rows = rows
        self.columns = [
            rows.view(INT).view(np.int64).data[at :: rows.itemsize // INT.itemsize]
            for at in range(rows.itemsize // INT.itemsize)
        ]
        """The same numbers, for single look-ups: a memoryview gives one faster than numpy."""

    def take(self, numbers: Ints) -> NDArray[Any]:
        return self.rows.take(numbers)

    def search(self, values: Ints, field: str | None = None) -> Ints:
        """How many rows are at most each value."""
        return (self.rows[field] if field else self.rows).searchsorted(values, "right")


class MappedFiles:
    """Maps are not shared between loads, so loading again sees a file that was repaired."""

    _spent = 0

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.location("")
        self._tokens: dict[str, NDArray[Any]] = {}
        self.tables: dict[np.dtype[Any], dict[str, MappedTable]] = defaultdict(dict)
        """Those that are mapped just now, by their path."""

    def table(self, file: File, dtype: np.dtype[Any]) -> MappedTable:
        tables = self.tables[dtype]
        if (table := tables.get(file.path)) is None:
            rows = map_file(self._folder + file.path, file.size, dtype)
            table = tables[file.path] = MappedTable(rows)
            _table_maps.append((tables, file.path))
            if len(_table_maps) > TABLES:
                holder, oldest = _table_maps.popleft()
                holder.pop(oldest, None)
        return table

    def view(self, file: File, dtype: np.dtype[Any], start: int, stop: int) -> NDArray[Any]:
        """Items [start, stop) of a token array, not to be written to."""
        tokens = self._tokens.get(file.path)
        if tokens is None:
            cost = max(file.size, SMALLEST)
            if MappedFiles._spent + cost > TOKEN_BYTES:
                # In a random order a new map would not be used twice before it had to go, and
                # one read costs less.
                data = self._read(file, start * dtype.itemsize, stop * dtype.itemsize)
                return np.frombuffer(data, dtype)
            tokens = self._tokens[file.path] = map_file(self._folder + file.path, file.size, dtype)
            self._spend(cost)
            weakref.finalize(tokens, self._spend, -cost)
        if not 0 <= start < stop <= len(tokens):
            raise DatasetError(
                f"An index of {self._store.root} points outside {file.path}. {REPAIR}"
            )
        return tokens[start:stop]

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
