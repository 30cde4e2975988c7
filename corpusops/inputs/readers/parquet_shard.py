"""Reading a Parquet shard."""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusops.inputs.readers.framing import CHUNK_BYTES
from corpusops.inputs.readers.interface import Chunk, Damaged, Wanted
from corpusops.inputs.readers.table_shard import ROW_BYTES, TableShard, as_damage, plain
from corpusops.storage.stream import expect

_READ_BYTES = 2**18
_MAX_BATCH_ROWS = 4096
_CATEGORICAL_ROWS, _CATEGORICAL_BYTES = 2**14, 16 * 2**20
_STEP_ROWS = 16
"""Rows decoded at a time. A file's own sizes are averages, and leave out what dictionaries save."""


class ParquetShard(TableShard):
    """Segment k holds the row groups that start in uncompressed bytes [k·S, (k+1)·S).

    Where those would weigh more than 2·S, they are divided by rows into segments of about S.
    """

    def _start(self) -> None:
        expect(self.file, [])
        self._peeking = False
        with as_damage("Parquet"):
            self._parquet = pq.ParquetFile(
                self.file,
                buffer_size=_READ_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            metadata, size = self._parquet.metadata, self._segment_bytes
            self.schema = self._parquet.schema_arrow.with_metadata(metadata.metadata or {})
        # A field may lie inside JSON or a list, whose column is then read whole.
        leaves = [f"{one.path}." for one in self._parquet.schema]
        inside = [n for n in self._needed if not any(one.startswith(f"{n}.") for one in leaves)]
        self._needed += tuple(name.partition(".")[0] for name in inside)
        self._groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        self._first_rows = [0, *itertools.accumulate(group.num_rows for group in self._groups)]
        starts = itertools.accumulate((group.total_byte_size for group in self._groups), initial=0)
        # Numbered without gaps, so that workers who take turns get even shares.
        runs = itertools.groupby(range(len(self._groups)), lambda _: next(starts) // size)
        divided = [self._divided(list(groups)) for _, groups in runs]
        self._edges = [0, *itertools.chain.from_iterable(divided)]
        self.segments, self.length = len(self._edges) - 1, self._first_rows[-1]
        self.layout = "divided" if self.segments > len(divided) else ""
        self._paused: tuple[int, Chunk, Iterator[Chunk]] | None = None
        """The row group that the last segment ended in, its last chunk, and the rest."""
        self.max_pieces = max(len(self._groups), 1)
        self._categorical = [one.name for one in self.schema if pa.types.is_dictionary(one.type)]

    def _divided(self, groups: list[int]) -> list[int]:
        """The rows at which the segments of these row groups end."""
        infos = [self._groups[group] for group in groups]
        weights = np.cumsum(
            [0, *(max(it.total_byte_size, it.num_rows * ROW_BYTES) for it in infos)]
        )
        rows, total = self._first_rows[groups[0] : groups[-1] + 2], int(weights[-1])
        if total <= 2 * self._segment_bytes or self._shard.undivided:
            return rows[-1:]
        count = min(-(-total // self._segment_bytes), rows[-1] - rows[0])
        cuts = np.interp(np.arange(1, count) * (total / max(count, 1)), weights, rows).astype(int)
        return sorted({*cuts.tolist()} - {rows[0]} | {rows[-1]})

    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        self._peeking = budget < np.inf
        return itertools.chain.from_iterable(map(self.segment, range(len(self._edges) - 1)))

    def segment(self, number: int) -> Iterator[Chunk]:
        start, stop = self._edges[number : number + 2]
        firsts = self._first_rows
        groups = range(bisect_right(firsts, start) - 1, bisect_left(firsts, stop))
        announced, size = self._peeking, _READ_BYTES if self._peeking else CHUNK_BYTES
        for group in groups:
            # A row group can only be read from its start, so reading goes on where it paused.
            paused, self._paused = self._paused, None
            if paused and paused[0] == group and paused[1].offset <= start:
                held, rest = [paused[1]], paused[2]
            else:
                if not announced:
                    self._announce(range(group, groups.stop), list(self._needed))
                    announced = True
                batches = _gathered(self._steps(group, list(self._needed)), size)
                held, rest = [], self._counted(range(group, group + 1), batches)
            for chunk in itertools.chain(held, rest):
                first, end = max(chunk.offset, start), min(chunk.end, stop)
                if first < end:
                    rows = chunk.table.slice(first - chunk.offset, end - first)
                    yield Chunk(number, first, end, end - first, table=rows)
                if end == stop < firsts[group + 1]:
                    self._paused = group, chunk, rest
                    return

    def piece(self, number: int, pieces: int, wanted: Wanted | None = None) -> Iterator[Chunk]:
        groups = range(*(len(self._groups) * edge // pieces for edge in (number, number + 1)))
        columns = list(filter(wanted, self.schema.names))
        self._announce(groups, columns)
        if wanted is None:
            steps = itertools.chain.from_iterable(self._steps(group, None) for group in groups)
            return self._counted(groups, _gathered(steps, CHUNK_BYTES))
        # Whoever chooses columns holds the piece whole, so batches may be large.
        batches = self._parquet.iter_batches(8192, groups, columns, use_threads=False)
        return self._counted(groups, batches if self.length else [self.schema.empty_table()])

    def _announce(self, groups: range, columns: list[str]) -> None:
        """So that remote storage fetches these columns ahead, and no others."""
        paths = [f"{column.path}." for column in self._parquet.schema]
        wanted = tuple(f"{name}." for name in columns)
        leaves = [at for at, path in enumerate(paths) if path.startswith(wanted)]
        chunks = (self._groups[group].column(at) for group in groups for at in leaves)
        starts = ((one.dictionary_page_offset or one.data_page_offset, one) for one in chunks)
        expect(self.file, ((start, start + one.total_compressed_size) for start, one in starts))

    def _counted(self, groups: range, batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
        row = self._first_rows[groups.start]
        with as_damage("Parquet"):
            for batch in batches:
                yield Chunk(0, row, row + len(batch), len(batch), table=batch)
                row += len(batch)
        if row != self._first_rows[groups.stop]:
            raise Damaged("is damaged: it lacks rows that its footer counts")

    def _steps(self, group: int, columns: list[str] | None) -> Iterator[tuple[pa.RecordBatch, int]]:
        """A few rows at a time, each with the bytes that they take once decoded."""
        read = partial(self._parquet.iter_batches, row_groups=[group], columns=columns)
        if not any(columns is None or name in columns for name in self._categorical):
            for batch in read(_STEP_ROWS, use_threads=False):
                yield batch, batch.get_total_buffer_size()
            return
        # Each batch of such a column comes with the whole dictionary, so batches must be few.
        info = self._groups[group]
        rows = info.num_rows * _CATEGORICAL_BYTES // max(info.total_byte_size, 1)
        for batch in read(min(max(rows, 1), _CATEGORICAL_ROWS), use_threads=False):
            for start in range(0, len(batch), _STEP_ROWS):
                step = batch.slice(start, _STEP_ROWS)
                step = pa.RecordBatch.from_arrays(list(map(plain, step.columns)), step.schema.names)
                yield step, step.nbytes


def _gathered(steps: Iterator[tuple[pa.RecordBatch, int]], limit: int) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    size = 0
    for step, step_size in steps:
        held.append(step)
        size += step_size
        if size >= limit or len(held) * _STEP_ROWS >= _MAX_BATCH_ROWS:
            yield pa.concat_batches(held)
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)
