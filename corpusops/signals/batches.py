"""What a signal is given: some consecutive documents of a segment, by records or by tokens."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusops.errors import DatasetError
from corpusops.formats.arrays import Array, Ints
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.folders import folder_values
from corpusops.inputs.readers.interface import Rejected, Texts, content_fields
from corpusops.recipe.source import Reading
from corpusops.store.store import Store
from corpusops.tables.arrays import Column, as_type, from_table, from_values, to_values
from corpusops.tables.members import member, member_type
from corpusops.tables.types import TEXT
from corpusops.tables.written import written_type
from corpusops.tokenizer.chat.records import conversation_of, without_nulls

if TYPE_CHECKING:
    from corpusops.words.kernel import Words


@dataclass
class Records:
    shard: Shard
    reading: Reading
    parsed: Texts
    kept: NDArray[np.bool_]
    """Which of the parsed records are documents."""
    num_tokens: Array
    lines: Ints
    """For messages. In ingest they count from the segment's start, and no message is shown."""
    sides: dict[str, Shard] = field(default_factory=dict)
    first: int = 0
    """How many of the shard's `total` records come before the parsed ones. Not known in ingest."""
    total: int = 0
    answers: Callable[[str], dict[str, Any]] = lambda _: {}
    """What a function has said, by the hash of the text. It adds what it is asked now."""
    scores: dict[str, Column] = field(default_factory=dict)
    """Those that a score's own `where` names."""

    def place(self, row: int) -> str:
        return f"{self.shard.source}/{self.shard.name}, line {self.lines[row]}"

    def texts(self) -> list[str]:
        """Each document's as it is tokenized, or for a conversation what its turns say."""
        if not self.reading.chat:
            return [text or "" for text in self._of_documents(self.parsed.texts)]
        columns = self.parsed.columns
        rows = zip(*map(self._of_documents, columns.values()), strict=True)
        return [_spoken(self.reading, dict(zip(columns, row, strict=True))) for row in rows]

    def built_in(self, name: str) -> pa.Array:
        """`id` or `num_tokens`."""
        if name == "id":
            return pa.array(self._of_documents(self.parsed.ids), TEXT)
        return pa.array(self.num_tokens, pa.int64())

    def column(self, field: str, is_text: bool = False) -> Column:
        """A field, with its folder's value where a record lacks it.

        The text of a document is never taken for a number or a time, but one of its pieces is.
        """
        if score := self.scores.get(field.partition(".")[0]):
            return Column(member(score.values, field), member_type(score.type, field))
        is_piece = field != "text" and len(content_fields(self.reading)) > 1
        found = self._own(self.parsed.typed[field], is_text and not is_piece)
        default = folder_values(self.shard.entry.location).get(field)
        if not default or not found.values.null_count:
            return found
        if found.values.type == TEXT or found.values.null_count == len(found.values):
            texts = pc.fill_null(as_type(found.values, TEXT), default)
            return Column(texts, written_type(texts))
        try:
            filler = as_type(pa.array([default], TEXT), found.values.type)[0]
        except pa.ArrowException:
            return from_values([default if one is None else one for one in to_values(found.values)])
        return found._replace(values=pc.fill_null(found.values, filler))

    def _own(self, values: list[Any] | pa.Array, is_text: bool) -> Column:
        if isinstance(values, list) and self.shard.format in ("csv", "tsv"):
            cells = pa.array(self._of_documents(values), TEXT)
            return Column(cells, TEXT if is_text else written_type(cells))
        if isinstance(values, list):
            return from_values(self._of_documents(values), times=not is_text)
        return from_table(values, self.kept)

    def _of_documents(self, values: list[Any]) -> list[Any]:
        return list(compress(values, self.kept.tolist()))


def _spoken(reading: Reading, record: dict[str, Any]) -> str:
    try:
        messages = conversation_of(reading, without_nulls(record))[0]
    except Rejected:
        # Only a sample that `plan` takes holds such a record.
        return ""
    return "\n\n".join(filter(None, (one.get("content") for one in messages)))


@dataclass
class StoredTokens:
    """The kth document is tokens[edges[k] : edges[k + 1]]."""

    store: Store
    tokenizer: File
    file: File | None
    index: NDArray[np.void]
    """Their rows of the document index."""
    tokens: Array
    edges: Ints
    mask: Array | None

    @cached_property
    def words(self) -> "Words":
        """Made once, for all the signals that need them."""
        from corpusops.words.stored import lexicon_of

        lexicon = lexicon_of(self.store, self.tokenizer)
        try:
            return lexicon.words(self.tokens, self.edges)
        except DatasetError as error:
            # An id beyond the vocabulary shows damage before the file's digest can.
            assert self.file
            raise self.store.damage(self.file) from error
