"""What the reader of every format gives: chunks of a shard, and the records and texts in those."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from corpusops.formats.arrays import Ints, bytes_as_text
from corpusops.formats.publication import Shard
from corpusops.formats.work import Checkpoint
from corpusops.recipe.source import TEXT_FIELD, Reading

NOT_UTF8 = "not UTF-8"
NO_TEXT = "no text field"
NOT_TEXT = "text is not a string"
ADVICE = {
    NOT_UTF8: "If a file is in another encoding, set `encoding`, such as cp1252.",
    NO_TEXT: "Check `text`. CSV with no header needs `header`, and a list under a key `records`.",
    NOT_TEXT: 'Reach into an object with a dot, and put a list in braces: `text: "{a.b}"`.',
}
"""For the reasons that a setting may cure."""
READERS = 1
"""Raised when records that were rejected read otherwise. See `is_outdated`."""
MISSING: Any = object()
NO_ENDS = np.empty(0, np.int64)

Record = dict[str, Any]
Wanted = Callable[[str], bool]


class Damaged(Exception):
    """What is wrong with a shard, for the reader that knows its name."""

    def __init__(self, what: str, remedy: str = "Fix the file, or leave it out.") -> None:
        super().__init__(f"{what}. {remedy}")


class Rejected(Exception):
    """A record that cannot be read. Its one argument is the reason."""


class Chunk(NamedTuple):
    """Bytes [offset, end) of a shard, or rows of a table: whole records, all of one segment."""

    segment: int
    offset: int
    end: int
    lines: int
    """How many line ends or rows it holds."""
    data: bytes = b""
    """Empty for a line past the size limit, which is a chunk of its own."""
    ends: Ints = NO_ENDS
    """Where in `data` each record ends, its separator included."""
    table: Any = None
    """A table's rows, as an Arrow batch."""


class Raw(NamedTuple):
    """A chunk's records, unparsed. `lines` count from 0 at the chunk's start."""

    items: Sequence[Any]
    offsets: Ints
    lines: Ints


class Texts(NamedTuple):
    """A chunk's records, parsed. Each has a text, which may be empty, or a reason for none.

    A chat has no text: its caller asks for its fields.
    """

    texts: list[str | None]
    ids: list[str | None]
    offsets: Ints
    lines: Ints
    reasons: dict[int, str]
    """Why a record was rejected, by its position in the lists."""
    columns: dict[str, list[Any]]
    """For each field that was asked for, a value a record. None where it is missing."""
    typed: dict[str, Any]
    """As `columns`, for the fields whose type matters. A table gives an Arrow array for each."""
    repaired: int = 0


class ShardReader(ABC):
    """Reads the text, the id and `fields` of each record. The last never decide what is kept."""

    segments: int | None = None
    """How many segments there are, where `segment` can reach each by seeking."""
    length = 0
    """Where the last segment ends, if there are `segments`."""
    layout = ""
    """Tells these `segments` from those that an earlier release made of the same file."""
    max_pieces = 1
    """Into how many pieces the shard can be cut."""

    def __init__(
        self,
        file: BinaryIO,
        shard: Shard,
        reading: Reading,
        size: int,
        fields: Sequence[str],
        typed: Sequence[str] = (),
    ) -> None:
        self.file = file
        self._shard, self._reading, self._segment_bytes, self._fields = shard, reading, size, fields
        self._typed = typed
        self._needed = tuple(
            dict.fromkeys(filter(None, (*content_fields(reading), reading.id, *fields, *typed)))
        )
        self._start()

    @abstractmethod
    def _start(self) -> None:
        """Read the head or the footer."""

    @abstractmethod
    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        """The whole shard, once and before any seek. It may give up after `budget` bytes."""

    def segment(self, number: int) -> Iterator[Chunk]:
        """One of `segments`, for a reader that has them."""
        raise NotImplementedError

    def piece(self, number: int, pieces: int, wanted: Wanted | None = None) -> Iterator[Chunk]:
        """One of so many about equal pieces, for `raw`: with all fields, or those `wanted`."""
        return self.chunks()

    @abstractmethod
    def raw(self, chunk: Chunk) -> Raw:
        """The records, for `parse`."""

    @abstractmethod
    def parse(self, item: Any) -> Record:
        """A whole record. Raises Rejected."""

    @abstractmethod
    def texts(self, chunk: Chunk) -> Texts: ...

    def names(self, chunk: Chunk) -> list[str]:
        """The fields of the first few records, nested ones by their dotted names."""
        records, _ = parse_each(self.parse, self.raw(chunk).items[:20], {})
        return list(dict.fromkeys(name for record in records for name in dotted_names(record)))

    def _texts_of(
        self,
        raw: Raw,
        values: Callable[[str, Any], list[Any]],
        reasons: dict[int, str],
        array: Callable[[str], Any] | None = None,
    ) -> Texts:
        """From `values(field, default)`, which has that field of every record, as `array` may."""
        reading = self._reading
        texts: list[Any] = [None] * len(raw.offsets)
        columns = {field: values(field, None) for field in self._fields}
        if not reading.chat:
            parts = []
            joins = reading.text_fields != [reading.text]
            for field in reading.text_fields:
                part = _through_lists(values, field)
                if field in columns:
                    columns[field] = [None if one is MISSING else one for one in part]
                if not set(map(type, part)) <= {str, type(None)}:
                    part, wrong = parse_each(partial(_as_text, joins), part, None)
                    reasons = dict(sorted((wrong | reasons).items()))
                parts.append(part)
            texts = _joined(reading.text, parts) if joins else parts[0]
            for position in reasons:
                texts[position] = None
        ids = values(reading.id, None) if reading.id else [None] * len(texts)
        if not set(map(type, ids)) <= {str, type(None)}:
            ids = [None if value is None else _as_id(value) for value in ids]
        typed = {field: array(field) if array else values(field, None) for field in self._typed}
        return Texts(texts, ids, raw.offsets, raw.lines, reasons, columns, typed)


