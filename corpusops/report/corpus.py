"""A version that is opened for its documents, the dropped ones too."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from corpusops.formats.arrays import Ints, document_rows
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.reader.index.tokens import Tokens
from corpusops.reader.table.documents import DocumentTable
from corpusops.report.decoding import CONTEXT, decode_stretch
from corpusops.report.marking import Mark, Piece, pieces
from corpusops.spans import cell_of, edges_of, groups
from corpusops.store.catalog import read_manifest, read_shards
from corpusops.store.store import Store
from corpusops.tables.arrays import rows_of
from corpusops.tables.types import sort_of
from corpusops.tokenizer.sections import added_tokens, sections

DUPLICATE_REASONS = frozenset({"duplicate", "near_duplicate"})
_KEPT_SECONDS = 300


class Document(NamedTuple):
    number: int
    row: dict[str, Any]
    """Its row of the table `documents`."""
    fields: dict[str, Any]
    """The columns that its source keeps."""
    text: str = ""
    start: int = 0
    stop: int = 0
    """`text` is that of its tokens [start, stop)."""
    marks: Sequence[Mark] = ()
    compared: bool = False
    """Whether the marks are what differs from its twin."""

    @property
    def pieces(self) -> list[Piece]:
        return pieces(self.text, self.marks, fold=self.compared)


class Corpus:
    """A document's number here is its row in the table `documents`."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        # A page's documents often share a segment, whose index may have a million rows.
        self._index = lru_cache(2)(self._load_index)

    @cached_property
    def table(self) -> DocumentTable:
        return DocumentTable(self.data)

    @cached_property
    def edges(self) -> Ints:
        """The number of each segment's first document, and then the count of all."""
        return edges_of([one.segment.counts.documents for one in self.data.segments])

    def rows(self, numbers: Sequence[int], names: Sequence[str] = ()) -> list[dict[str, Any]]:
        return rows_of(self.look_up(np.array(numbers, np.int64), names))

    @cached_property
    def numeric(self) -> list[str]:
        schema = self.table.schema(list(self.table.fields))
        return ["num_tokens", *(one.name for one in schema if sort_of(one.type) == "a number")]

    @cached_property
    def controls(self) -> list[int]:
        """The added tokens, among which are those that a chat template writes between turns."""
        tokenizer = self.data.manifest.tokenizer
        if not tokenizer.chat_template:
            return []
        added = added_tokens(sections(self.data.store.load(tokenizer.file)))
        return [one["id"] for one in added if one["content"].strip()]

    def documents(self, numbers: Sequence[int], tokens: int) -> list[Document]:
        pairs = zip(numbers, self.rows(numbers), strict=True)
        return self.data.store.each(lambda pair: self.document(*pair, tokens), pairs)

    def tokens(self, number: int, start: int, stop: int) -> Tokens:
        at = int(self.edges.searchsorted(number, "right")) - 1
        first = int(self._index(at)["num_tokens"][: number - self.edges[at]].sum())
        file, size = self.data.segments[at].segment.tokens, self.data.dtype.itemsize
        span = (first + start) * size, (first + stop) * size
        stored = b"".join(self.data.files.read([(file, *span)])) if file and stop > start else b""
        return np.frombuffer(stored, self.data.dtype)

    def document(self, number: int, row: dict[str, Any], tokens: int, start: int = 0) -> Document:
        """With at most so many of its tokens, from `start` on, and its leak and controls marked."""
        start, stop = min(start, row["num_tokens"]), min(start + tokens, row["num_tokens"])
        low = max(start - CONTEXT, 0)
        ids = self.tokens(number, low, min(stop + CONTEXT, row["num_tokens"]))
        tokenizer = self.data.manifest.tokenizer
        # Without its BOS and EOS, which a conversation may lack.
        begin = start + (start == 0 and ids[:1].tolist() == [tokenizer.bos]) - low
        end = stop - (stop == row["num_tokens"] and ids[-1:].tolist() == [tokenizer.eos]) - low
        text = "".join(decode_stretch(self.data.decode, ids, begin, end)[:2])
        kinds = np.full(len(ids), "", object)
        kinds[max((row["leak_start"] or 0) - low, 0) : max((row["leak_stop"] or 0) - low, 0)] = (
            "found"
        )
        kinds[np.isin(ids, self.controls)] = "control"
        changes = np.flatnonzero(kinds[begin:end][1:] != kinds[begin:end][:-1]) + begin + 1
        marks, at = [], 0
        for first, last in (
            pairwise([begin, *changes.tolist(), end]) if any(kinds[begin:end]) else ()
        ):
            own = "".join(decode_stretch(self.data.decode, ids, first, last)[:2])
            # Some decoders drop the space that a stretch starts with.
            at = max(text.find(own, at, at + len(own) + 1), at) + len(own)
            marks += [Mark(at - len(own), at, kinds[first])] if kinds[first] else []
        return self.without_text(number, row)._replace(
            text=text, start=start, stop=stop, marks=marks
        )

    def without_text(self, number: int, row: dict[str, Any]) -> Document:
        curation = self.data.manifest.curation
        own = curation.columns.get(row["source"], {}) if curation else {}
        fields = {field: row[name] for name, field in self.table.fields.items() if field in own}
        return Document(number, row, fields)

    def number_of(self, row: dict[str, Any]) -> int:
        numbers = self.on_line(row["source"], row["shard"], row["line"])
        if len(numbers) > 1:
            numbers = numbers[self._integers(numbers, "offset") == row["offset"]]
        return int(numbers[0])

    def on_line(self, source: str, shard: str, line: int) -> Ints:
        """The documents that start on a line. A JSON array or a `separator` can put many there."""
        numbers = [np.empty(0, np.int64)]
        for at in self._segments.get((source, shard), []):
            place = self.data.segments[at]
            if place.segment.documents and 0 <= line - place.first_line <= place.segment.lines:
                rows = np.flatnonzero(self._index(at)["line"] == line - place.first_line)
                numbers.append(self.edges[at] + rows)
        return np.concatenate(numbers)

    def shard_number(self, source: str, shard: str) -> int:
        """As a verdict's `match_shard` has it."""
        return self._shards[source, shard]

    def twin_of(self, number: int, row: dict[str, Any]) -> int | None:
        """The document that a duplicate was dropped in favour of.

        A verdict names only its line. None where that leaves several, and none has the same text.
        """
        if row["dropped"] not in DUPLICATE_REASONS:
            return None
        numbers = self.on_line(row["match_source"], row["match_shard"], row["match_line"])
        if len(numbers) > 1:
            numbers = numbers[self._integers(numbers, "duplicates") > 0]
        if len(numbers) > 1:
            numbers = numbers[self._hashes(numbers) == self._hashes(np.array([number]))]
        return int(numbers[0]) if len(numbers) else None

    def _integers(self, numbers: Ints, column: str) -> Ints:
        return np.asarray(self.look_up(numbers, [column]).column(0))

    def _hashes(self, numbers: Ints) -> Any:
        """Of the texts of some documents, whose numbers rise."""
        segments = groups(cell_of(self.edges, numbers))
        return np.concatenate(
            [self._index(at)["hash"][numbers[own] - self.edges[at]] for at, own in segments]
        )

    def look_up(self, numbers: Ints, names: Sequence[str]) -> Any:
        segments = cell_of(self.edges, numbers)
        return self.table.look_up(segments, numbers - self.edges[segments], names)

    def _load_index(self, at: int) -> Any:
        segment = self.data.segments[at].segment
        assert segment.documents
        return document_rows(self.data.store.load(segment.documents), segment.counts.documents)

    @cached_property
    def _shards(self) -> dict[tuple[str, str], int]:
        shards = read_shards(self.data.store, self.data.manifest)
        return {(one.source, one.name): at for at, one in enumerate(shards)}

    @cached_property
    def _segments(self) -> dict[tuple[str, str], list[int]]:
        by_shard = defaultdict(list)
        for at, place in enumerate(self.data.segments):
            by_shard[place.source, place.shard].append(at)
        return by_shard


def corpus_of(store: Store, manifest: Manifest) -> Corpus:
    return _opened(store, manifest.version, int(time.monotonic() / _KEPT_SECONDS))


@lru_cache(4)
def _opened(store: Store, version: str, period: int) -> Corpus:
    """Kept, as the tokenizer and the shard list take longer than a page. A new `period` opens
    it again, and so sees files that were repaired."""
    return Corpus(Dataset(store, read_manifest(store, version)))
