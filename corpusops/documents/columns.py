"""A column's type, and fitting values to it with none changed.

Dask needs every type before the data is read. Types come from `input_meta` or from the first
records, so a later value may not fit. That is always a `WrongType`, never a conversion.
"""

import ast
import itertools
import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from corpusops.documents import arrow
from corpusops.errors import UsageError
from corpusops.inputs.readers.json_shard import SURROGATE

InputMeta = str | Mapping[str, Any] | None
Values: TypeAlias = "list[Any] | pd.Series[Any]"
"""Python values with None for the missing, or those of a file that has types of its own."""

STRING = pd.StringDtype("pyarrow")
OBJECT = np.dtype(object)
FLOAT = np.dtype(float)

_BY_KIND = {str: STRING, int: pd.Int64Dtype(), float: FLOAT, bool: pd.BooleanDtype()}
_WIDEST = {"i": pa.int64(), "u": pa.uint64(), "f": pa.float64(), "b": pa.bool_()}
_CONTAINERS = ("dict", "list", dict, list)


@dataclass(frozen=True)
class FieldType:
    dtype: Any
    declared: bool = False
    """Whether the user chose the type, and with that allowed its conversions."""


@dataclass
class WrongType(Exception):
    """The value in `row` cannot be held by its column."""

    row: int
    value: Any


def column_names(columns: Sequence[str]) -> list[str]:
    """The option `columns`, which may be a single name."""
    return [columns] if isinstance(columns, str) else list(columns)


def declared_types(input_meta: InputMeta) -> dict[str, FieldType]:
    """`input_meta` as a mapping from field to type, or as the text of one."""
    try:
        named = ast.literal_eval(input_meta) if isinstance(input_meta, str) else input_meta
        dtypes = {
            name: OBJECT if kind in _CONTAINERS else nullable(types.pandas_dtype(kind))
            for name, kind in dict({} if named is None else named).items()
        }
    except (ValueError, TypeError, SyntaxError) as error:
        raise UsageError(
            f"input_meta must give a pandas type for each field, as {{'url': 'str', 'n': 'int', "
            f"'meta': 'object'}}: {error}."
        ) from None
    return {name: FieldType(dtype, declared=True) for name, dtype in dtypes.items()}


def inferred_type(sample: Sequence[Values]) -> FieldType:
    """The type of a field's first values. Nested, mixed or unknown values stay Python objects."""
    own = {nullable(part.dtype) if isinstance(part, pd.Series) else OBJECT for part in sample}
    if len(own) == 1 and OBJECT not in own:
        dtype = own.pop()
        # Each file has categories of its own.
        return FieldType(pd.CategoricalDtype() if isinstance(dtype, pd.CategoricalDtype) else dtype)
    values = list(itertools.chain.from_iterable(map(as_python, sample)))
    kinds = _kinds(_without_nan(values))
    kinds = {float} if kinds <= {int, float} and float in _kinds(values) else kinds
    column = FieldType(_BY_KIND.get(kinds.pop(), OBJECT) if len(kinds) == 1 else OBJECT)
    return column if _fitted(values, column) is not None else FieldType(OBJECT)


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _without_nan(values: list[Any]) -> list[Any]:
    """NaN is how pandas marks a missing value of any type, and it reaches files that way."""
    return [None if type(value) is float and value != value else value for value in values]


def nullable(dtype: Any) -> Any:
    """The type that holds the same values, and a missing one without turning to floats."""
    if isinstance(dtype, pd.ArrowDtype):
        kind = dtype.pyarrow_dtype
        if pa.types.is_null(kind):
            return OBJECT
        if dtype.type not in _BY_KIND:
            return dtype
        dtype = STRING if dtype.type is str else np.dtype(kind.to_pandas_dtype())
    if isinstance(dtype, pd.StringDtype) or dtype.kind == "U":
        return STRING
    if isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return pd.array(np.empty(0, dtype)).dtype
    return dtype


def as_python(values: Values) -> list[Any]:
    """Plain values, with None for every kind of missing one."""
    if isinstance(values, list):
        return values
    if isinstance(values.dtype, pd.ArrowDtype):
        # Through numpy, a list of integers with a null in it would turn to floats.
        return list(pa.array(values).to_pylist())
    return list(np.where(values.isna(), np.array(None), values.astype(object)).tolist())


