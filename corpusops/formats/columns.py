"""A column of a segment: a JSON array with one field's value for each document."""

import datetime
import sys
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
_NUMBERS: list[ColumnType] = ["integer", "long_integer", "number"]
"""Each holds the values of those before it."""


def encode_values(values: Sequence[Any]) -> tuple[bytes, dict[ColumnType, int]]:
    """The values as JSON, and for each type among them the place of its first.

    What JSON lacks becomes what it has: NaN is null, and dates and bytes are text.
    """
    types = list(map(type, values))
    if not set(types) <= {type(None), bool, int, float, str}:
        values = list(map(_plain, values))
    data = _encode(values)
    if not set(types) <= {type(None), bool, int, str}:
        try:
            values = msgspec.json.decode(data)
        except msgspec.ValidationError:
            values = msgspec.json.decode(data := _encode(_decodable(values)))
        types = list(map(type, values))
    found = {_SCALARS[kind]: types.index(kind) for kind in set(types) if kind in _SCALARS}
    if int in types and _any_too_long(integers := [one for one in values if type(one) is int]):
        if (largest := max(map(abs, integers))) > sys.float_info.max:
            return encode_values([None if _is_infinite(one) else one for one in values])
        place, kind = found.pop("integer"), _NUMBERS[1 + (largest >= 10**20)]
        found[kind] = min(place, found.get(kind, place))
    if dict in types:
        found["json"] = types.index(dict)
    if list in types:
        found[_list_type(one for one in values if type(one) is list)] = types.index(list)
    return data, found


def bytes_as_text(value: bytes) -> str:
    """Printable ASCII stays as it is, and anything else is given in hexadecimal."""
    return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()


def common_type(types: Iterable[ColumnType]) -> ColumnType | None:
    """The one type that holds values of all these, if there is one."""
    found = set(types) - {"null"}
    if len(found) <= 1:
        return found.pop() if found else "null"
    if found <= set(_NUMBERS):
        return max(found, key=_NUMBERS.index)
    if len(lists := found - {"empty_lists"}) == 1 and lists <= {"texts", "numbers"}:
        return lists.pop()
    return "json" if found <= {"empty_lists", "texts", "numbers", "json"} else None


def _any_too_long(integers: list[int]) -> bool:
    return min(integers, default=0) < -(2**63) or max(integers, default=0) >= 2**63


def _is_infinite(value: Any) -> bool:
    """As a double. It is then null, as 1e999 is."""
    return type(value) in (int, Decimal) and abs(value) > sys.float_info.max


def _decodable(value: Any) -> Any:
    """With null for each integer that takes over 4,300 characters, which msgspec refuses."""
    if isinstance(value, dict):
        return dict(zip(value, map(_decodable, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return list(map(_decodable, value))
    return None if type(value) in (int, Decimal) and len(_encode(value)) > 4300 else value


def _plain(value: Any) -> Any:
    if type(value) is bytes:
        return bytes_as_text(value)
    return None if type(value) is Decimal and _is_infinite(value) else value


def _unknown(value: Any) -> Any:
    """A time in nanoseconds comes as pandas' own type, and must be spelled like the others."""
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), value.timetz())
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_unknown, decimal_format="number").encode


def _list_type(lists: Iterable[list[Any]]) -> ColumnType:
    items = list(chain.from_iterable(lists))
    kinds = set(map(type, items)) - {type(None)}
    if not kinds or kinds == {str}:
        return "texts" if kinds else "empty_lists"
    fits = kinds <= {int, float} and not _any_too_long([one for one in items if type(one) is int])
    return "numbers" if fits else "json"
