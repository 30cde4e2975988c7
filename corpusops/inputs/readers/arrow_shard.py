"""Reading an Arrow shard: a stream, as `save_to_disk` writes, or a file, as Feather is."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.arrow_messages import ArrowMessages
from corpusops.inputs.readers.framing import CHUNK_BYTES, CHUNK_RECORDS
from corpusops.inputs.readers.interface import Chunk, Wanted
from corpusops.inputs.readers.table_shard import ROW_BYTES, TableShard, as_damage


class ArrowShard(TableShard):
    """Segment k holds the rows that start in [k·S, (k+1)·S) of the rows' own bytes.

    Those are counted from the values, so the file's batches and compression change no segment.
    """

    def _start(self) -> None:
        self._messages = ArrowMessages(self.file)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        with as_damage("Arrow"):
            self._arrow = pa.ipc.open_stream(pa.PythonFile(self._messages, "r"), options=options)
            self.schema = self._arrow.schema
            # Arrow decodes a name, which may be damaged, only when it is asked for.
            _ = self.schema.names

    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        row = size = 0
        with as_damage("Arrow"):
            for batch in self._batches():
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

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._arrow:
            rows = len(batch) * CHUNK_BYTES // max(self._messages.body_bytes, 1)
            step = min(max(rows, 1), CHUNK_RECORDS)
            batch.validate()
            for start in range(0, len(batch), step):
                # A copy, since a slice of a list would be validated with all its batch's items.
                some = (
                    batch if step >= len(batch) else pa.concat_batches([batch.slice(start, step)])
                )
                # Arrow trusts what it reads, and would follow a damaged offset out of its buffers.
                some.validate(full=True)
                yield some
                self._messages.release()


def _sizes(column: Any) -> Ints:
    """The bytes of text in each value, at any depth, and one for each item of a list."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return np.append(0, _sizes(column.dictionary))[_integers(column.indices, 1)]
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


def _integers(column: pa.Array, plus: int = 0) -> Ints:
    """With 0 for a null. `to_numpy` would import pandas, which takes longer than a small build."""
    numbers = np.zeros(len(column), np.int64)
    if len(valid := column.drop_null()):
        present = np.from_dlpack(column.is_valid().cast(pa.uint8())).view(np.bool_)
        numbers[present] = np.from_dlpack(valid.cast(pa.int64())) + plus
    return numbers
