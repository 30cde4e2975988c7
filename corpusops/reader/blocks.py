"""A sequence of blocks: what a split expression selects of one version."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, SupportsIndex, overload

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from corpusops.errors import UsageError, counted
from corpusops.formats.arrays import Ints
from corpusops.reader.expressions import (
    Range,
    at_least,
    checked,
    narrow,
    percent_range,
    shares,
    spell,
)
from corpusops.reader.index.split_index import Excerpts, Pieces, SplitIndexReader
from corpusops.reader.index.tokens import Mask, Tokens, join_in_order
from corpusops.reader.index.version_reader import VersionReader
from corpusops.spans import cell_of, edges_of, groups, portions, spread, stretches

BATCH_TOKENS = 2**22
"""How many tokens a reader that goes through a whole split holds at a time."""
LOOK_UPS = 2**16
"""How many blocks or documents it looks up at a time."""


class BlockBatch(NamedTuple):
    """Some blocks back to back, in the stored dtype."""

    tokens: Tokens
    sizes: Ints
    lengths: Ints | None = None
    """How many tokens each document has in each block, where that was asked for."""
    mask: Mask | None = None
    """Which tokens carry loss. None for a version in which all do."""


class Traced(Struct, frozen=True):
    """One document of a block. It fills `block[start:stop]`."""

    source: str
    shard: str
    line: int
    offset: int
    id: str | None
    start: int
    stop: int
    split: str
    document: int
    """Its row in `data.documents(split)`."""
    skipped: int
    """Its tokens that come before this block's."""
    num_tokens: int
    """All its tokens, in this block or not."""


