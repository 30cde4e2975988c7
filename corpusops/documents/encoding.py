"""The two output formats. Each stages a partition's rows, and later joins them into files."""

import base64
import datetime
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyzstd
from isal import igzip

from corpusops.documents import arrow
from corpusops.documents.columns import as_python
from corpusops.documents.naming import FOLDER_FIELD
from corpusops.errors import UsageError, nearest

_BATCH_BYTES = 4 * 2**20
_ROW_GROUP_BYTES = 32 * 2**20
_PARQUET_REMEDY = "Give each field one type, as with .map(json.dumps), or use to_json."
_CHECKSUM: Any = {pyzstd.CParameter.checksumFlag: 1}
_COMPRESSIONS: dict[str | None, tuple[str, Callable[[BinaryIO], AbstractContextManager[Any]]]] = {
    "zstd": (".zst", lambda file: pyzstd.ZstdFile(file, "w", level_or_option=_CHECKSUM)),
    "gzip": (".gz", lambda file: igzip.IGzipFile("", "wb", fileobj=file, mtime=0)),  # type: ignore[no-untyped-call]
    None: ("", nullcontext),
}


@dataclass(frozen=True)
class JsonEncoder:
    """Staged rows are in their final form, since compressed frames may follow one another."""

    compression: str | None

    def __post_init__(self) -> None:
        if self.compression not in _COMPRESSIONS:
            known = nearest(str(self.compression), map(str, _COMPRESSIONS))
            raise UsageError(f"There is no compression {self.compression!r}. {known}")

    @property
    def ending(self) -> str:
        return ".jsonl" + _COMPRESSIONS[self.compression][0]

    def stage(self, frame: pd.DataFrame, file: BinaryIO, folder_column: str | None) -> pa.Schema:
        with _COMPRESSIONS[self.compression][1](file) as stream:
            stream.write(b"")
            step = _rows_in(_BATCH_BYTES, len(frame), frame.memory_usage(deep=True).sum())
            for start in range(0, len(frame), step):
                stream.write(_json_lines(frame.iloc[start : start + step]))
        return pa.schema([])

    def join(self, staged: Iterable[BinaryIO], file: BinaryIO, schema: pa.Schema) -> None:
        for part in staged:
            shutil.copyfileobj(part, file, 2**20)


def _json_lines(frame: pd.DataFrame) -> bytes:
    """By Python's `json`, as msgspec writes null for Infinity and refuses half a surrogate pair."""
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode
    fields = []
    for name in frame:
        key = encode(name)
        with _naming_column(name, "JSON", "Convert or drop it."):
            fields.append([f"{key}:{encode(value)}" for value in as_python(frame[name])])
    lines = ("{" + ",".join(row) + "}\n" for row in zip(*fields, strict=True))
    return b"".join(line.encode(errors="backslashreplace") for line in lines)


def _plain(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, datetime.date | pd.Timedelta):
        return value.isoformat()
    return msgspec.to_builtins(value)


@dataclass(frozen=True)
class ParquetEncoder:
    """Rows are staged as Arrow, because the files' one schema is known only after all are seen."""

    ending = ".parquet"

    def stage(self, frame: pd.DataFrame, file: BinaryIO, folder_column: str | None) -> pa.Schema:
        table = pa.table({name: _arrow_values(frame[name]) for name in frame})
        if folder_column and len(table):
            # Other readers refuse a column that is both in the file and in its folder's name.
            value = pa.BufferOutputStream()
            _write_stream(table.select([folder_column]).take([0]), value)
            metadata = {FOLDER_FIELD: base64.b64encode(value.getvalue())}
            table = table.drop_columns(folder_column).replace_schema_metadata(metadata)
        _write_stream(table, file)
        return table.schema.remove_metadata()

    def join(self, staged: Iterable[BinaryIO], file: BinaryIO, schema: pa.Schema) -> None:
        with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
            for part in staged:
                reader = pa.ipc.open_stream(part)
                writer.add_key_value_metadata(reader.schema.metadata or {})
                for batch in reader:
                    writer.write_batch(pa.record_batch(list(_cast(batch, schema)), schema=schema))


Encoder = JsonEncoder | ParquetEncoder


def parquet_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """One schema for all files, or other readers would miss the fields that the first lacks."""
    with _naming_column("documents", "Parquet", _PARQUET_REMEDY):
        common = arrow.common_schema(schemas)
        schema = pa.schema([field.with_type(_storable(field.type)) for field in common])
        # A type that Parquet lacks must fail before the earlier output is touched.
        pq.write_table(schema.empty_table(), pa.BufferOutputStream())
    return schema


def _arrow_values(series: "pd.Series[Any]") -> Any:
    with _naming_column(series.name, "Parquet", _PARQUET_REMEDY):
        if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype):
            return arrow.from_values(as_python(series))
        return pa.array(series)


def _write_stream(table: pa.Table, file: Any) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    step = _rows_in(_ROW_GROUP_BYTES, len(table), table.nbytes)
    with pa.ipc.new_stream(file, table.schema, options=options) as writer:
        for start in range(0, len(table), step):
            writer.write_table(table.slice(start, step).combine_chunks())


def _cast(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.Array]:
    for field in schema:
        with _naming_column(field.name, "Parquet", _PARQUET_REMEDY):
            lacking = field.name not in batch.schema.names
            yield (pa.nulls(len(batch)) if lacking else batch[field.name]).cast(field.type)


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no object without fields, so one that is always `{}` gets a null field."""
    if pa.types.is_struct(kind):
        fields = [field.with_type(_storable(field.type)) for field in kind]
        return pa.struct(fields or [pa.field("_empty", pa.null())])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_storable(kind.value_type)))
    return kind


def _rows_in(size: int, rows: int, total: int) -> int:
    return max(int(size * rows // max(total, 1)), 1)


@contextmanager
def _naming_column(name: object, form: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except arrow.FAULTS as error:
        raise UsageError(f"Cannot write {name!r} as {form}: {error}. {remedy}") from None
