"""Each kind of file as batches of fields, whose values are as the file has them."""

import base64
import itertools
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from corpusops.documents.columns import Values, from_arrow
from corpusops.documents.json_chunks import Records, flat_schema, flat_table, strict_records
from corpusops.documents.naming import FOLDER_FIELD, NULL_FOLDER
from corpusops.documents.partitions import Piece
from corpusops.errors import InputError
from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.compression import Damaged
from corpusops.inputs.readers.framing import Chunk
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.parquet_shard import ParquetShard
from corpusops.inputs.readers.records import TOO_LONG, Rejected, parse_object
from corpusops.recipe.model import Source

Locate = Callable[[int], str]
_WITHOUT_VIEW = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class Batch(NamedTuple):
    """Consecutive documents of a partition."""

    length: int
    names: Collection[str]
    values: Callable[[str], Values]
    """A field's values, made only when asked for."""
    place: Locate
    """Where a row is, for a message."""
    typed: pa.Table | None = None
    """The same values at no cost, for a column of just that type: 1 may stand here as 1.0."""


Batches = Generator[Batch, None, None]
Wanted = Callable[[str], bool]
Scan = Callable[[Sequence[Piece], Wanted], Batches]
"""Reads pieces. It names every field, and may leave unread the values of those not wanted."""


def scan_json(source: Source, pieces: Sequence[Piece], _: Wanted) -> Batches:
    schema = None
    for reader, chunk, place in _chunks(source, pieces):
        records = cache(partial(_records, reader, chunk, place))
        table = flat_table(chunk, schema) if schema and reader.framing == "line" else None
        if table is None:
            schema = flat_schema(records())
            names = dict.fromkeys(itertools.chain.from_iterable(records()))
            yield Batch(len(records()), names, partial(_field, records), place)
        else:
            yield Batch(len(table), table.column_names, partial(_field, records), place, table)


def scan_text(source: Source, pieces: Sequence[Piece], _: Wanted) -> Batches:
    for reader, chunk, place in _chunks(source, pieces):
        parsed = reader.texts(chunk)
        for row, reason in parsed.reasons.items():
            raise _bad_record(place(row), reason)
        yield Batch(len(parsed.texts), ["text"], {"text": parsed.texts}.__getitem__, place)


def _chunks(source: Source, pieces: Sequence[Piece]) -> Iterator[tuple[ByteShard, Chunk, Locate]]:
    for piece in pieces:
        entry, lines = piece.shard.entry, 0
        size = -(-entry.size // piece.parts) if piece.parts > 1 else 2**62
        with open_shard(piece.shard, source, size, peek=piece.peek) as reader:
            assert isinstance(reader, ByteShard)
            for chunk in reader.segment(piece.part) if piece.parts > 1 else reader.chunks():
                if not chunk.data:
                    raise Damaged(f"has a line {TOO_LONG} at byte {chunk.offset:,}")
                # A piece that was reached by seeking cannot know its line numbers.
                before = None if piece.part else lines
                yield reader, chunk, partial(_place, entry.location, reader, chunk, before)
                lines += chunk.lines


def _place(location: str, reader: ByteShard, chunk: Chunk, before: int | None, row: int) -> str:
    raw = reader.raw(chunk)
    line = "" if before is None else f", line {before + raw.lines[row] + 1:,}"
    return f"{location}{line}, byte {raw.offsets[row]:,}"


def _records(reader: ByteShard, chunk: Chunk, place: Locate) -> Records:
    items = reader.raw(chunk).items
    if (records := strict_records(items)) is not None:
        return records
    records = []
    try:
        for item in items:
            records.append(parse_object(item))
    except Rejected as reason:
        raise _bad_record(place(len(records)), str(reason)) from None
    return records


def _field(records: Callable[[], Records], name: str) -> list[Any]:
    return [record.get(name) for record in records()]


def _bad_record(place: str, reason: str) -> InputError:
    return InputError(f"{place}: the record is {reason}. Mend it, or leave the file out.")


def scan_parquet(source: Source, pieces: Sequence[Piece], wanted: Wanted) -> Batches:
    for piece in pieces:
        with open_shard(piece.shard, source, peek=piece.peek) as reader, _as_damage():
            assert isinstance(reader, ParquetShard)
            parquet, schema = reader.parquet, reader.parquet.schema_arrow
            if len(set(schema.names)) < len(schema.names):
                raise Damaged("has two columns of one name")
            folders = _folder_fields(piece.shard.name, parquet)
            names = [*schema.names, *folders]
            read = [name for name in schema.names if wanted(name)]
            count = parquet.num_row_groups
            start, stop = (count * part // piece.parts for part in (piece.part, piece.part + 1))
            lengths = [parquet.metadata.row_group(group).num_rows for group in range(stop)]
            row = sum(lengths[:start])
            batches = parquet.iter_batches(8192, range(start, stop), read, use_threads=False)
            # A file with no rows still has columns.
            for rows in batches if parquet.metadata.num_rows else [schema.empty_table()]:
                rows.validate(full=True)
                place = partial(_row, piece.shard.entry.location, row)
                yield Batch(rows.num_rows, names, partial(_column, rows, folders), place)
                row += rows.num_rows
            if row != sum(lengths):
                raise Damaged("is damaged: it lacks rows that its footer counts")


def _folder_fields(name: str, parquet: pq.ParquetFile) -> dict[str, pa.Scalar]:
    """The columns that partitioned Parquet keeps in folder names alone."""
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    fields = {
        unquote(key): pa.scalar(None if value == NULL_FOLDER else unquote(value), pa.string())
        for key, equals, value in pairs
        if key and equals
    }
    if stored := (parquet.metadata.metadata or {}).get(FOLDER_FIELD):
        table = pa.ipc.open_stream(base64.b64decode(stored)).read_all()
        fields[table.column_names[0]] = table[0][0]
    own = parquet.schema_arrow.names
    return {key: value for key, value in fields.items() if key not in own}


def _column(rows: pa.RecordBatch, folders: dict[str, pa.Scalar], name: str) -> Values:
    column = pa.repeat(folders[name], rows.num_rows) if name in folders else rows[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    # pandas cannot hold the view types, which Polars writes.
    column = column.cast(_WITHOUT_VIEW.get(column.type, column.type))
    return from_arrow(column)


def _row(location: str, first: int, row: int) -> str:
    return f"{location}, row {first + row + 1:,}"


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Damaged(f"is damaged ({' '.join(str(error).split())})") from None
