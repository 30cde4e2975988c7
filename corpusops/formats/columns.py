"""A column of a segment: a JSON array with one field's value for each document."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec

from corpusops.formats.curation import ColumnType

_SCALARS: dict[type, ColumnType] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
}
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def encode_values(values: Sequence[Any]) -> tuple[bytes, dict[ColumnType, int]]:
    """The values as JSON, and for each type among them the place of its first.

    What JSON lacks becomes what it has: NaN is null, and dates and bytes are text.
    """
    data, types = _encode(values), list(map(type, values))
    if not set(types) <= {type(None), bool, int, str}:
        values = msgspec.json.decode(data)
        types = list(map(type, values))
    if int in types and _any_too_long([one for one in values if type(one) is int]):
        return encode_values([_as_double(one) for one in values])
    found = {_SCALARS[kind]: types.index(kind) for kind in set(types) if kind in _SCALARS}
    if dict in types:
        found["json"] = types.index(dict)
    if list in types:
        found[_list_type(one for one in values if type(one) is list)] = types.index(list)
    return data, found


def common_type(types: Iterable[ColumnType]) -> ColumnType | None:
    """The one type that holds values of all these, if there is one."""
    found = set(types) - {"null"}
    if len(found) <= 1:
        return found.pop() if found else "null"
    if found == {"integer", "number"}:
        return "number"
    if len(lists := found - {"empty_lists"}) == 1 and lists <= {"texts", "numbers"}:
        return lists.pop()
    return "json" if found <= {"empty_lists", "texts", "numbers", "json"} else None


def _any_too_long(integers: list[int]) -> bool:
    return min(integers, default=0) < -(2**63) or max(integers, default=0) >= 2**63


def _as_double(value: Any) -> Any:
    return float(Decimal(value)) if type(value) is int and _any_too_long([value]) else value


def _list_type(lists: Iterable[list[Any]]) -> ColumnType:
    items = list(chain.from_iterable(lists))
    kinds = set(map(type, items)) - {type(None)}
    if not kinds or kinds == {str}:
        return "texts" if kinds else "empty_lists"
    fits = kinds <= {int, float} and not _any_too_long([one for one in items if type(one) is int])
    return "numbers" if fits else "json"
