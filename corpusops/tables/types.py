"""The types of columns, and the one that holds the values of several."""

from collections.abc import Iterable
from functools import lru_cache, reduce

import pyarrow as pa
from pyarrow import types

from corpusops.formats.facts import Sort, StoredType

TEXT = pa.large_string()
JSON = pa.json_(TEXT)
"""For values that fit no one type."""
LONG_INTEGER = pa.decimal128(20, 0)
"""Up to 20 digits, as unsigned 64-bit hashes have."""
MAX_KEYS = 200
"""An object with more is a mapping rather than a record, and stays JSON."""


def stored_type(kind: pa.DataType) -> StoredType:
    return bytes(pa.schema([("", kind)]).serialize())


@lru_cache(maxsize=1024)
def arrow_type(stored: StoredType) -> pa.DataType:
    return pa.ipc.read_schema(pa.py_buffer(stored)).types[0]


def is_list(kind: pa.DataType) -> bool:
    return types.is_nested(kind) and hasattr(kind, "value_type") and not types.is_map(kind)


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def holds(kind: pa.DataType, inner: pa.DataType) -> bool:
    """Whether a type is the other, or has it at some depth."""
    same = is_json(kind) if is_json(inner) else kind == inner
    return same or any(holds(kind.field(at).type, inner) for at in range(kind.num_fields))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One spelling for all those that writers have for the same values."""
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if is_list(kind):
        return pa.large_list(plain_type(kind.value_type))
    if types.is_struct(kind):
        return struct_of({one.name: plain_type(one.type) for one in kind})
    if types.is_timestamp(kind):
        return pa.timestamp(kind.unit, kind.tz and "UTC")
    if types.is_decimal(kind):
        return _decimal(kind.precision, kind.scale)
    spellings = {
        pa.string(): TEXT,
        pa.string_view(): TEXT,
        pa.binary(): pa.large_binary(),
        pa.binary_view(): pa.large_binary(),
        pa.float16(): pa.float32(),
    }
    return next((plain for other, plain in spellings.items() if kind == other), kind)


def _decimal(digits: int, scale: int) -> pa.DataType:
    """DuckDB reads a longer one as a double."""
    return pa.decimal128(digits, scale) if digits <= 38 else pa.float64()


def struct_of(fields: dict[str, pa.DataType]) -> pa.DataType:
    """DuckDB has no struct whose keys are empty or differ only in case."""
    fits = len({name.lower() for name in fields if name}) == len(fields) <= MAX_KEYS
    return pa.struct(fields) if fits else JSON


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """It has JSON in each place where they do not agree."""
    return reduce(_common, kinds, pa.null())


def _common(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    pair = first, second
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    if all(map(is_list, pair)):
        return pa.large_list(_common(first.value_type, second.value_type))
    if all(map(types.is_struct, pair)):
        fields = {one.name: one.type for one in first}
        for one in second:
            fields[one.name] = _common(fields.get(one.name, pa.null()), one.type)
        return struct_of(fields)
    sorts = set(map(sort_of, pair))
    if sorts == {"text", "a time"}:
        return TEXT
    if len(sorts) > 1:
        return JSON
    if sorts == {"a number"} and any(map(types.is_floating, pair)):
        return pa.float64()
    if sorts == {"a number"} and any(types.is_decimal(one) or one == pa.uint64() for one in pair):
        scale = max(getattr(one, "scale", 0) for one in pair)
        whole = max(one.precision - one.scale if types.is_decimal(one) else 20 for one in pair)
        return _decimal(whole + scale, scale)
    if all(types.is_timestamp(one) or types.is_date(one) for one in pair):
        # Nanoseconds reach only from 1677 to 2262.
        return pa.timestamp("us", "UTC" if any(getattr(one, "tz", None) for one in pair) else None)
    try:
        schemas = [pa.schema([("", one)]) for one in pair]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return JSON


def sort_of(kind: pa.DataType) -> Sort:
    if types.is_boolean(kind):
        return "true or false"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "a number"
    if types.is_temporal(kind):
        return "a time"
    if types.is_nested(kind) or is_json(kind):
        return "a list or an object"
    return "text" if plain_type(kind) == TEXT else "bytes"


def readable_type(kind: pa.DataType) -> pa.DataType:
    """With JSON for each object that never had a key, which DuckDB has no type for."""
    if is_list(kind):
        return pa.large_list(readable_type(kind.value_type))
    if types.is_struct(kind):
        fields = {one.name: readable_type(one.type) for one in kind}
        return pa.struct(fields) if fields else JSON
    return kind
