"""From some hashes to every stored copy of their documents, in all versions.

A copy has an equal text, comes from the same record, or is a near duplicate or its twin.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpusops.erasure.versions import Stored
from corpusops.formats.arrays import Array, Ints, document_ids, document_rows
from corpusops.formats.curation import VERDICT, has_twin, reason_code
from corpusops.formats.erasure import record_hashes
from corpusops.formats.file import File
from corpusops.formats.version import PlacedSegment, digest, placed
from corpusops.spans import edges_of
from corpusops.store.store import Store
from corpusops.words.stored import lexicon_of

_LINE_BITS = 40


class Document(NamedTuple):
    source: str
    shard: str
    line: int
    offset: int
    id: str | None
    text_hash: str


class Copies:
    """Searches in rounds, until one adds no hash. Versions share what they have in common."""

    def __init__(self, store: Store, versions: list[Stored], hashes: set[int]) -> None:
        self._load, self._near = lru_cache(4)(store.load), cache(self._read_near)
        self.hashes = set(hashes)
        self.rows: dict[File | None, Ints] = {}
        """By document index, the rows to erase."""
        self.documents: set[Document] = set()
        self._lines: dict[File | None, list[int]] = {}
        self._wanted = np.empty(0, np.uint64)
        while len(self._wanted) < len(self.hashes):
            self._wanted, self._seen = np.array(sorted(self.hashes), np.uint64), set[str]()
            for data in versions:
                rules = data.manifest.curation.rules if data.manifest.curation else {}
                with data.named_in_errors():
                    for place in data.segments:
                        self._search(data, place)
                    if threshold := rules.get("dedup.threshold"):
                        self.hashes.update(self._near_copies(data, threshold))

    def _is_new(self, *key: object) -> bool:
        before = len(self._seen)
        self._seen.add(digest(key))
        return len(self._seen) > before

    def _index(self, place: PlacedSegment) -> Array:
        file = place.segment.documents
        return document_rows(self._load(file) if file else b"", place.segment.counts.documents)

    def _search(self, data: Stored, place: PlacedSegment) -> None:
        shard, file = data.inputs.get((place.source, place.shard)), place.segment.documents
        if not file or not self._is_new(place, shard):
            return
        index = self._index(place)
        hashes = [index["hash"]]
        if shard and shard.entry.identity:
            field = next(one.text for one in data.manifest.sources if one.name == place.source)
            hashes += [record_hashes(shard, index["offset"], one) for one in (field, None)]
        found = np.isin(hashes, self._wanted)
        if len(rows := np.flatnonzero(found.any(axis=0))):
            self.rows[file], ids = rows, document_ids(self._load(file), len(index))
            self._lines[file] = index["line"][rows].tolist()
            # Another field of the record goes too, but not its equals: it may be just "yes".
            self.hashes.update(*(own[found[:2].any(axis=0)].tolist() for own in hashes))
            for row, (offset, text, line, _) in zip(rows, index[rows].tolist(), strict=True):
                where = place.source, place.shard, place.first_line + line, offset
                self.documents.add(Document(*where, ids[row], f"{text:016x}"))

    def _near_copies(self, data: Stored, threshold: float) -> Iterator[int]:
        """The hashes of each near duplicate and its twin, where one of the two is erased."""
        for duplicate, shard, line in self._links(data):
            place, row = data.row_of(duplicate)
            if not self._is_new(place, row, shard, line):
                continue
            twins = [
                (other, int(at))
                for other in placed([data.shards[shard]])
                if 0 <= line - other.first_line <= other.segment.lines
                for at in np.flatnonzero(self._index(other)["line"] == line - other.first_line)
            ]
            for twin in twins:
                pair = {int(self._index(one)["hash"][at]) for one, at in [(place, row), twin]}
                if pair.isdisjoint(self.hashes):
                    continue
                # A verdict names its twin by line, and all the items of a JSON array may share one.
                both = (self._shingles(data, *one) for one in [(place, row), twin])
                if len(twins) == 1 or _similarity(*both) >= threshold:
                    yield from pair

    def _links(self, data: Stored) -> list[list[int]]:
        """A duplicate's number, and its twin's shard and line, where either may be erased."""
        shards = {(one.source, one.name): at for at, one in enumerate(data.shards)}
        lines = [
            shards[place.source, place.shard] << _LINE_BITS | place.first_line + line
            for place in data.segments
            if place.segment.documents in self.rows
            for line in self._lines[place.segment.documents]
        ]
        firsts = data.edges[[group.start for group in data.groups]]
        own = zip(map(self._near, data.curated.verdicts), firsts, strict=True)
        links = np.concatenate([one + np.array([first, 0, 0]) for one, first in own])
        links[:, 1] = np.take(data.curated.shard_order or range(len(shards)), links[:, 1])
        erased = np.isin(links[:, 0], data.numbers(self.rows))
        erased |= np.isin(links[:, 1] << _LINE_BITS | links[:, 2], lines)
        return list(links[erased].tolist())

    def _read_near(self, file: File) -> Ints:
        verdicts = np.frombuffer(self._load(file), VERDICT)
        near = np.flatnonzero(has_twin(verdicts) & (verdicts["reason"] != reason_code("duplicate")))
        return np.column_stack([near, verdicts["match_shard"][near], verdicts["match_line"][near]])

    def _shingles(self, data: Stored, place: PlacedSegment, row: int) -> set[tuple[int, ...]]:
        """Pairs of words, which two texts share more of than of dedup's longer shingles."""
        assert place.segment.tokens
        edges = edges_of(self._index(place)["num_tokens"])[row : row + 2]
        tokens = np.frombuffer(self._load(place.segment.tokens), data.dtype)[slice(*edges)]
        lexicon = lexicon_of(data.store, data.manifest.tokenizer.file)
        return set(pairwise(lexicon.words(tokens, edges - edges[0]).hashes.tolist()))


def _similarity(one: set[tuple[int, ...]], other: set[tuple[int, ...]]) -> float:
    return len(one & other) / max(len(one | other), 1)
