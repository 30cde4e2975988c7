"""The file of one column of one segment: an Arrow stream, or in older versions a JSON array."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusops.formats.facts import Fact, Sort
from corpusops.formats.file import File
from corpusops.formats.paths import DataKind
from corpusops.store.store import Draft, Store
from corpusops.tables.arrays import Column, as_type, from_values
from corpusops.tables.members import member, member_type
from corpusops.tables.types import (
    JSON,
    LONG_INTEGER,
    TEXT,
    arrow_type,
    common_type,
    is_json,
    readable_type,
    sort_of,
    stored_type,
)

_SCORE = "score"
"""The name of the column in a score's file, whose members can be asked for."""
_SORTS_IN_JSON: dict[Sort, str] = {
    "true or false": "^[tf]",
    "a number": r"^[-\d]",
    "text": '^"',
    "a list or an object": r"^[\[{]",
}
JSON_COLUMN_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "long_integer": LONG_INTEGER,
    "number": pa.float64(),
    "text": TEXT,
    "empty_lists": pa.large_list(pa.null()),
    "texts": pa.large_list(TEXT),
    "numbers": pa.large_list(pa.float64()),
    "json": TEXT,
}
"""By the names that a manifest gives them."""


@dataclass(frozen=True)
class Typing:
    """What the pieces of a column amount to. Adding two gives that of both."""

    common: pa.DataType = field(default_factory=pa.null)
    sorts: frozenset[Sort] = frozenset()
    """Of the values as they are stored."""

    @staticmethod
    def of(column: Column) -> "Typing":
        return Typing(column.type, frozenset(_sorts(column.values)))

    @staticmethod
    def of_fact(fact: Fact) -> "Typing":
        return Typing(arrow_type(fact.type), frozenset(fact.sorts))

    def __add__(self, other: "Typing") -> "Typing":
        kinds = (one.common for one in (self, other) if one.sorts)
        return Typing(common_type(kinds), self.sorts | other.sorts)

    @property
    def is_written(self) -> bool:
        """Whether all values are stored as text, whatever they spell."""
        return self.sorts == {"text"}

    @property
    def type(self) -> pa.DataType:
        """Texts that spell no one type are just texts."""
        return TEXT if self.is_written and self.common == JSON else readable_type(self.common)

    @property
    def is_mixed(self) -> bool:
        """Whether it has values that no column can hold together."""
        return len(self.sorts) > 1 and self.common in (JSON, TEXT)


class ColumnWriter:
    """Takes a column piece by piece. Closing `drafts` discards it, unless it was committed.

    The pieces of a `fixed` column have one type, and are written as they come. Any others are
    joined at the end, so that the file is the same however the shard was read.
    """

    def __init__(
        self, store: Store, drafts: ExitStack, kind: DataKind, fixed: bool, score: bool = False
    ) -> None:
        self._store, self._drafts, self._score = store, drafts, score
        self._kind: DataKind = kind
        self._draft: Draft | None = None
        self._fixed = fixed
        self._held: list[pa.Array] = []
        self._type = pa.null()
        self._sorts: dict[Sort, int] = {}
        self._rows = 0

    def add(self, column: Column) -> None:
        sorts = _sorts(column.values)
        self._sorts = {sort: self._rows + row for sort, row in sorts.items()} | self._sorts
        self._type = common_type([self._type, column.type]) if sorts else self._type
        self._rows += len(column.values)
        self._held.append(column.values if sorts or self._fixed else pa.nulls(len(column.values)))
        while self._fixed and self._sorts and self._held:
            self._write(self._held.pop(0))

    def commit(self) -> Fact:
        kind = common_type(one.type for one in self._held)
        if self._held and self._sorts:
            joined = pa.concat_arrays([as_type(one, kind) for one in self._held])
            # Taking leaves nothing of the reader's buffers beneath the nulls.
            self._write(joined.take(np.arange(len(joined))))
        file = self._draft.commit() if self._draft else None
        more = (stored_type(kind), sum(one.null_count for one in self._held)) if self._score else ()
        return Fact(file, stored_type(self._type), self._sorts, *more)

    def _write(self, values: pa.Array) -> None:
        batch = pa.record_batch({_SCORE if self._score else "value": values})
        if not self._draft:
            self._draft = self._drafts.enter_context(self._store.draft(self._kind))
            self._draft.write(batch.schema.serialize())
        self._draft.write(batch.serialize())


def _sorts(values: pa.Array) -> dict[Sort, int]:
    if values.null_count == len(values):
        return {}
    if not is_json(values.type):
        return {sort_of(values.type): int(np.argmax(values.is_valid()))}
    firsts = {
        sort: int(pc.index(pc.match_substring_regex(values.storage, pattern), True).as_py())
        for sort, pattern in _SORTS_IN_JSON.items()
    }
    return {sort: row for sort, row in firsts.items() if row >= 0}


def member_fact(store: Store, score: Fact, name: str, exact: bool = False) -> Fact:
    """That of a member of a score. Only if it is `exact` do its sorts tell their first rows."""
    kind, stored = (member_type(arrow_type(one), name) for one in (score.type, score.stored))
    if not score.file or stored == pa.null():
        return Fact(None, stored_type(pa.null()))
    exact = exact or is_json(stored)
    sorts = _sorts(_stored(store.load(score.file), name)) if exact else {sort_of(stored): 0}
    return Fact(score.file, stored_type(kind), sorts, score.stored)


def _stored(data: bytes, name: str) -> pa.Array:
    table = pa.ipc.open_stream(data).read_all()
    values = table.column(0).combine_chunks()
    return member(values, name) if table.column_names == [_SCORE] else values


def load_column(
    load: Callable[[File], bytes], file: File | None, rows: int, kind: pa.DataType, name: str = ""
) -> pa.Array:
    """`name` picks a member from a score's file."""
    if file is None:
        return pa.nulls(rows, kind)
    if not file.path.endswith(".json"):
        return as_type(_stored(load(file), name), kind)
    values = msgspec.json.decode(load(file))
    if kind == TEXT:
        spell = msgspec.json.encode
        return pa.array([v if v is None or type(v) is str else spell(v) for v in values], TEXT)
    return as_type(from_values(values).values, kind)


def load_pieces(store: Store, file: File) -> Iterator[pa.Array]:
    """A fixed column as it was written. Its digest is checked after the last piece."""
    try:
        stream = pa.ipc.open_stream(io.BufferedReader(_Pieces(store.load_pieces(file, 2**21))))
        yield from (batch.column(0) for batch in stream)
    except (pa.ArrowException, OSError) as error:
        raise store.damage(file) from error


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
