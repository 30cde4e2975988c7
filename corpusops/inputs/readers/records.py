"""The records in a chunk, and the texts and ids in those."""

import io
import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.compression import Damaged
from corpusops.inputs.readers.framing import BOM, MAX_RECORD_BYTES, Chunk, Framing, line_ends
from corpusops.inputs.readers.nesting import MAX_DEPTH, too_deep

BROKEN = "not valid JSON"
NOT_OBJECT = "not a JSON object"
NOT_UTF8 = "not UTF-8"
NO_TEXT = "no text field"
NOT_TEXT = "text is not a string"
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
TOO_LONG = f"longer than {MAX_RECORD_BYTES >> 20} MiB"

_SURROGATE = re.compile("[\ud800-\udfff]")
_BLANK = " \t\n\r\v\f"
_MISSING = object()
_decode_flat = msgspec.json.Decoder(dict[str, str | int | float | bool | None]).decode


class Rejected(Exception):
    """A record that cannot be read. Its one argument is one of the reasons above."""


class Raw(NamedTuple):
    """A chunk's records, unparsed. `lines` count from 0 at the chunk's start."""

    items: Sequence[bytes]
    offsets: Ints
    lines: Ints


class Texts(NamedTuple):
    """A chunk's records, parsed. Each has a text, which may be empty, or a reason for none."""

    texts: list[str | None]
    ids: list[str | None]
    offsets: Ints
    lines: Ints
    reasons: dict[int, str]
    """Why a record was rejected, by its position in the lists."""
    repaired: int = 0


def raw_records(chunk: Chunk, framing: Framing, keep_blank: bool = False) -> Raw:
    """Blank stretches are no records, but for the lines of a text, which ask to `keep_blank`."""
    if not chunk.data:
        raise Damaged(f"has a line {TOO_LONG} at byte {chunk.offset:,}")
    starts = np.append(0, chunk.ends)[:-1]
    if framing == "line":
        items = io.BytesIO(chunk.data).readlines()
        if not keep_blank and _all_objects(chunk.data, starts):
            return Raw(items, starts + chunk.offset, np.arange(len(starts)))
    else:
        items = [chunk.data[span] for span in map(slice, starts.tolist(), chunk.ends.tolist())]
    # On any record, since files that start with one get joined.
    items = [item.removeprefix(BOM) for item in items]
    if framing == "array":
        starts = chunk.ends - [len(item.lstrip()) for item in items]
        items = [item.strip()[:-1] for item in items]
    if not keep_blank:
        kept = [place for place, item in enumerate(items) if item and not item.isspace()]
        items, starts = [items[place] for place in kept], starts[kept]
    ends = chunk.ends if framing == "line" else line_ends(chunk.data)
    return Raw(items, starts + chunk.offset, np.searchsorted(ends, starts, "right"))


def _all_objects(data: bytes, starts: Ints) -> bool:
    return bool((np.frombuffer(data, np.uint8)[starts] == ord("{")).all())


def parse_object(item: bytes, mend: bool = False) -> dict[str, Any]:
    """A record as Python's `json` reads it, so with NaN, lone surrogates and raw control codes.

    To `mend` is to put U+FFFD for the lone surrogates in the record's own string fields.
    """
    if too_deep(item):
        raise Rejected(TOO_DEEP)
    try:
        record, mend = msgspec.json.decode(item), False
    except ValueError:
        try:
            record = json.loads(_as_text(item), strict=False, parse_int=_integer)
        except ValueError:
            raise Rejected(BROKEN) from None
    if not isinstance(record, dict):
        raise Rejected(NOT_OBJECT)
    if mend:
        texts = {key: value for key, value in record.items() if isinstance(value, str)}
        record |= {key: _SURROGATE.sub("\ufffd", text) for key, text in texts.items()}
    return record


def _as_text(item: bytes) -> str:
    try:
        return str(item, "utf-8")
    except UnicodeDecodeError:
        raise Rejected(NOT_UTF8) from None


def plain_text(item: bytes, framing: Framing) -> str:
    """CRLF reads as LF. Lines and paragraphs lose their line end, and a file keeps its own."""
    text = _as_text(item)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if framing == "file":
        return text
    text = text.removesuffix("\n")
    if framing == "paragraph":
        body, _, last_line = text.rpartition("\n")
        text = text if last_line.removeprefix("\ufeff").strip(_BLANK) else body
    return text if text.strip(_BLANK) else ""


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < 4000 else Decimal(digits)