def from_arrow(array: pa.Array | pa.ChunkedArray) -> "pd.Series[Any]":
    return pd.Series(pd.arrays.ArrowExtensionArray(array), copy=False)


def parse_cells(texts: Values, column: FieldType) -> Values:
    """Cells of text as the numbers or booleans that a column was declared to hold."""
    if column.dtype.kind not in _WIDEST:
        return texts
    kind = {"f": float, "b": bool}.get(column.dtype.kind, int)
    return [_parse_cell(text, kind) for text in as_python(texts)]


def _parse_cell(text: Any, kind: type) -> Any:
    """What does not spell such a value stays, and so has the wrong type."""
    with suppress(ValueError, KeyError, AttributeError):
        if not (word := text.strip().lower()):
            return None
        return {"true": True, "false": False}[word] if kind is bool else kind(word)
    return text


def concatenated(parts: "list[pd.Series[Any]]", column: FieldType) -> "pd.Series[Any]":
    # Parts whose categories differ are joined as plain values, and get theirs anew.
    whole = pd.concat(parts, ignore_index=True) if parts else pd.Series(dtype=column.dtype)
    return whole if whole.dtype.name == column.dtype.name else whole.astype(column.dtype)


def fit(values: Values, column: FieldType) -> "pd.Series[Any]":
    """The values in the column's type."""
    if isinstance(values, pd.Series) and nullable(values.dtype) == column.dtype != OBJECT:
        return values.astype(column.dtype)
    if isinstance(values, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        with suppress(*arrow.FAULTS):
            if values.dtype != OBJECT:
                return from_arrow(arrow.widened(pa.array(values), column.dtype.pyarrow_dtype))
    plain = as_python(values)
    if (series := _fitted(plain, column)) is not None:
        return series
    rows = range(len(plain))
    row = bisect_left(rows, True, key=lambda last: _fitted(plain[: last + 1], column) is None)
    raise WrongType(row, plain[row])


def _fitted(values: list[Any], column: FieldType) -> "pd.Series[Any] | None":
    try:
        return pd.Series(_converted(values, column), dtype=column.dtype, copy=False)
    except arrow.FAULTS:
        return None


def _converted(values: list[Any], column: FieldType) -> Any:
    dtype = column.dtype
    if dtype == OBJECT:
        return np.fromiter(values, object, len(values))
    if float in (kinds := _kinds(values)):
        values = _without_nan(values)
        kinds = _kinds(values)
    if dtype == STRING:
        if column.declared and kinds - {str}:
            return _strings([_as_text(value) for value in values])
        _require(kinds <= {str})
        return _strings(values)
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(arrow.widened(arrow.from_values(values), dtype.pyarrow_dtype))
    if dtype.kind in "iufb":
        _require(kinds <= ({bool} if dtype.kind == "b" else {int, float}))
        # pyarrow refuses a fraction for an integer, and an integer that a float would round.
        exact = pa.array(values, None if float in kinds else _WIDEST[dtype.kind])
        array = exact.cast(pa.from_numpy_dtype(getattr(dtype, "numpy_dtype", dtype)))
        _require(column.declared or array.cast(exact.type).equals(exact))
        return array.to_pandas(types_mapper=lambda _: None if dtype.kind == "f" else dtype)
    _require(column.declared or isinstance(dtype, pd.CategoricalDtype) or not kinds & {*_BY_KIND})
    series = pd.Series(values, dtype=object).astype(dtype)
    _require(series.isna().sum() == values.count(None))
    return series


def _require(holds: bool) -> None:
    if not holds:
        raise TypeError


def _strings(values: list[Any]) -> Any:
    try:
        array = pa.array(values, pa.large_string())
    except UnicodeEncodeError:
        # As in a build: half a surrogate pair has no UTF-8.
        mended = [value and SURROGATE.sub("\ufffd", value) for value in values]
        array = pa.array(mended, pa.large_string())
    return pd.arrays.ArrowStringArray(array)


def _as_text(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, bytes):
        return value.decode()
    return None if value is None else str(value)
