"""Each kind of file as runs of rows, whose values are as the file has them."""

import base64
import itertools
from collections.abc import Callable, Collection, Generator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from corpusops.documents.columns import Values, from_arrow
from corpusops.documents.naming import FOLDER_FIELD
from corpusops.documents.partitions import ShardPiece
from corpusops.errors import InputError
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.folders import folder_values
from corpusops.inputs.readers.byte_shard import TOO_LONG
from corpusops.inputs.readers.csv_shard import CsvShard
from corpusops.inputs.readers.interface import Chunk, Damaged, ShardReader, Wanted, parse_each
from corpusops.inputs.readers.json_shard import parse_object
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.table_shard import TableShard, as_damage
from corpusops.recipe.source import Source

DescribePlace = Callable[[int], str]
_WITHOUT_VIEW = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class RowBatch(NamedTuple):
    """Consecutive documents of a partition."""

    length: int
    names: Collection[str]
    values: Callable[[str], Values]
    """A field's values, made only when asked for."""
    place: DescribePlace
    """Where a row is, for a message."""
    cells_are_text: bool = False
    """Whether the file has only text, so that a declared type says how to read it."""


RowBatches = Generator[RowBatch, None, None]
ReadRows = Callable[[Sequence[ShardPiece], Wanted], RowBatches]
"""Reads pieces. It names every field, and may leave unread the values of those not wanted."""


def shard_rows(source: Source, pieces: Sequence[ShardPiece], wanted: Wanted) -> RowBatches:
    for piece in pieces:
        with open_shard(piece.shard, source, peek=piece.peek) as reader:
            # A piece that was reached by seeking cannot know its line numbers.
            lines = None if piece.number else 0
            for chunk in reader.piece(piece.number, piece.pieces, wanted):
                place = partial(_place, piece.shard.entry.location, reader, chunk, lines)
                lines = None if lines is None else lines + chunk.lines
                if isinstance(reader, TableShard):
                    yield _table_rows(chunk.table, reader.schema, piece.shard, place)
                elif isinstance(reader, CsvShard):
                    _, table, reasons = reader.rows(chunk)
                    _refuse(reasons, place)
                    rows = _table_rows(table, reader.schema, piece.shard, place)
                    yield rows._replace(cells_are_text=True)
                elif not chunk.data:
                    raise Damaged(f"has a line {TOO_LONG} at byte {chunk.offset:,}")
                elif piece.shard.format == "text":
                    parsed = reader.texts(chunk)
                    _refuse(parsed.reasons, place)
                    yield RowBatch(
                        len(parsed.texts), ["text"], {"text": parsed.texts}.__getitem__, place
                    )
                else:
                    yield _json_rows(reader.raw(chunk).items, place)


def _place(location: str, reader: ShardReader, chunk: Chunk, before: int | None, row: int) -> str:
    if chunk.table is not None:
        return f"{location}, row {chunk.offset + row + 1:,}"
    found = reader.texts(chunk)
    line = "" if before is None else f", line {before + found.lines[row] + 1:,}"
    return f"{location}{line}, byte {found.offsets[row]:,}"


def _json_rows(items: Sequence[bytes], place: DescribePlace) -> RowBatch:
    records, reasons = parse_each(parse_object, items, None)
    _refuse(reasons, place)
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    return RowBatch(len(records), names, lambda name: [one.get(name) for one in records], place)


def _refuse(reasons: dict[int, str], place: DescribePlace) -> None:
    for row, reason in reasons.items():
        raise InputError(f"{place(row)}: the record is {reason}. Fix it, or leave the file out.")


def _table_rows(
    table: pa.RecordBatch | pa.Table, schema: pa.Schema, shard: Shard, place: DescribePlace
) -> RowBatch:
    if len(set(schema.names)) < len(schema.names):
        raise Damaged("has two columns of one name")
    with as_damage("a valid table"):
        # An Arrow file's reader has done it, and each slice would check its whole batch again.
        if shard.format != "arrow":
            table.validate(full=True)
        folders = _folder_fields(shard.name, schema)
    return RowBatch(len(table), [*schema.names, *folders], partial(_column, table, folders), place)


def _folder_fields(name: str, schema: pa.Schema) -> dict[str, pa.Scalar]:
    """The columns that partitioned Parquet keeps in folder names alone."""
    fields = {key: pa.scalar(value, pa.string()) for key, value in folder_values(name).items()}
    if stored := (schema.metadata or {}).get(FOLDER_FIELD):
        table = pa.ipc.open_stream(base64.b64decode(stored)).read_all()
        fields[table.column_names[0]] = table[0][0]
    return {key: value for key, value in fields.items() if key not in schema.names}


def _column(rows: pa.RecordBatch, folders: dict[str, pa.Scalar], name: str) -> Values:
    column = pa.repeat(folders[name], rows.num_rows) if name in folders else rows[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    # pandas cannot hold the view types, which Polars writes.
    column = column.cast(_WITHOUT_VIEW.get(column.type, column.type))
    return from_arrow(column)
