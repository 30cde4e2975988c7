"""Reading an Arrow shard: a stream, as `save_to_disk` writes, or a file, as Feather is."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.framing import CHUNK_BYTES, CHUNK_RECORDS
from corpusops.inputs.readers.interface import Chunk, Damaged, Wanted
from corpusops.inputs.readers.table_shard import ROW_BYTES, TableShard, as_damage

_FEATHER_START = b"ARROW1"
_END_MARK = b"\xff" * 4 + bytes(4)
_OLD_END_MARK = bytes(4)
"""What ended a stream before Arrow 0.15."""


class ArrowShard(TableShard):
    """Segment k holds the rows that start in [k·S, (k+1)·S) of the rows' own bytes.

    Those are counted from the values, so the file's batches and compression change no segment.
    """

    def _start(self) -> None:
        is_feather = self.file.read(len(_FEATHER_START)) == _FEATHER_START
        self.file.seek(0)
        open_arrow = pa.ipc.open_file if is_feather else pa.ipc.open_stream
        with _as_arrow_damage():
            self._arrow = open_arrow(self.file, options=pa.ipc.IpcReadOptions(use_threads=False))
            self.schema = self._arrow.schema
            # Arrow decodes a name, which may be damaged, only when it is asked for.
            _ = self.schema.names

    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        row = size = 0
        with _as_arrow_damage():
            for batch in self._slices():
                sizes = sum(map(_sizes, batch.columns), np.full(len(batch), ROW_BYTES))
                starts = np.cumsum(sizes) - sizes + size
                segments = starts // self._segment_bytes
                changes = np.diff(segments) | np.diff(starts // CHUNK_BYTES)
                cuts = [0, *(np.flatnonzero(changes) + 1).tolist(), len(batch)]
                for first, stop in itertools.pairwise(cuts):
                    rows = batch.slice(first, stop - first)
                    yield Chunk(
                        int(segments[first]), row + first, row + stop, len(rows), table=rows
                    )
                row, size = row + len(batch), size + int(sizes.sum())

    def piece(self, number: int, pieces: int, wanted: Wanted | None = None) -> Iterator[Chunk]:
        # A file with no rows still has columns.
        yield Chunk(0, 0, 0, 0, table=self.schema.empty_table())
        yield from self.chunks()

    def _slices(self) -> Iterator[pa.RecordBatch]:
        for batch in self._batches():
            # Arrow trusts what it reads, and would follow a damaged offset out of its buffers.
            batch.validate(full=True)
            for start in range(0, len(batch), CHUNK_RECORDS):
                yield batch.slice(start, CHUNK_RECORDS)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        if isinstance(self._arrow, pa.RecordBatchFileReader):
            yield from map(self._arrow.get_batch, range(self._arrow.num_record_batches))
            return
        end = self.file.tell()
        for batch in self._arrow:
            end = self.file.tell()
            yield batch
        # Arrow stops at the first end mark, and takes a stream that is cut after a dictionary.
        if self.file.read(1):
            raise Damaged("has more data after the end of its Arrow stream")
        self.file.seek(end)
        if self.file.read()[-8:] not in (b"", _END_MARK, _OLD_END_MARK):
            raise Damaged("is damaged or cut short: its Arrow stream ends before a batch's rows")


@contextmanager
def _as_arrow_damage() -> Iterator[None]:
    with as_damage("Arrow"):
        try:
            yield
        except (MemoryError, OverflowError):
            raise Damaged(
                "is damaged, or has a batch that does not fit in memory",
                "Write it again in smaller batches, or as Parquet.",
            ) from None


def _sizes(column: Any) -> Ints:
    """The bytes of text in each value, at any depth, and one for each item of a list."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _integers(pa.array(_sizes(column.dictionary)).take(column.indices))
    if isinstance(column, pa.ExtensionArray):
        return _sizes(column.storage)
    if pa.types.is_struct(kind):
        return sum(map(_sizes, column.flatten()), np.zeros(len(column), np.int64))
    if pa.types.is_map(kind):
        return _sizes(column.cast(pa.list_(kind.field(0))))
    if hasattr(column, "value_lengths"):
        totals = np.append(0, np.cumsum(_sizes(column.flatten()) + 1))
        return np.diff(totals[np.cumsum(_integers(column.value_lengths()))], prepend=0)
    if str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        return _integers(pc.binary_length(column.cast(pa.large_binary())))
    return np.zeros(len(column), np.int64)


def _integers(column: pa.Array) -> Ints:
    """With 0 for a null."""
    return np.asarray(column.fill_null(0), np.int64)
