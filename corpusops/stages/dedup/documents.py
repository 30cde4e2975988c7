"""Reading a part's documents, and saying which of them may be duplicates of which."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import Ints, document_rows
from corpusops.formats.curation import VERDICT, Verdicts, reason_code
from corpusops.reader.shuffle import draws, key_of
from corpusops.stages.dedup.order import Comparison, Part, PartSegment
from corpusops.store.store import Store
from corpusops.tables.stored import load_column, load_pieces
from corpusops.tables.types import TEXT
from corpusops.words.letters import Hashes

Flags = NDArray[np.bool_]


@dataclass
class SegmentDocuments:
    segment: PartSegment
    first: int
    """The number of its first document in the part."""
    index: NDArray[np.void]
    takes_part: Flags
    """False for a document that is dropped already, is sure to be, or is a separator."""
    joins: Hashes
    """For each document, the pools that it is in if it is kept. 0 stands for none."""
    meets: Hashes
    """The pools that its twin may be in."""

    def signatures(self, store: Store) -> Iterator[tuple[slice, Hashes, Hashes]]:
        """With their sketches, a few rows at a time: those that `token_batches` gives together."""
        start = 0
        for piece in load_pieces(store, self.segment.signatures):
            hashes = np.asarray(piece.flatten()).reshape(len(piece), -1)
            yield slice(start, start := start + len(piece)), hashes[:, :-2], hashes[:, -2:]


def documents_of(
    store: Store, comparison: Comparison, part: Part, among: Flags | None = None
) -> Iterator[SegmentDocuments]:
    """Of each segment, or of those that have a document `among` some of the part's."""
    pieces = store.load_pieces(part.verdicts, 2**16 * VERDICT.itemsize)
    verdicts = (np.frombuffer(piece, VERDICT) for piece in pieces)
    flags = np.hstack([_flags(part, one) for one in verdicts])[:, part.start :]
    first = 0
    for segment in part.segments:
        own = slice(first, first := first + segment.count)
        if among is None or among[own].any():
            index = document_rows(store.load(segment.documents), segment.count)
            kept, held_out = flags[:, own]
            takes_part = kept & (held_out | part.trains) & (index["num_tokens"] > comparison.empty)
            pools = _pools(comparison, part, _scopes(store, comparison, part, segment), held_out)
            yield SegmentDocuments(segment, own.start, index, takes_part, *pools)


def _flags(part: Part, verdicts: Verdicts) -> tuple[Flags, Flags]:
    """Which documents are the part's, and which are to be kept apart from train."""
    if part.only == "seen":
        return verdicts["reason"] == reason_code("seen"), np.ones(len(verdicts), np.bool_)
    kept, held_out = verdicts["reason"] == 0, verdicts["held_out"]
    return kept & (held_out == (part.only == "held_out")) if part.only else kept, held_out


def _scopes(store: Store, comparison: Comparison, part: Part, segment: PartSegment) -> Hashes:
    """A hash of what `within` names. It is 0 for the whole corpus, and for a null."""
    if segment.scopes:
        own = segment.scopes, segment.count, TEXT, comparison.within or ""
        values = load_column(store.load, *own).dictionary_encode()
        hashes = [xxh3_64_intdigest(one.encode()) for one in values.dictionary.to_pylist()]
        places: Ints = np.asarray(values.indices.fill_null(-1))
        return np.array([*hashes, 0], np.uint64)[places]
    return np.full(segment.count, key_of(part.source) * (comparison.within == "source"), np.uint64)


def _pools(
    comparison: Comparison, part: Part, scopes: Hashes, held_out: Flags
) -> tuple[Hashes, Hashes]:
    """A twin is in the same scope, or on the other side of train unless the recipe fixed both.

    A source with a fixed held-out split loses documents only to itself.
    """
    none, fixed = np.zeros(len(scopes), np.uint64), part.split is not None

    def scope(*names: str) -> Hashes:
        return draws(key_of("scope", *names), scopes.view(np.int64)) if comparison.within else none

    def side(is_held_out: Flags, is_fixed: bool) -> Hashes:
        # Where the scope is the whole corpus, it takes in both sides.
        apart = comparison.within != "corpus"
        return draws(key_of("side", is_fixed), is_held_out.astype(np.int64)) if apart else none

    if part.only in ("held_out", "seen"):
        joins, meets = [scope(), side(held_out, fixed and part.only != "seen"), none], [none] * 3
    elif part.is_fixed_held_out:
        joins, meets = (
            [scope(), side(held_out, fixed), scope(part.source)],
            [scope(part.source), none, none],
        )
    else:
        joins = [scope(), side(held_out, fixed), none]
        meets = [scope(), side(~held_out, False), none if fixed else side(~held_out, True)]
    return np.stack(joins, axis=1), np.stack(meets, axis=1)
