"""Arrow conversions that refuse to change a value, where pyarrow's own would do so in silence."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

FAULTS = (pa.ArrowException, ValueError, TypeError, OverflowError, RecursionError)
"""What a conversion of values that do not fit may raise."""


def from_values(values: Sequence[Any]) -> pa.Array:
    """An array of the type that the values have. Objects gain nulls for the keys they lack."""
    _require_one_kind(values)
    return pa.array(values)


def _require_one_kind(values: Sequence[Any]) -> None:
    """pyarrow would make True 1.0 after a float, and cut a time to a date after a date."""
    kinds = {_kind(one) for one in set(map(type, values)) - {type(None)}}
    if len(kinds) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(kinds))}")
    present = (value for value in values if value is not None)
    if kinds == {"list"}:
        _require_one_kind(list(itertools.chain.from_iterable(present)))
    elif kinds == {"dict"}:
        fields = defaultdict(list)
        for key, inner in itertools.chain.from_iterable(value.items() for value in present):
            fields[key].append(inner)
        for column in fields.values():
            _require_one_kind(column)


def _kind(of: type) -> str:
    if issubclass(of, int | float | np.number) and of is not bool:
        return "number"
    return "list" if issubclass(of, list | tuple | np.ndarray) else of.__name__


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The narrowest schema that has room for every field of these, at any depth."""
    return pa.unify_schemas(schemas, promote_options="permissive")


def widened(array: pa.Array, to: pa.DataType) -> pa.Array:
    """`array` as a type that has all its fields. A plain cast drops those that it lacks."""
    if common_schema([pa.schema({"": to}), pa.schema({"": array.type})]).types != [to]:
        raise TypeError(f"{array.type} does not fit in {to}")
    return array.cast(to)
