"""What the formats that Arrow reads share. A row's line counts from 1, and its offset from 0."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from corpusops.errors import CorpusOpsError
from corpusops.inputs.readers.interface import (
    NOT_UTF8,
    Chunk,
    Damaged,
    Raw,
    Record,
    Rejected,
    ShardReader,
    Texts,
)
from corpusops.tables.arrays import as_json, to_values
from corpusops.tables.types import is_json

ROW_BYTES = 32
"""What a row weighs in a segment however short it is, as each has a place in the index."""


class TableShard(ShardReader):
    schema: pa.Schema

    def raw(self, chunk: Chunk) -> Raw:
        rows = to_values(chunk.table.to_struct_array())
        return Raw(rows, np.arange(chunk.offset, chunk.end), np.arange(chunk.lines))

    def parse(self, item: Record | None) -> Record:
        if item is None:
            raise Rejected(NOT_UTF8)
        return item

    def texts(self, chunk: Chunk) -> Texts:
        places = Raw((), np.arange(chunk.offset, chunk.end), np.arange(chunk.lines))
        return self._texts_of(
            places, partial(_values, chunk.table), {}, partial(_array, chunk.table)
        )

    def names(self, chunk: Chunk) -> list[str]:
        table = self.schema.empty_table()
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        return list(table.column_names)


def plain(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _column(batch: pa.RecordBatch, field: str) -> pa.Array | None:
    """None for a field that the table lacks. A dotted name reaches into structs and into JSON."""
    column = batch.to_struct_array()
    for key in [field] if field in batch.schema.names else field.split("."):
        if is_json(column.type):
            inner = [one.get(key) if type(one) is dict else None for one in to_values(column)]
            column = as_json(inner)
            continue
        names = [one.name for one in column.type] if pa.types.is_struct(column.type) else []
        if key not in names:
            return None
        column = plain(column.flatten()[names.index(key)])
    return column


def _values(batch: pa.RecordBatch, field: str, default: Any) -> list[Any]:
    column = _column(batch, field)
    return [default] * len(batch) if column is None else to_values(column)


def _array(batch: pa.RecordBatch, field: str) -> pa.Array:
    column = _column(batch, field)
    return pa.nulls(len(batch)) if column is None else column


@contextmanager
def as_damage(name: str) -> Iterator[None]:
    try:
        yield
    except CorpusOpsError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Damaged(f"is damaged, or is not {name} ({' '.join(str(error).split())})") from None
