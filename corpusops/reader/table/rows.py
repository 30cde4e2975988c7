"""The documents of some segments, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import DOCUMENT, Ints, document_rows, joined_arrays
from corpusops.formats.curation import ColumnType
from corpusops.formats.file import File
from corpusops.formats.splits import assign
from corpusops.formats.version import PlacedSegment
from corpusops.reader.table.arrays import ARROW_TYPES, from_json, integers, texts
from corpusops.store.store import Store

BATCH_DOCUMENTS = 2**16


def batches_of(segments: Sequence[PlacedSegment]) -> Iterator[tuple[slice, slice]]:
    """Runs of one source's segments: their places in `segments`, and among all the documents."""
    first = start = stop = 0
    for at, place in enumerate(segments, 1):
        stop += place.segment.counts.documents
        last = at == len(segments) or segments[at].source != place.source
        if last or stop - start >= BATCH_DOCUMENTS:
            if stop > start:
                yield slice(first, at), slice(start, stop)
            first, start = at, stop


class Rows:
    """Of segments of one source. `columns` has each segment's files, by field."""

    def __init__(
        self,
        store: Store,
        segments: Sequence[PlacedSegment],
        columns: Sequence[Mapping[str, File]] = (),
    ) -> None:
        self.source = segments[0].source
        self._store, self._segments, self._columns = store, segments, columns
        self._counts = [one.segment.counts.documents for one in segments]
        files = [one.segment.documents for one in segments]
        self._stored = store.each(lambda file: store.load(file) if file else b"", files)
        self.index = np.concatenate(list(map(document_rows, self._stored, self._counts)))

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def lines(self) -> Ints:
        firsts = np.array([one.first_line for one in self._segments], np.int64)
        return firsts[self._owners] + self.index["line"].astype(np.int64)

    def place(self, row: int) -> str:
        """For a message."""
        return f"{self.source}/{self._segments[self._owners[row]].shard}, line {self.lines[row]}"

    def splits(self, weights: dict[str, float]) -> Ints:
        """Each document's split, as its place in `weights`."""
        return assign(self.index["hash"], weights).astype(np.int64, copy=False)

    def built_in(self, name: str) -> pa.Array:
        """`source`, `shard`, `line`, `offset`, `id` or `num_tokens`."""
        if name in ("source", "shard"):
            names = texts([getattr(one, name) for one in self._segments])
            return names.take(integers(self._owners))
        if name == "id":
            pairs = zip(self._stored, self._counts, strict=True)
            ids = [data[count * DOCUMENT.itemsize :] for data, count in pairs if count]
            return from_json(joined_arrays(ids), "text")
        return integers(self.lines if name == "line" else self.index[name])

    def field(self, name: str, kind: ColumnType) -> pa.Array:
        """All null where the source does not keep it."""
        if not (files := [own[name] for own in self._columns if name in own]):
            return pa.nulls(len(self), ARROW_TYPES[kind])
        return from_json(joined_arrays(self._store.each(self._store.load, files)), kind)

    @cached_property
    def _owners(self) -> Ints:
        return np.arange(len(self._counts)).repeat(self._counts)