def json_texts(raw: Raw, data: bytes, text_field: str, id_field: str | None) -> Texts:
    """Decode only the two fields of the records in `data`.

    That neither checks the bytes of other fields nor has a fixed limit on depth, so a record
    that may be wrong in those ways, like one that is refused, is read again whole.
    """
    if flat := _flat_texts(raw, text_field, id_field):
        return flat
    decode, text_of, id_of = _field_reader(text_field, id_field)
    texts: list[str | None] = []
    ids: list[Any] = []
    reasons, repaired = {}, 0
    is_utf8 = _is_utf8(data)
    for item in raw.items:
        try:
            record = decode(item)
            text, own_id = text_of(record), id_of(record)
            deep = len(item) - len(text or "") > 2 * MAX_DEPTH and too_deep(item)
            doubtful = deep or not (is_utf8 or _is_utf8(item))
        except (ValueError, RecursionError, AttributeError):
            doubtful = True
        if doubtful:
            try:
                text, own_id, mended = _lenient(item, text_field, id_field)
                repaired += mended
            except Rejected as rejected:
                reasons[len(texts)] = str(rejected)
                text = own_id = None
        texts.append(text)
        ids.append(own_id)
    return Texts(texts, as_ids(ids), raw.offsets, raw.lines, reasons, repaired)


def _flat_texts(raw: Raw, text_field: str, id_field: str | None) -> Texts | None:
    """The usual chunk, in which every record has a text and none nests.

    Decoding those whole is cheaper than checking their bytes and their depth apart.
    """
    try:
        records = list(map(_decode_flat, raw.items))
        texts: list[Any] = list(map(itemgetter(text_field), records))
    except (ValueError, KeyError):
        return None
    if not set(map(type, texts)) <= {str, type(None)}:
        return None
    ids = [record.get(id_field) for record in records] if id_field else [None] * len(texts)
    return Texts(texts, as_ids(ids), raw.offsets, raw.lines, {})


def plain_texts(raw: Raw, framing: Framing) -> Texts:
    texts: list[str | None] = []
    reasons = {}
    for item in raw.items:
        try:
            texts.append(plain_text(item, framing))
        except Rejected as rejected:
            reasons[len(texts)] = str(rejected)
            texts.append(None)
    return Texts(texts, [None] * len(texts), raw.offsets, raw.lines, reasons)


def as_ids(values: list[Any]) -> list[str | None]:
    """Ids are stored as text, whatever their type in the shard: raw bytes in hexadecimal."""
    if set(map(type, values)) <= {str, type(None)}:
        return values
    return [None if value is None else _as_id(value) for value in values]


def _as_id(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()


def _is_utf8(data: bytes) -> bool:
    # Only bytes beyond ASCII, and the one after each, can be wrong. Most text has few.
    codes = np.frombuffer(data, np.uint8)
    wide = codes >= 0x80
    wide[1:] |= wide[:-1].copy()
    try:
        codes[wide].tobytes().decode()
    except UnicodeDecodeError:
        return False
    return True


def _lenient(item: bytes, text_field: str, id_field: str | None) -> tuple[str | None, Any, bool]:
    record = parse_object(item)
    text = _lookup(record, text_field)
    if text is _MISSING:
        raise Rejected(NO_TEXT)
    if not isinstance(text, str | None):
        raise Rejected(NOT_TEXT)
    own_id = _lookup(record, id_field) if id_field else None
    if isinstance(own_id, str):
        own_id = _SURROGATE.sub("\ufffd", own_id)
    text, mended = _SURROGATE.subn("\ufffd", text or "")
    return text, None if own_id is _MISSING else own_id, bool(mended)


def _lookup(record: dict[str, Any], field: str) -> Any:
    """Reach into objects by a dotted name, or else take a key that has the dots in it."""
    value: Any = record
    for key in field.split("."):
        value = value.get(key, _MISSING) if isinstance(value, dict) else _MISSING
    return record.get(field, _MISSING) if value is _MISSING else value


@cache
def _field_reader(
    text_field: str, id_field: str | None
) -> tuple[Callable[[Any], Any], Callable[[Any], Any], Callable[[Any], Any]]:
    leaves: dict[tuple[str, ...], tuple[Any, ...]] = {}
    if id_field:
        leaves[tuple(id_field.split("."))] = (Any, None)
    leaves[tuple(text_field.split("."))] = (str | None,)

    def attribute(key: str) -> str:
        return "f" + key.encode().hex()

    def struct(under: tuple[str, ...]) -> type:
        depth = len(under)
        keys = {path[depth] for path in leaves if path[:depth] == under}
        fields: list[Any] = [
            (attribute(key), *(leaves.get((*under, key)) or (struct((*under, key)), None)))
            for key in sorted(keys)
        ]
        names = {attribute(key): key for key in keys}
        return msgspec.defstruct("Record", fields, rename=names, kw_only=True, gc=False)

    def getter(field: str | None) -> Callable[[Any], Any]:
        return attrgetter(".".join(map(attribute, field.split(".")))) if field else lambda _: None

    return msgspec.json.Decoder(struct(())).decode, getter(text_field), getter(id_field)