class Blocks:
    """`blocks[i]` is a new int64 array. A pickle holds the dataset's name, and no data."""

    def __init__(self, dataset: VersionReader, ranges: Sequence[Range]) -> None:
        self.dataset = dataset
        self.ranges = list(ranges)
        self._edges = edges_of([one.stop - one.start for one in ranges])
        self._length = int(self._edges[-1])
        self._indexes = [dataset.index(one.split) for one in ranges]
        self.expression = spell(ranges, dataset.lengths)
        """What selects these blocks of the dataset."""
        self._stops: list[int] = self._edges[1:].tolist()
        self._readers = [
            (read, one.stop - stop)
            for one, stop in zip(ranges, self._stops, strict=True)
            if (read := dataset.block_reader(one.split))
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self.dataset, self.ranges)

    def __repr__(self) -> str:
        return f"<{counted(self._length, 'block')}: {self.expression} of {self.dataset.address}>"

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, number: SupportsIndex) -> Ints: ...
    @overload
    def __getitem__(self, number: slice) -> "Blocks": ...
    def __getitem__(self, number: SupportsIndex | slice) -> "Ints | Blocks":
        if isinstance(number, slice):
            start, stop, step = number.indices(self._length)
            if step != 1:
                raise UsageError("A slice of blocks takes no step. Use `read` for chosen blocks.")
            return self._narrow(start, stop)
        at = operator.index(number)
        if not self._readers or not 0 <= at < self._length:
            return self.read([at]).tokens.astype(np.int64)
        read, shift = self._readers[bisect_right(self._stops, at)]
        return read(at + shift)

    def __getitems__(self, numbers: Sequence[int]) -> list[Ints]:
        """torch's DataLoader asks for a batch this way, so its requests are made at once."""
        if self._readers:
            return [self[number] for number in numbers]
        return _apart(self.read(numbers))

    def __iter__(self) -> Iterator[Ints]:
        for batch in self.batches(BATCH_TOKENS // 16):
            yield from _apart(batch)

    @cached_property
    def sizes(self) -> Ints:
        """Every block's number of tokens, from the index alone."""
        parts = map(self.sizes_of, stretches(0, self._length, LOOK_UPS))
        return np.concatenate([np.empty(0, np.int64), *parts])

    def sizes_of(self, numbers: ArrayLike) -> Ints:
        numbers = self._checked(numbers)
        sizes = np.empty(len(numbers), np.int64)
        for _, at, pieces in self._pieces(numbers):
            sizes[at] = _sizes(pieces)
        return sizes

    def read(self, numbers: ArrayLike, lengths: bool = False, sweep: bool = False) -> BlockBatch:
        """Any blocks, in the order given. A `sweep` is faster for blocks that lie together."""
        found = []
        for index, at, pieces in self._pieces(self._checked(numbers)):
            tokens = index.read(pieces.start, pieces.stop, sweep)
            counts = index.excerpts(pieces.start, pieces.stop).length if lengths else None
            mask = index.read_mask(pieces.start, pieces.stop, sweep)
            found.append((at, BlockBatch(tokens, _sizes(pieces), counts, mask)))
        return interleave(found)

    def batches(self, max_tokens: int = BATCH_TOKENS) -> Iterator[BlockBatch]:
        """All blocks in order, at most `max_tokens` at a time unless one block has more."""
        for numbers in stretches(0, self._length, LOOK_UPS):
            for part in portions(self.sizes_of(numbers), max_tokens):
                yield self.read(numbers[part], sweep=True)

    def positions(self, number: int) -> Ints:
        """Each token's position, from 0 at the block's start and at each document's."""
        ((_, _, excerpts),) = self.excerpts(self._checked([number]))
        return spread(np.zeros_like(excerpts.length), excerpts.length)

    def mask(self, number: int) -> Mask:
        """For each of a block's tokens, whether it carries loss. In plain text, all do."""
        return _mask(self.read([number]))

    def targets(self, number: int) -> tuple[Ints, Ints, Ints]:
        """The block moved right by one, the block, and the block moved right by two.

        They look back only within the block's first document. Before that stand EOS, then pad.
        """
        tokenizer = self.dataset.manifest.tokenizer
        if tokenizer.pad is None:
            raise UsageError(
                "`targets` needs a token to stand before a document, and this dataset has neither "
                "EOS nor pad. Name one under `tokenizer` in the recipe."
            )
        ((index, _, pieces),) = self._pieces(self._checked([number]))
        back = min(int(index.excerpts(pieces.start, pieces.stop).skipped[0]), 2)
        pieces.start[0] -= back
        edge = [tokenizer.pad, tokenizer.pad if tokenizer.eos is None else tokenizer.eos]
        tokens = np.append(edge, index.read(pieces.start, pieces.stop))[back:]
        return tokens[1:-1].copy(), tokens[2:].copy(), tokens[:-2].copy()

    def trace(self, number: int) -> list[Traced]:
        """The documents that have tokens in a block, in its order."""
        return self.trace_many([number])[0]

    def trace_many(self, numbers: ArrayLike) -> list[list[Traced]]:
        """`trace` for each block. Each segment's document index is read once for them all."""
        numbers = self._checked(numbers)
        traces: list[list[Traced]] = [[] for _ in numbers]
        for split, at, excerpts in self.excerpts(numbers):
            found = self.dataset.provenance(split, excerpts.document)
            rows = zip(*(column.tolist() for column in (*excerpts, *found)), strict=True)
            for owner, document, skipped, count, source, shard, line, offset, name, total in rows:
                trace = traces[at[owner]]
                start = trace[-1].stop if trace else 0
                extent = (start, start + count, split, document, skipped, total)
                trace.append(Traced(source, shard, line, offset, name, *extent))
        return traces

    def excerpts(self, numbers: Ints) -> Iterator[tuple[str, Ints, Excerpts]]:
        """For each range: its split, the places of its blocks in `numbers`, and their documents."""
        for index, at, pieces in self._pieces(numbers):
            excerpts = index.excerpts(pieces.start, pieces.stop)
            yield index.split.name, at, excerpts._replace(owner=pieces.owner[excerpts.owner])

    @overload
    def subsplit(self, k: int) -> "list[Blocks]": ...
    @overload
    def subsplit(self, *, weighted: Sequence[float]) -> "list[Blocks]": ...
    @overload
    def subsplit(self, *, percent: slice) -> "Blocks": ...
    def subsplit(
        self,
        k: int | None = None,
        *,
        weighted: Sequence[float] | None = None,
        percent: slice | None = None,
    ) -> "list[Blocks] | Blocks":
        """`k` equal parts, parts by weight, or one slice by percent. Each is exact to one block."""
        if [k is None, weighted is None, percent is None].count(False) != 1:
            raise UsageError(
                "Give `subsplit` one of k=3, weighted=[2, 1] and percent=slice(0, 10)."
            )
        if percent is not None:
            return self._narrow(*percent_range(self._length, percent))
        weights = [1] * at_least(1, "k", k or 0) if weighted is None else weighted
        return [self._narrow(start, stop) for start, stop in shares(self._length, weights)]

    def _narrow(self, start: int, stop: int) -> "Blocks":
        return Blocks(self.dataset, narrow(self.ranges, start, stop))

    def _checked(self, numbers: ArrayLike) -> Ints:
        return checked(numbers, self._length, "block", self.expression)

    def _pieces(self, numbers: Ints) -> Iterator[tuple[SplitIndexReader, Ints, Pieces]]:
        for term, at in groups(cell_of(self._edges, numbers)) or [(0, numbers)]:
            index, shift = self._indexes[term], self.ranges[term].start - self._edges[term]
            yield index, at, index.pieces(numbers[at] + shift)


def interleave(batches: Sequence[tuple[Ints, BlockBatch]]) -> BlockBatch:
    """One batch out of several, given the places that each one's blocks take in it."""
    if len(batches) == 1:
        return batches[0][1]
    order = np.concatenate([at for at, _ in batches]).argsort()
    sizes, lengths = np.concatenate([batch.sizes for _, batch in batches]), None
    if counts := [batch.lengths for _, batch in batches if batch.lengths is not None]:
        lengths = np.concatenate(counts)
        firsts = edges_of(lengths).searchsorted(edges_of(sizes))
        lengths = lengths[spread(firsts[order], np.diff(firsts)[order])]
    tokens = join_in_order([(at, batch.tokens) for at, batch in batches], sizes[order])
    mask = None
    if any(batch.mask is not None for _, batch in batches):
        mask = join_in_order([(at, _mask(batch)) for at, batch in batches], sizes[order])
    return BlockBatch(tokens, sizes[order], lengths, mask)


def _mask(batch: BlockBatch) -> Mask:
    return np.ones(len(batch.tokens), np.bool_) if batch.mask is None else batch.mask


def _sizes(pieces: Pieces) -> Ints:
    heads = np.flatnonzero(np.diff(pieces.owner, prepend=-1))
    return np.add.reduceat(pieces.stop - pieces.start, heads)


def _apart(batch: BlockBatch) -> list[Ints]:
    edges = edges_of(batch.sizes).tolist()
    return [batch.tokens[start:stop].astype(np.int64) for start, stop in pairwise(edges)]
