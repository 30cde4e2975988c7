"""A version's files on a local disk, as memory maps that all processes share."""

import mmap
import os
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import DatasetError
from corpusops.formats.arrays import INT, Ints
from corpusops.formats.store import REPAIR, Store
from corpusops.formats.version import File
from corpusops.storage.local import naming

MAPS = 256
"""A process maps this many token arrays, and as many index arrays. Each takes an open file."""

_token_maps: "WeakSet[mmap.mmap]" = WeakSet()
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

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.location("")
        self._tokens: dict[str, NDArray[Any]] = {}
        self.tables: dict[np.dtype[Any], dict[str, MappedTable]] = defaultdict(dict)
        """Those that are mapped just now, by their path."""

    def table(self, file: File, dtype: np.dtype[Any]) -> MappedTable:
        tables = self.tables[dtype]
        if (table := tables.get(file.path)) is None:
            mapping = _map(self._folder + file.path, file.size)
            table = tables[file.path] = MappedTable(np.frombuffer(mapping, dtype))
            _table_maps.append((tables, file.path))
            if len(_table_maps) > MAPS:
                holder, oldest = _table_maps.popleft()
                holder.pop(oldest, None)
        return table

    def view(self, file: File, dtype: np.dtype[Any], start: int, stop: int) -> NDArray[Any]:
        """Items [start, stop) of a token array, not to be written to."""
        tokens = self._tokens.get(file.path)
        if tokens is None:
            if len(_token_maps) >= MAPS:
                # In a random order no map is used twice before its turn to go, and a read
                # costs less than a map.
                return np.frombuffer(
                    self._read(file, start * dtype.itemsize, stop * dtype.itemsize), dtype
                )
            _token_maps.add(mapping := _map(self._folder + file.path, file.size))
            tokens = self._tokens[file.path] = np.frombuffer(mapping, dtype)
        return tokens[start:stop]

    def read(self, requests: Sequence[tuple[File, int, int]]) -> list[bytes]:
        """Ranges of bytes. Unlike maps, they leave nothing behind in the process."""
        return [self._read(*request) for request in requests]

    def _read(self, file: File, start: int, stop: int) -> bytes:
        location = self._folder + file.path
        try:
            descriptor = os.open(location, os.O_RDONLY)
            try:
                data = os.pread(descriptor, stop - start, start)
            finally:
                os.close(descriptor)
        except OSError:
            data = b""
        # The storage's slower read takes more than one call can, and says what is wrong.
        whole = len(data) == stop - start
        return data if whole else self._store.storage.read_range(location, start, stop)


def _map(location: str, size: int) -> mmap.mmap:
    if not os.path.exists(location):
        raise DatasetError(f"{location} is missing. {REPAIR}")
    with naming(location, "read"), open(location, "rb", buffering=0) as file:
        if (found := os.fstat(file.fileno()).st_size) != size:
            raise DatasetError(
                f"{location} has {found:,} bytes, and should have {size:,}. {REPAIR}"
            )
        mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    # Or each block that is not in the page cache would bring in megabytes around it.
    mapping.madvise(mmap.MADV_RANDOM)
    return mapping
