"""The documents of some segments, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import DOCUMENT, Ints, document_ids, document_rows
from corpusops.formats.file import File
from corpusops.formats.splits import assign
from corpusops.formats.version import PlacedSegment
from corpusops.spans import edges_of
from corpusops.store.store import Store
from corpusops.tables.stored import load_column
from corpusops.tables.types import TEXT

BATCH_DOCUMENTS = 2**16
PLACES = "(place)"
"""A column that users do not see: the bytes of a PLACE, which is all that a text is read by."""
PLACE = np.dtype([("segment", "<i8"), ("start", "<i8"), *DOCUMENT.descr])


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
    """Of segments of one source. `facts` has the files of each segment's columns, by name."""

    def __init__(
        self,
        store: Store,
        segments: Sequence[PlacedSegment],
        facts: Sequence[Mapping[str, File | None]] = (),
    ) -> None:
        self.source = segments[0].source
        self._store, self._segments, self._facts = store, segments, facts
        # The members of a score share a file.
        self._load = cache(store.load)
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
        """`source`, `shard`, `line`, `offset`, `id`, `num_tokens` or `text_hash`."""
        if name == "text_hash":
            digits = self.index["hash"].astype(">u8").tobytes().hex().encode()
            return _values(digits, 16).cast(pa.large_binary()).cast(TEXT)
        if name in ("source", "shard"):
            return pa.array([getattr(one, name) for one in self._segments], TEXT).take(self._owners)
        if name == "id":
            pairs = zip(self._stored, self._counts, strict=True)
            return pa.concat_arrays([pa.array(document_ids(*one), TEXT) for one in pairs if one[1]])
        return pa.array(self.lines if name == "line" else self.index[name], pa.int64())

    def places(self, first: int) -> pa.Array:
        """The column `PLACES`. `first` is the number of the first segment in its version."""
        # As rows of integers, which numpy fills several times as fast as records.
        places, start = np.empty((len(self), PLACE.itemsize // 8), "<i8"), 0
        places[:, 2:] = self.index.view("<i8").reshape(len(self), -1)
        for number, count in enumerate(self._counts, first):
            own = slice(start, start := start + count)
            places[own, 0], places[own, 1] = number, edges_of(self.index["num_tokens"][own])[:-1]
        return _values(places.data.cast("B"), PLACE.itemsize)

    def fact(self, name: str, kind: pa.DataType) -> pa.Array:
        """A stored column, as a type that holds it. Null where the source does not keep it."""
        files = [own.get(name) for own in self._facts] or [None] * len(self._counts)
        pairs = zip(files, self._counts, strict=True)
        return pa.concat_arrays(
            self._store.each(lambda one: load_column(self._load, *one, kind, name), pairs)
        )

    @cached_property
    def _owners(self) -> Ints:
        return np.arange(len(self._counts)).repeat(self._counts)


def _values(data: bytes | memoryview, width: int) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(width), len(data) // width, [None, pa.py_buffer(data)])
