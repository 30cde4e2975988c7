"""A column of a segment: a JSON array with one field's value for each document."""

from collections.abc import Iterable, Sequence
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
    data, kinds = _encode(values), set(map(type, values))
    if kinds <= {type(None), bool, str} and len(kinds) == 1:
        return data, {_SCALARS[kinds.pop()]: 0}
    if not kinds <= {type(None), bool, int, str}:
        values = msgspec.json.decode(data)
    types = list(map(type, values))
    found = {_SCALARS[kind]: types.index(kind) for kind in set(types) if kind in _SCALARS}
    if "integer" in found and not _fit_64_bits([one for one in values if type(one) is int]):
        found["number"] = found.pop("integer")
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


def _fit_64_bits(numbers: list[int]) -> bool:
    return min(numbers) >= -(2**63) and max(numbers) < 2**63


def _list_type(lists: Iterable[list[Any]]) -> ColumnType:
    items = {type(item) for one in lists for item in one} - {type(None)}
    if not items:
        return "empty_lists"
    return "texts" if items == {str} else "numbers" if items <= {int, float} else "json"
