"""The records of signals: what is asked of a segment's documents, and the column that answers."""

from typing import Literal

from msgspec import Struct

from corpusops.formats.file import File

StoredType = bytes
"""An Arrow type, as a schema of one field in Arrow's IPC format."""
Sort = Literal["true or false", "a number", "text", "a time", "bytes", "a list or an object"]
"""Values of two sorts cannot share a column."""


class Signal(Struct, frozen=True, gc=False):
    """One fact that is wanted of each document. It holds all that the answer depends on."""

    kind: str
    version: int
    settings: str
    """As JSON."""
    fields: tuple[str, ...] = ()
    """The fields of the records that it reads."""
    sides: tuple[str, ...] = ()
    """The side files that it reads, as a planned shard names them."""


class Fact(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a signal gave for one segment."""

    file: File | None
    """An Arrow stream of one column, with a row for each document. Absent where all are null."""
    type: StoredType
    """What the values are read as. The file may hold them as the text that the shard had."""
    sorts: dict[Sort, int] = {}
    """For each sort among the stored values, the first document that has it."""
    stored: StoredType = b""
    """Of a score: the type that the file holds."""
    nulls: int = 0
    """Of a score: the documents that have none."""


class Expression(Struct, frozen=True):
    """SQL over one document, parsed and found sound."""

    sql: str
    built_in: list[str]
    """The columns of the document index that it names."""
    unqualified: list[str]
    """Those of them that could also mean a field of the records."""
    fields: dict[str, str]
    """The fields that it names, by the name of their column."""
    ordered: list[str]
    """The columns that it compares by `<`, `>` or `between` as they are."""
    parts: "dict[str, Expression]" = {}
    """What it asks of the text, by the name of the column that stands for the answer."""
    percentiles: "dict[str, list[Expression]]" = {}
    """The arguments of each, by the name of its column. What they name is listed above too."""
