"""Arrow arrays from numpy and from stored JSON. Not through `pa.array`, which imports pandas."""

import io
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json as pj
from numpy.typing import NDArray

from corpusops.formats.curation import ColumnType

TEXT = pa.large_string()
ARROW_TYPES: dict[ColumnType, Any] = {
    "null": TEXT,
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "text": TEXT,
    "empty_lists": pa.list_(TEXT),
    "texts": pa.list_(TEXT),
    "numbers": pa.list_(pa.float64()),
    "json": TEXT,
}


def from_json(data: bytes, kind: ColumnType) -> pa.Array:
    """From a JSON array. In a column of type `json`, all but text becomes its JSON."""
    if kind == "json":
        values = msgspec.json.decode(data, type=list[msgspec.Raw])
        texts = [one if one[:1] in b'"n' else one.decode() for one in map(bytes, values)]
        data = msgspec.json.encode([msgspec.Raw(t) if type(t) is bytes else t for t in texts])
    record = b'{"values":%b}' % data
    table = pj.read_json(
        io.BytesIO(record),
        pj.ReadOptions(use_threads=False, block_size=len(record) + 1),
        pj.ParseOptions(explicit_schema=pa.schema([("values", pa.list_(ARROW_TYPES[kind]))])),
    )
    return table.column(0).chunk(0).values


def integers(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    flags = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    content = pa.py_buffer(np.ascontiguousarray(values, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [flags, content])


def texts(values: list[Any]) -> pa.Array:
    return from_json(msgspec.json.encode(values), "text")


def to_integers(array: pa.Array, null: int) -> NDArray[np.int64]:
    filled = array.cast(pa.int64()).fill_null(integers(np.array([null]))[0])
    return np.asarray(np.from_dlpack(filled) if len(filled) else [], np.int64)
