"""One split's documents or blocks in an export's order, a bounded batch at a time."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.formats.export import ExportRequest, Part
from corpusops.reader.blocks import BATCH_TOKENS, LOOK_UPS
from corpusops.reader.dataset import Dataset
from corpusops.reader.shuffle import key_of, shuffled
from corpusops.spans import portions, stretches
from corpusops.stages.export.gathering import ROW_BITS, Window
from corpusops.storage.local import scratch

READ_TOKENS = 2**18
"""One read of a long run of tokens: it stays in the processor's cache until it is written."""
MOST_READS = 2**9
"""A batch that lies in more runs than this is gathered by numpy, and not read run by run."""
SCATTERED = 2**12
"""Blocks looked up at a time in a shuffle. In a bucket, each may bring a page of the index."""
WINDOW_BYTES = 2**26
"""A shuffle gathers this much of documents at a time."""

Buffers = Iterable[bytes | memoryview]


class RowBatch(NamedTuple):
    """Some rows with their numbers in the split. `ids` has their stored bytes, to be used once."""

    numbers: Ints
    lengths: Ints
    ids: Buffers
    mask: NDArray[np.bool_] | None
    """Whether each token carries loss, in an export that says so."""


class ExportRows:
    """For the export at `location`. `advance` is told the bytes of ids in each finished batch."""

    def __init__(
        self,
        data: Dataset,
        request: ExportRequest,
        split: str,
        location: str,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        summary, shuffle = data.manifest.splits[split], request.shuffle
        blocks = request.format == "parquet"
        self.data = data
        self.split = split
        self.location = location
        self.masked = request.mask
        self.count = summary.num_examples if blocks else summary.num_documents
        self.key = None if shuffle is None else key_of("export", shuffle, split)
        self._blocks = data[split] if blocks else None
        self._index = data.index(split)
        self.advance = advance

    def total(self) -> int:
        """The tokens of all rows. Blocks may leave out separators, so theirs are counted."""
        if self._blocks is None:
            return self._index.num_tokens
        return sum(int(self._blocks.sizes_of(some).sum()) for some in self.in_source_order())

    def in_source_order(self) -> Iterator[Ints]:
        return stretches(0, self.count, LOOK_UPS)

    def lengths(self) -> Iterator[Ints]:
        return map(self._lengths, self._numbers(0, self.count))

    def batches(self, part: Part) -> Iterator[RowBatch]:
        gathered = self.key is not None and self._blocks is None
        for batch in self._gathered(part) if gathered else self._read_in_turn(part):
            yield batch
            self.advance(int(batch.lengths.sum()) * self.data.dtype.itemsize)

    def _read_in_turn(self, part: Part) -> Iterator[RowBatch]:
        for numbers in self._numbers(part.start, part.stop):
            lengths = self._lengths(numbers)
            for some in portions(lengths, BATCH_TOKENS):
                yield RowBatch(numbers[some], lengths[some], *self._read(numbers[some]))

    def _gathered(self, part: Part) -> Iterator[RowBatch]:
        limit = WINDOW_BYTES // self.data.dtype.itemsize
        rows = min(max(limit * (part.stop - part.start) // part.tokens, 1), 2**ROW_BITS)
        for start in range(part.start, part.stop, rows):
            numbers = np.concatenate([*self._numbers(start, min(start + rows, part.stop))])
            window = Window(numbers, self._edges)
            if window.edges[-1] <= 1.5 * limit:
                yield from self._from_window(numbers, window)
                continue
            # Its documents are much longer than the part's average.
            for some in portions(window.lengths, limit):
                yield from self._from_window(numbers[some], Window(numbers[some], self._edges))

    def _from_window(self, numbers: Ints, window: Window) -> Iterator[RowBatch]:
        tokens = window.tokens(self.data, self._index)
        mask = window.read(self._index.read_mask, np.bool_) if self.masked else None
        for start in range(0, len(numbers), LOOK_UPS):
            some = slice(start, min(start + LOOK_UPS, len(numbers)))
            span = slice(window.edges[some.start], window.edges[some.stop])
            own = None if mask is None else mask[span]
            yield RowBatch(numbers[some], window.lengths[some], [tokens[span].data], own)

    def _numbers(self, start: int, stop: int) -> Iterator[Ints]:
        if (key := self.key) is None:
            return stretches(start, stop, LOOK_UPS)
        step = LOOK_UPS // 4 + 1 if self._blocks is None else SCATTERED
        return (shuffled(key, self.count, some) for some in stretches(start, stop, step))

    def _lengths(self, numbers: Ints) -> Ints:
        if self._blocks is not None:
            return self._blocks.sizes_of(numbers)
        if self.key is not None:
            return self._edges[1:][numbers] - self._edges[numbers]
        starts, stops = self._index.bounds(numbers)
        return stops - starts

    def _read(self, numbers: Ints) -> tuple[Buffers, NDArray[np.bool_] | None]:
        """Any blocks, or documents that follow each other."""
        if self._blocks is not None:
            batch = self._blocks.read(numbers, sweep=True)
            return [batch.tokens.data], batch.mask
        starts, stops = self._index.bounds(numbers[[0, -1]])
        mask = self._index.read_mask(starts[:1], stops[1:], sweep=True) if self.masked else None
        return self._stretch(int(starts[0]), int(stops[1])), mask

    def _stretch(self, start: int, stop: int) -> Buffers:
        """Positions [start, stop). Long runs pass from file to file with no copy in between."""
        starts = np.arange(start, stop, READ_TOKENS)
        stops = np.minimum(starts + READ_TOKENS, stop)
        _, segments, firsts, counts = self._index.slices(starts, stops)
        if len(counts) > MOST_READS:
            return [self._index.tokens.sweep(segments, firsts, counts).data]
        files, size = self._index.tokens.of_segment, self.data.dtype.itemsize
        requests = [
            (files[segment], first * size, (first + count) * size)
            for segment, first, count in np.transpose([segments, firsts, counts]).tolist()
        ]
        if self.data.remote:
            return self.data.files.read(requests)
        return (self.data.files.read([one])[0] for one in requests)

    @cached_property
    def _edges(self) -> Ints:
        """A local copy: in a bucket, each scattered look-up would fetch a page of the index."""
        ends = (self._index.bounds(numbers)[1] for numbers in self.in_source_order())
        return spilled_edges(ends)


def mapped(file: BinaryIO) -> mmap.mmap:
    file.flush()
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def spilled_edges(ends: Iterable[Ints]) -> Ints:
    """0, and then all of `ends`, on the disk."""
    with scratch() as file:
        file.write(bytes(8))
        file.writelines(some.data for some in ends)
        return np.frombuffer(mapped(file), np.int64)
