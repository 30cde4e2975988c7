"""One split's index: from blocks and documents to positions, and from those to segments.

A position counts the split's tokens in document order, across all its index shards.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, PIECE, RUN, Ints
from corpusops.formats.file import File
from corpusops.formats.version import IndexShard, Settings, SplitManifest
from corpusops.reader.index.audit import damaged_index
from corpusops.reader.index.tokens import Mask, TokenArrays, Tokens
from corpusops.spans import cell_of, cells, edges_of, groups, overlaps
from corpusops.store.erasures import Lookout
from corpusops.store.store import Store


class Pieces(NamedTuple):
    """Ranges of positions, each with the place of the block that it belongs to."""

    owner: Ints
    start: Ints
    stop: Ints


class Excerpts(NamedTuple):
    """What some ranges of positions hold of each document, in order. No excerpt is empty."""

    owner: Ints
    document: Ints
    skipped: Ints
    """The document's tokens that come before the excerpt."""
    length: Ints


class SplitIndexReader:
    def __init__(
        self,
        store: Store,
        tokens: TokenArrays,
        masks: TokenArrays | None,
        split: SplitManifest,
        settings: Settings,
        lookout: Lookout,
    ) -> None:
        self.lookout = lookout
        self.tokens = tokens
        self._masks = masks
        self.split = split
        self.num_tokens = split.num_tokens
        self._store = store
        self._files = tokens.files
        self._shards = split.index_shards
        self.block_size = settings.block_size
        self.cut = settings.mode != "none"
        self._positions = edges_of([shard.num_tokens for shard in self._shards])
        self._documents = edges_of([shard.num_documents for shard in self._shards])
        self._blocks = edges_of(split.shard_lengths)

    def pieces(self, blocks: Ints) -> Pieces:
        self.lookout.check()
        if not self.cut:
            start = blocks * self.block_size
            stop = np.minimum(start + self.block_size, self.num_tokens)
            return Pieces(np.arange(len(blocks)), start, stop)

        def find(number: int, at: Ints) -> list[Ints]:
            shard, rows = self._shards[number], blocks[at] - self._blocks[number]
            assert shard.pieces
            if shard.blocks:
                edges = self._files.table(shard.blocks, INT).take(np.append(rows, rows + 1))
                first, last = edges[: len(at)], edges[len(at) :]
                count = shard.pieces.size // PIECE.itemsize
                self._require(_within(first, last, count), shard.blocks)
                owner, rows = cells(first, last)
                at = at[owner]
            pieces = self._files.table(shard.pieces, PIECE).take(rows)
            self._require(_within(pieces["start"], pieces["stop"], shard.num_tokens), shard.pieces)
            base = self._positions[number]
            return [at, pieces["start"] + base, pieces["stop"] + base]

        return Pieces(*self._by_shard(cell_of(self._blocks, blocks), find, 3))

    def slices(self, starts: Ints, stops: Ints) -> list[Ints]:
        """Where some ranges lie, in order: each slice's range, segment, first token and count."""
        self.lookout.check()
        ranges, shards, low, high = overlaps(self._positions, starts, stops)

        def find(number: int, at: Ints) -> list[Ints]:
            shard = self._shards[number]
            table = self._files.table(shard.runs, RUN)
            begun = table.search(np.append(low[at], high[at] - 1), "position")
            first, last = begun[: len(at)] - 1, begun[len(at) :]
            self._require((first >= 0) & (first < last), shard.runs)
            owner, rows = cells(first, last)
            runs, at = table.take(rows), at[owner]
            start, stop = np.maximum(low[at], runs["position"]), high[at]
            followed = np.flatnonzero(at[1:] == at[:-1])
            stop[followed] = start[followed + 1]
            segments, first = self._segments(shard, runs), runs["start"] + start - runs["position"]
            room = self.tokens.lengths[segments] - first
            self._require((first >= 0) & (start <= stop) & (stop - start <= room), shard.runs)
            return [at, segments, first, stop - start]

        at, *rest = _filled(self._by_shard(shards, find, 4))
        return [ranges[at], *rest]

    def excerpts(self, starts: Ints, stops: Ints) -> Excerpts:
        ranges, shards, low, high = overlaps(self._positions, starts, stops)

        def find(number: int, at: Ints) -> list[Ints]:
            shard = self._shards[number]
            ended = self._files.table(shard.ends, INT).search(np.append(low[at], high[at] - 1))
            first, last = ended[: len(at)], ended[len(at) :] + 1
            self._require(_within(first, last, shard.num_documents), shard.ends)
            owner, rows = cells(first, last)
            (begin, end), at = self._bounds(number, rows), at[owner]
            start, stop = np.maximum(low[at], begin), np.minimum(high[at], end)
            return [at, rows + self._documents[number], start - begin, stop - start]

        at, *rest = _filled(self._by_shard(shards, find, 4))
        return Excerpts(ranges[at], *rest)

    def bounds(self, documents: Ints) -> tuple[Ints, Ints]:
        """The positions at which each document starts and stops."""

        def find(number: int, at: Ints) -> list[Ints]:
            start, stop = self._bounds(number, documents[at] - self._documents[number])
            return [at, start + self._positions[number], stop + self._positions[number]]

        _, starts, stops = self._by_shard(cell_of(self._documents, documents), find, 3)
        return starts, stops

    def rows(self, documents: Ints) -> tuple[Ints, Ints]:
        """Each document's segment, and its row in that segment's document index."""

        def find(number: int, at: Ints) -> list[Ints]:
            shard, own = self._shards[number], documents[at] - self._documents[number]
            table = self._files.table(shard.runs, RUN)
            begun = table.search(own, "document")
            self._require(begun > 0, shard.runs)
            runs = table.take(begun - 1)
            return [at, self._segments(shard, runs), runs["row"] + own - runs["document"]]

        _, segments, rows = self._by_shard(cell_of(self._documents, documents), find, 3)
        return segments, rows

    def read(self, starts: Ints, stops: Ints, sweep: bool = False) -> Tokens:
        """The tokens of some ranges, back to back. A sweep suits long or close-lying ones."""
        _, *slices = self.slices(starts, stops)
        return (self.tokens.sweep if sweep else self.tokens.pick)(*slices)

    def read_mask(self, starts: Ints, stops: Ints, sweep: bool = False) -> Mask | None:
        """Which of `read`'s tokens carry loss. None where the version has no mask."""
        if (masks := self._masks) is None:
            return None
        _, segments, firsts, counts = self.slices(starts, stops)
        stored = masks.lengths[segments] > 0
        found = (masks.sweep if sweep else masks.pick)(
            segments[stored], firsts[stored], counts[stored]
        )
        # A segment that has no mask file carries loss throughout.
        mask = np.ones(counts.sum(), np.bool_)
        mask[stored.repeat(counts)] = found != 0
        return mask

    def _bounds(self, number: int, rows: Ints) -> tuple[Ints, Ints]:
        shard = self._shards[number]
        ends = self._files.table(shard.ends, INT).take(np.append(np.maximum(rows - 1, 0), rows))
        starts, stops = ends[: len(rows)] * (rows > 0), ends[len(rows) :]
        self._require((starts >= 0) & (starts <= stops) & (stops <= shard.num_tokens), shard.ends)
        return starts, stops

    def _segments(self, shard: IndexShard, runs: NDArray[np.void]) -> Ints:
        own: Ints = runs["segment"]
        count = len(self.tokens.lengths) - shard.first_segment
        self._require((own >= 0) & (own < count), shard.runs)
        return own + shard.first_segment

    def _require(self, sound: NDArray[np.bool_], file: File) -> None:
        if not sound.all():
            raise damaged_index(self._store, file)

    def _by_shard(
        self, shards: Ints, find: Callable[[int, Ints], list[Ints]], width: int
    ) -> list[Ints]:
        """The columns that `find` gives for each index shard, in the order of their first."""
        wanted = groups(shards)
        if len(wanted) < 2:
            return find(*wanted[0]) if wanted else [np.empty(0, np.int64)] * width
        found = self._store.each(lambda group: find(*group), wanted)
        columns = [np.concatenate(column) for column in zip(*found, strict=True)]
        order = columns[0].argsort(kind="stable")
        return [column[order] for column in columns]


def _within(starts: Ints, stops: Ints, length: int) -> NDArray[np.bool_]:
    """Which ranges hold some of [0, length), and nothing else."""
    return (starts >= 0) & (starts < stops) & (stops <= length)


def _filled(columns: list[Ints]) -> list[Ints]:
    """Without the rows whose count, in the last column, is 0."""
    kept = columns[-1] > 0
    return columns if kept.all() else [column[kept] for column in columns]
