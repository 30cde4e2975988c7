"""A version's files in a bucket: tokens by ranged requests, index arrays by pages that are kept."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.reader.index.audit import Audit, damaged_index
from corpusops.spans import cell_of, groups
from corpusops.storage.ranges import RangeReader
from corpusops.store.store import Store

PAGE_BYTES = 2**16
PAGES = 2**12
"""How many pages of index arrays a loaded dataset keeps: 256 MiB."""


class RemoteFiles:
    """Threads share it with no lock, which a fork could leave held. A race repeats a request."""

    def __init__(self, store: Store, ranges: RangeReader) -> None:
        self.store = store
        self.audit = Audit(store)
        self._ranges = ranges
        self.table = cache(partial(PagedTable, self))
        self.pages: OrderedDict[tuple[str, int, int], bytes] = OrderedDict()

    def read(self, requests: Sequence[tuple[File, int, int]]) -> list[bytes]:
        """Ranges of bytes, all requested at once."""
        location = self.store.location
        return self._ranges.read_many([(location(one.path), a, b) for one, a, b in requests])


class PagedTable:
    """An index array of which only the pages in use are fetched."""

    def __init__(self, files: RemoteFiles, file: File, dtype: np.dtype[Any]) -> None:
        self._files = files
        self._file = file
        self._dtype = dtype
        self._page_rows = PAGE_BYTES // dtype.itemsize
        self._count = -(-file.size // (self._page_rows * dtype.itemsize))
        self._firsts: dict[str | None, Ints] = {}

    def take(self, numbers: Ints) -> NDArray[Any]:
        self._note(len(numbers))
        rows = np.empty(len(numbers), self._dtype)
        for first, page, at in self._pages(numbers // self._page_rows):
            rows[at] = page[numbers[at] - first]
        return rows

    def search(self, values: Ints, field: str | None = None) -> Ints:
        """How many rows are at most each value."""
        self._note(len(values))
        counts = np.empty(len(values), np.int64)
        for first, page, at in self._pages(self._pages_holding(values, field)):
            keys = page[field] if field else page
            counts[at] = first + keys.searchsorted(values[at], "right")
        return counts

    def _pages_holding(self, values: Ints, field: str | None) -> Ints:
        """Guessed from the pages seen so far. Keys rise evenly, so few guesses are wrong."""
        if field not in self._firsts:
            self._firsts[field] = np.append(0, np.full(self._count, -1))
        firsts = self._firsts[field]
        if firsts[-1] < 0:
            self._learn(firsts, np.array([self._count - 1]), field)
        values = np.minimum(values, firsts[-1] - 1)
        while True:
            known = np.flatnonzero(firsts >= 0)
            if (np.diff(firsts[known]) < 0).any():
                raise damaged_index(self._files.store, self._file)
            cell = cell_of(firsts[known], values)
            low, high = known[cell], known[cell + 1]
            if not (unsure := high - low > 1).any():
                return low
            share = (values - firsts[low]) / (firsts[high] - firsts[low])
            guess = np.minimum(low + (share * (high - low)).astype(np.int64), high - 1)
            self._learn(firsts, guess[unsure], field)

    def _learn(self, firsts: Ints, pages: Ints, field: str | None) -> None:
        for first, page, _ in self._pages(pages):
            keys, number = page[field] if field else page, first // self._page_rows
            if not 0 <= keys[0] <= keys[-1] < 2**62:
                raise damaged_index(self._files.store, self._file)
            firsts[number] = keys[0] if number else 0
            firsts[number + 1] = keys[-1] + (number + 1 == self._count)

    def _pages(self, numbers: Ints) -> list[tuple[int, NDArray[Any], Ints]]:
        """Each distinct page's first row, its rows and the next one, and where it was asked for."""
        kept, file, wanted = self._files.pages, self._file, groups(numbers)
        spans = [self._span(at) for at, _ in wanted]
        found = {span: kept.get((file.path, *span), b"") for span in spans}
        if missing := [span for span in spans if not found[span]]:
            fetched = self._files.read([(file, *span) for span in missing])
            for span, data in zip(missing, fetched, strict=True):
                found[span] = data
                self._keep(span, data)
        return [
            (number * self._page_rows, np.frombuffer(found[span], self._dtype), at)
            for (number, at), span in zip(wanted, spans, strict=True)
        ]

    def _note(self, rows: int) -> None:
        if content := self._files.audit.note(self._file, rows):
            for span in map(self._span, range(self._count)):
                self._keep(span, content[slice(*span)])

    def _span(self, page: int) -> tuple[int, int]:
        size = self._page_rows * self._dtype.itemsize
        return page * size, min((page + 1) * size + self._dtype.itemsize, self._file.size)

    def _keep(self, span: tuple[int, int], data: bytes) -> None:
        kept = self._files.pages
        kept[self._file.path, *span] = data
        if len(kept) > PAGES:
            kept.popitem(last=False)