def is_outdated(checkpoint: Checkpoint, shard: Shard, reading: Reading) -> bool:
    """Whether earlier readers rejected records of this segment that may now be read, or stop."""
    counts = checkpoint.segment.counts
    lists = TEXT_FIELD.search(reading.text) and {NO_TEXT, NOT_TEXT} & set(counts.reasons)
    dialect = shard.format in ("csv", "tsv") or 2 * counts.rejected > counts.records
    return bool(checkpoint.readers < READERS and counts.rejected and (lists or dialect))


def content_fields(reading: Reading) -> list[str]:
    """The fields that a document is made from."""
    return [reading.messages] if reading.messages else reading.pair_fields or reading.text_fields


def parse_each(
    parse: Callable[[Any], Any], items: Iterable[Any], default: Any
) -> tuple[list[Any], dict[int, str]]:
    """The results, with `default` for what was rejected, and the reasons by position."""
    results, reasons = [], {}
    for item in items:
        try:
            results.append(parse(item))
        except Rejected as rejected:
            reasons[len(results)] = str(rejected)
            results.append(default)
    return results, reasons


def joined_text(template: str, values: Sequence[Any]) -> str | None:
    """One record's fields in a template, as `text` joins them. Raises Rejected."""
    return _joined(template, [[_as_text(True, value)] for value in values])[0]


def _joined(template: str, parts: list[list[str | None]]) -> list[str | None]:
    """A record with nothing in any of the fields is empty, and not the template's own words."""
    fill = TEXT_FIELD.sub("%s", template.replace("%", "%%"))
    rows = zip(*([text or "" for text in part] for part in parts), strict=True)
    return [fill % row if any(row) else "" for row in rows]


def texts_in(value: Any) -> list[str]:
    """The texts of a field in braces: its own, or each of a list's. Raises Rejected."""
    texts = []
    for one in value if isinstance(value, list) else [value]:
        if isinstance(one, list):
            texts += texts_in(one)
        elif text := one if type(one) is str else _as_text(True, one):
            texts.append(text)
    return texts


def _through_lists(values: Callable[[str, Any], list[Any]], field: str) -> list[Any]:
    """Each record's value of a dotted name, which gives a list where it passes through one."""
    found = values(field, MISSING)
    outer, dot, key = field.rpartition(".")
    if not dot or not (MISSING in found or None in found):
        return found
    pairs = zip(found, _through_lists(values, outer), strict=True)
    return [_under(key, around) if isinstance(around, list) else one for one, around in pairs]


def _under(key: str, value: Any) -> Any:
    """A list lacks the key only if it has items, and they all do."""
    if not isinstance(value, list):
        return value.get(key, MISSING) if isinstance(value, dict) else MISSING
    found = [inner for one in value if (inner := _under(key, one)) is not MISSING]
    return found if found or not value else MISSING


def _as_text(in_braces: bool, value: Any) -> str | None:
    if in_braces and isinstance(value, list):
        return "\n".join(texts_in(value))
    if in_braces and type(value) in (int, float):
        # NaN is how pandas writes a missing value.
        return str(value) if value == value else None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise Rejected(NOT_UTF8) from None
    if not isinstance(value, str | None):
        raise Rejected(NO_TEXT if value is MISSING else NOT_TEXT)
    return value


def _as_id(value: object) -> str:
    """Ids are stored as text, whatever their type in the shard: raw bytes in hexadecimal."""
    return bytes_as_text(value) if isinstance(value, bytes) else str(value)


def dotted_names(record: Record, depth: int = 3) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value and depth:
            yield from (f"{key}.{inner}" for inner in dotted_names(value, depth - 1))
        else:
            yield key
