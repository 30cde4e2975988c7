"""Arrow arrays from numpy and from stored JSON.

They are put together from buffers. `pa.array` imports pandas, which is slow, and Arrow's JSON
reader refuses an array of more than 1 MB.
"""

from itertools import chain, compress, repeat
from operator import is_not
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusops.formats.curation import ColumnType
from corpusops.spans import edges_of

TEXT = pa.large_string()
ARROW_TYPES: dict[ColumnType, Any] = {
    "null": TEXT,
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "long_integer": pa.decimal128(20, 0),
    "number": pa.float64(),
    "text": TEXT,
    "empty_lists": pa.list_(TEXT),
    "texts": pa.list_(TEXT),
    "numbers": pa.list_(pa.float64()),
    "json": TEXT,
}


def from_json(data: bytes, kind: ColumnType) -> pa.Array:
    """From a JSON array. In a column of type `json`, all but text becomes its JSON."""
    if kind in ("json", "long_integer"):
        values = msgspec.json.decode(data, type=list[msgspec.Raw])
        spelled = [one if one[:1] in b'"n' else one.decode() for one in map(bytes, values)]
        data = msgspec.json.encode([msgspec.Raw(t) if type(t) is bytes else t for t in spelled])
        found = texts(msgspec.json.decode(data))
        return found if kind == "json" else found.cast(ARROW_TYPES[kind])
    return _array(msgspec.json.decode(data), ARROW_TYPES[kind])


def integers(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    content = pa.py_buffer(np.ascontiguousarray(values, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [_bits(valid), content])


def texts(values: list[Any]) -> pa.Array:
    return _array(values, TEXT)


def to_integers(array: pa.Array, null: int) -> NDArray[np.int64]:
    filled = array.cast(pa.int64()).fill_null(integers(np.array([null]))[0])
    return np.asarray(np.from_dlpack(filled) if len(filled) else [], np.int64)


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    count, children = len(values), None
    flags = list(map(is_not, values, repeat(None)))
    valid, present = np.array(flags, np.bool_), list(compress(values, flags))

    def spread(own: list[Any] | NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
        """With a 0 for each null."""
        whole = np.zeros(count, dtype)
        whole[valid] = np.asarray(own, dtype)
        return whole

    def edges(items: list[Any]) -> NDArray[np.int64]:
        return edges_of(spread(np.fromiter(map(len, items), np.int64, len(items)), np.int64))

    contents: list[Any]
    if kind == TEXT:
        encoded = list(map(str.encode, present))
        contents = [edges(encoded), b"".join(encoded)]
    elif pa.types.is_list(kind):
        contents = [edges(present).astype(np.int32)]
        children = [_array(list(chain.from_iterable(present)), kind.value_type)]
    elif kind == pa.bool_():
        contents = [_bits(spread(present, np.bool_))]
    else:
        contents = [spread(present, np.int64 if kind == pa.int64() else np.float64)]
    buffers = [_bits(valid), *map(pa.py_buffer, contents)]
    return pa.Array.from_buffers(kind, count, buffers, children=children)


def _bits(flags: NDArray[np.bool_] | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))
