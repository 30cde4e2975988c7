"""Reading a shard of JSON: a record a line, or one array of records, which may lie under a key."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from itertools import repeat
from typing import Any, TypedDict

import jiter
import msgspec

from corpusops.inputs.readers.byte_shard import ByteShard, decoded, is_utf8
from corpusops.inputs.readers.compression import without_compression
from corpusops.inputs.readers.framing import BOM, CHUNK_BYTES, Framing, ask_records
from corpusops.inputs.readers.interface import (
    MISSING,
    Chunk,
    Damaged,
    Record,
    Rejected,
    Texts,
    content_fields,
    parse_each,
)
from corpusops.inputs.readers.nesting import MAX_DEPTH, lists_in, too_deep

BROKEN = "not valid JSON"
NOT_OBJECT = "not a JSON object"
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
SURROGATE = re.compile("[\ud800-\udfff]")

_SAMPLED = 8


class JsonShard(ByteShard):
    def _framing(self) -> Framing:
        if self._reading.records:
            self._mark = self._reading.records.encode()
            return "array"
        # In a file named as lines, a first line such as [1] is one bad record.
        name = without_compression(self._shard.entry.location).lower()
        lines = name.endswith((".jsonl", ".ndjson", ".jl"))
        head = self._ahead.removeprefix(BOM).lstrip()
        if re.match(rb"\{ *\r?\n" if lines else rb"\{(.*[,\[{])? *\r?\n", head):
            if self._reading.chat and content_fields(self._reading)[0] in lists_in(head):
                return "file"
            raise Damaged("has a JSON object that spans lines", ask_records(head))
        return "array" if head.startswith((b"[\n", b"[\r\n") if lines else b"[") else "line"

    def parse(self, item: bytes) -> Record:
        return parse_object(item, lambda record: record | _mended_texts(record))

    def texts(self, chunk: Chunk) -> Texts:
        raw, repaired, fields = self.raw(chunk), [], content_fields(self._reading)

        def mend(record: Record) -> Record:
            mended: Record = _mended(record)
            before, after = ([_lookup(one, None, it) for one in fields] for it in (record, mended))
            repaired.append(before != after)
            return mended

        records, reasons = _records(raw.items, chunk.data, self._needed, mend)
        if self.framing == "file" and BROKEN in reasons.values():
            # It may hold many conversations, which one reject would not account for.
            raise Damaged("is not one whole JSON object", "Write a record on each line.")
        parsed = self._texts_of(raw, partial(_values, records), reasons)
        return parsed._replace(repaired=sum(repaired))


def parse_object(item: bytes, mend: Callable[[Record], Record] = dict) -> Record:
    """A record as Python's `json` reads it, so with NaN, lone surrogates and raw control codes.

    One that may have such surrogates is passed through `mend`.
    """
    if too_deep(item):
        raise Rejected(TOO_DEEP)
    try:
        record, strict = msgspec.json.decode(item), True
    except ValueError:
        try:
            record, strict = json.loads(decoded(item), strict=False, parse_int=_integer), False
        except ValueError:
            raise Rejected(BROKEN) from None
    if not isinstance(record, dict):
        raise Rejected(NOT_OBJECT)
    return record if strict else mend(record)


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < 4000 else Decimal(digits)


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(map(_mended, value), map(_mended, value.values()), strict=True))
    if isinstance(value, list):
        return list(map(_mended, value))
    return SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def _mended_texts(record: Record) -> Record:
    return {key: _mended(value) for key, value in record.items() if isinstance(value, str)}


def _records(
    items: Sequence[bytes], data: bytes, fields: tuple[str, ...], mend: Callable[[Record], Record]
) -> tuple[list[Record], dict[int, str]]:
    """The records in `data`, with at least `fields`, whose first is likely the longest.

    Decoding only those neither checks the bytes of other fields nor has a fixed limit on depth. So
    a record that may be wrong in those ways, like one that is refused, is read again whole.
    """
    if (whole := _whole_records(items, len(data))) is not None:
        return whole, {}
    decode, all_utf8 = _decoder(fields), is_utf8(data)

    def parse(item: bytes) -> Any:
        try:
            record = decode(item)
        except (ValueError, RecursionError):
            return parse_object(item, mend)
        text = record.get(fields[0])
        deep = len(item) - len(text if type(text) is str else "") > 2 * MAX_DEPTH and too_deep(item)
        return parse_object(item, mend) if deep or not (all_utf8 or is_utf8(item)) else record

    return parse_each(parse, items, {})


def _whole_records(items: Sequence[bytes], size: int) -> list[Record] | None:
    """All of them, if they are sound and the first few have little that is nested.

    jiter reads escaped text faster than msgspec. It refuses bad bytes, lone surrogates, and
    nesting well short of our limit.
    """
    # Nested values may take twenty times their bytes in memory.
    if size > 2 * CHUNK_BYTES:
        return None
    with suppress(ValueError):
        first = list(map(jiter.from_json, items[:_SAMPLED]))
        if not set(map(type, first)) <= {dict}:
            return None
        nested = [value for one in first for value in one.values() if type(value) in (dict, list)]
        if len(repr(nested)) <= 8 * len(first) + sum(map(len, items[:_SAMPLED])) // 8:
            records = [*first, *map(jiter.from_json, items[_SAMPLED:])]
            return records if set(map(type, records)) <= {dict} else None
    return None


def _values(records: list[Record], field: str, default: Any) -> list[Any]:
    if "." in field:
        return list(map(partial(_lookup, field, default), records))
    return list(map(dict.get, records, repeat(field), repeat(default)))


def _lookup(field: str, default: Any, record: Record) -> Any:
    """Reach into objects by a dotted name, or else take a key that has the dots in it."""
    value: Any = record
    for key in field.split("."):
        value = value.get(key, MISSING) if isinstance(value, dict) else MISSING
    return record.get(field, default) if value is MISSING else value


@cache
def _decoder(fields: tuple[str, ...]) -> Callable[[bytes], Any]:
    def shape(paths: list[list[str]]) -> Any:
        inner = {path[0]: [one[1:] for one in paths if one[0] == path[0]] for path in paths}
        types = {key: Any if [] in rest else shape(rest) | None for key, rest in inner.items()}
        return TypedDict("Fields", types, total=False)  # type: ignore[operator]

    paths = [path for field in fields for path in (field.split("."), [field])]
    return msgspec.json.Decoder(shape(paths)).decode
