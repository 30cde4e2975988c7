"""Reading a Parquet shard. A row's line is its number from 1, and its offset that from 0."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusops.errors import CorpusOpsError
from corpusops.inputs.readers.compression import Damaged
from corpusops.inputs.readers.framing import CHUNK_BYTES
from corpusops.inputs.readers.records import NO_TEXT, NOT_TEXT, NOT_UTF8, Texts, as_ids
from corpusops.recipe.model import Reading

_MAX_BATCH_ROWS = 4096
_CATEGORICAL_ROWS, _CATEGORICAL_BYTES = 2**14, 16 * 2**20
_STEP_ROWS = 16
"""Rows decoded at a time. A file's own sizes are averages, and leave out what dictionaries save."""


class Rows(NamedTuple):
    """Rows [offset, end) of a shard, all of one segment."""

    segment: int
    offset: int
    end: int
    lines: int
    batch: pa.RecordBatch


class ParquetShard:
    """Segment k holds the row groups that start in uncompressed bytes [k·S, (k+1)·S)."""

    def __init__(self, file: BinaryIO, source: Reading, segment_bytes: int) -> None:
        self.file = file
        self._source = source
        with _as_damage():
            self.parquet = pq.ParquetFile(
                file, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            schema = self.parquet.schema_arrow
        metadata = self.parquet.metadata
        self._groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        self._first_rows = [0, *itertools.accumulate(group.num_rows for group in self._groups)]
        starts = itertools.accumulate((group.total_byte_size for group in self._groups), initial=0)
        # Numbered without gaps, so that workers who take turns get even shares.
        runs = itertools.groupby(range(len(self._groups)), lambda _: next(starts) // segment_bytes)
        self._segments = [list(groups) for _, groups in runs]
        self.segments = len(self._segments)
        self.length = self._first_rows[-1]
        self._categorical = [one.name for one in schema if pa.types.is_dictionary(one.type)]

    def chunks(self, all_columns: bool = False) -> Iterator[Rows]:
        for number in range(self.segments):
            yield from self.segment(number, all_columns)

    def segment(self, number: int, all_columns: bool = False) -> Iterator[Rows]:
        fields = dict.fromkeys(field for field in (self._source.text, self._source.id) if field)
        columns = None if all_columns else list(fields)
        for group in self._segments[number]:
            row = self._first_rows[group]
            with _as_damage():
                for batch in _gathered(self._steps(group, columns)):
                    yield Rows(number, row, row + len(batch), len(batch), batch)
                    row += len(batch)
            if row != self._first_rows[group + 1]:
                raise Damaged(f"is damaged: row group {group} lacks rows that its footer counts")

    def _steps(self, group: int, columns: list[str] | None) -> Iterator[tuple[pa.RecordBatch, int]]:
        """A few rows at a time, each with the bytes that they take once decoded."""
        read = partial(self.parquet.iter_batches, row_groups=[group], columns=columns)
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
                plain = [_decoded(column) for column in step.columns]
                step = pa.RecordBatch.from_arrays(plain, step.schema.names)
                yield step, step.nbytes

    def texts(self, rows: Rows) -> Texts:
        lines = np.arange(rows.lines)
        column = _column(rows.batch, self._source.text)
        values = [None] * rows.lines if column is None else _values(column)
        reasons = dict.fromkeys(range(rows.lines), NO_TEXT) if column is None else {}
        if not set(map(type, values)) <= {str, type(None)}:
            for place, value in enumerate(values):
                values[place], reason = _as_text(value)
                reasons.update({place: reason} if reason else {})
        id_column = _column(rows.batch, self._source.id) if self._source.id else None
        ids = [None] * rows.lines if id_column is None else _values(id_column)
        return Texts(values, as_ids(ids), lines + rows.offset, lines, reasons)


def _gathered(steps: Iterator[tuple[pa.RecordBatch, int]]) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    size = 0
    for step, step_size in steps:
        held.append(step)
        size += step_size
        if size >= CHUNK_BYTES or len(held) * _STEP_ROWS >= _MAX_BATCH_ROWS:
            yield pa.concat_batches(held)
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _column(batch: pa.RecordBatch, field: str) -> Any:
    if field in batch.schema.names:
        return batch.column(batch.schema.names.index(field))
    column = batch.to_struct_array()
    for key in field.split("."):
        if not pa.types.is_struct(column.type) or (at := column.type.get_field_index(key)) < 0:
            return None
        column = column.flatten()[at]
    return column


def _values(column: Any) -> list[Any]:
    column = _decoded(column)
    try:
        return list(column.to_pylist())
    except UnicodeDecodeError:
        return list(column.cast(pa.large_binary()).to_pylist())


def _as_text(value: Any) -> tuple[str | None, str | None]:
    if isinstance(value, bytes):
        try:
            return value.decode(), None
        except UnicodeDecodeError:
            return None, NOT_UTF8
    return (value, None) if isinstance(value, str | None) else (None, NOT_TEXT)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except CorpusOpsError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Damaged(f"is damaged, or is not Parquet ({' '.join(str(error).split())})") from None
