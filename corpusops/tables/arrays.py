"""Arrow arrays: from the values that JSON has, back to values, and from one type to another."""

import json
import sys
from contextlib import suppress
from decimal import Decimal
from itertools import chain, compress, repeat
from operator import ne
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corpusops.formats.arrays import bytes_as_text
from corpusops.spans import edges_of
from corpusops.tables.types import (
    JSON,
    LONG_INTEGER,
    TEXT,
    holds,
    is_json,
    is_list,
    plain_type,
    struct_of,
)
from corpusops.tables.written import parsed, written_type

_MAX_DEPTH = 16
"""What lies deeper stays JSON. Arrow's files take no more than 64 levels."""
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class Column(NamedTuple):
    """Values as they are stored, and the type that `as_type` is to give them."""

    values: pa.Array
    type: pa.DataType


def from_values(values: list[Any], times: bool = False, depth: int = 0) -> Column:
    """With the type that DuckDB gives such JSON. With `times`, a text may be a date or a time."""
    kinds = set(map(type, values))
    if float in kinds and any(map(ne, values, values)):
        # NaN is how pandas writes a missing value, of any type.
        values = [None if one != one else one for one in values]
        kinds = set(map(type, values))
    kinds.discard(type(None))
    if kinds and kinds <= {int, float, Decimal}:
        return _numbers(values, kinds)
    if kinds == {str}:
        texts = pa.array(values, TEXT)
        return Column(texts, written_type(texts, numbers=False) if times else TEXT)
    if len(kinds) <= 1 and not kinds & {list, dict}:
        array = pa.array(values)
        return Column(array, array.type)
    missing = pa.array([one is None for one in values])
    if kinds == {list} and depth < _MAX_DEPTH:
        lists = [one or () for one in values]
        items = from_values(list(chain.from_iterable(lists)), times, depth + 1)
        edges = edges_of(list(map(len, lists)))
        array = pa.LargeListArray.from_arrays(edges, items.values, mask=missing)
        return Column(array, pa.large_list(items.type))
    if kinds == {dict} and depth < _MAX_DEPTH:
        objects = [one or {} for one in values]
        keys = dict.fromkeys(chain.from_iterable(objects), TEXT)
        if struct_of(keys) != JSON:
            own = (list(map(dict.get, objects, repeat(key))) for key in keys)
            columns = {k: from_values(v, times, depth + 1) for k, v in zip(keys, own, strict=True)}
            array = _struct({key: one.values for key, one in columns.items()}, missing)
            return Column(array, pa.struct({key: one.type for key, one in columns.items()}))
    return Column(as_json(values), JSON)


def from_table(values: pa.Array, kept: Any = None) -> Column:
    """From a column of Parquet or Arrow: the rows that are `kept`, or all."""
    kept = np.ones(len(values), np.bool_) if kept is None else kept
    if holds(values.type, JSON):
        return from_values(list(compress(to_values(values), kept)))
    kind = plain_type(values.type)
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        # Text that is not UTF-8 is missing.
        values = pa.array([None if type(one) is bytes else one for one in to_values(values)], kind)
    return Column(as_type(values, kind).filter(kept), kind)


def _numbers(values: list[Any], kinds: set[type]) -> Column:
    """Integers that no type holds exactly are stored as their digits, for `exclude`."""
    with suppress(OverflowError, pa.ArrowException):
        array = pa.array(values, pa.int64() if kinds == {int} else pa.float64())
        return Column(array, array.type)
    finite = [None if one and abs(one) > sys.float_info.max else one for one in values]
    whole = all(type(one) is int and abs(one) < 10**20 for one in finite if one is not None)
    return Column(as_json(finite), LONG_INTEGER if whole else pa.float64())


def as_json(values: list[Any]) -> pa.Array:
    texts = pa.array([None if one is None else _encode(one) for one in values], TEXT)
    return pa.ExtensionArray.from_storage(JSON, texts)


def _struct(fields: dict[str, pa.Array], missing: pa.Array) -> pa.Array:
    if not fields:
        return pa.array([{}] * len(missing), pa.struct([]), mask=np.asarray(missing))
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=missing)


def as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """For a type that holds the array's values, or that `from_values` gave it. NaN becomes null."""
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if types.is_null(array.type) or types.is_null(kind):
        return pa.nulls(len(array), kind)
    if is_list(kind):
        edges = edges_of(pc.list_value_length(array).fill_null(0).to_numpy())
        items = as_type(array.flatten(), kind.value_type)
        return pa.LargeListArray.from_arrays(edges, items, mask=array.is_null())
    if types.is_struct(kind):
        own = dict(zip((one.name for one in array.type), array.flatten(), strict=True))
        nulls = pa.nulls(len(array))
        fields = {one.name: as_type(own.get(one.name, nulls), one.type) for one in kind}
        return _struct(fields, array.is_null())
    if is_json(kind):
        return array.cast(kind) if is_json(array.type) else as_json(to_values(array))
    if kind == TEXT:
        return as_text(array)
    if is_json(array.type) or array.type == TEXT:
        array = parsed(as_text(array), kind)
    elif kind == pa.float64() and (array.type == pa.float32() or types.is_decimal(array.type)):
        # By its digits, so that 0.7 stays 0.7 beside the doubles of other files.
        array = array.cast(TEXT)
    array = array.cast(kind, safe=not (types.is_floating(kind) or types.is_timestamp(kind)))
    return pc.if_else(pc.is_nan(array), None, array) if types.is_floating(kind) else array


def as_text(array: pa.Array) -> pa.Array:
    """Text as it is, and any other value as it would be written."""
    if is_json(array.type):
        return array.storage.cast(TEXT)
    if types.is_nested(array.type):
        return as_json(to_values(array)).storage
    if array.type == pa.uuid():
        return pa.array([one and str(one) for one in array.to_pylist()], TEXT)
    if types.is_large_binary(array.type) or types.is_fixed_size_binary(array.type):
        values = array.to_pylist()
        return pa.array([None if one is None else bytes_as_text(one) for one in values], TEXT)
    if types.is_timestamp(array.type):
        texts = pc.replace_substring(array.cast(TEXT), " ", "T")
        return pc.replace_substring_regex(texts, r"\.0+(Z?)$", r"\1")
    if types.is_floating(array.type):
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**63))
        digits = pc.if_else(whole, array, None).cast(pa.int64(), safe=False).cast(TEXT)
        return pc.coalesce(digits, array.cast(TEXT))
    return array.cast(TEXT)


def to_values(array: pa.Array) -> list[Any]:
    """Arrow's JSON type is parsed. Text that is not UTF-8 stays bytes, and whatever else Python
    cannot hold is None.
    """
    try:
        values = list(array.to_pylist())
    except (ValueError, OverflowError):
        values = list(map(_readable, array))
    return [_with_json(one, array.type) for one in values] if holds(array.type, JSON) else values


def rows_of(table: pa.Table) -> list[dict[str, Any]]:
    columns = (to_values(column.combine_chunks()) for column in table.columns)
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _readable(value: pa.Scalar) -> Any:
    with suppress(ValueError, OverflowError):
        return value.as_py()
    return value.as_buffer().to_pybytes() if isinstance(value, pa.StringScalar) else None


def _with_json(value: Any, kind: pa.DataType) -> Any:
    if value is None or not holds(kind, JSON):
        return value
    if is_list(kind):
        return [_with_json(one, kind.value_type) for one in value]
    if types.is_struct(kind):
        return {one.name: _with_json(value[one.name], one.type) for one in kind}
    # Nothing makes a writer check that the text is JSON.
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)
    return value
