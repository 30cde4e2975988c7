"""One split's arrays in an index shard, from its documents' lengths and copies alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, RUN, Ints
from corpusops.formats.version import BlockStats
from corpusops.recipe.model import Mode
from corpusops.spans import cell_of, cells
from corpusops.stages.block.cutting import cut


class Order(NamedTuple):
    """A split's documents, each as its place among all those of the index shard."""

    documents: Ints
    turns: Ints | None = None
    """Which copy each is, from 0. None where none is repeated."""


def with_copies(documents: Ints, copies: NDArray[np.integer]) -> Order:
    """All first copies, then all second ones and so on, which keeps runs long and copies apart."""
    if copies.max() == 1:
        return Order(documents)
    copies = copies.astype(np.int64)
    owners, turns = cells(np.zeros_like(copies), copies)
    order = turns.argsort(kind="stable")
    owners, turns = owners[order], turns[order]
    # The last rounds may hold one document alone. Those copies go between other documents.
    most = int(copies.argmax())
    if alone := int(copies[most] - np.delete(copies, most).max(initial=1)):
        is_own = np.pad(owners[:-alone] == most, 1)
        gaps = np.flatnonzero(~is_own[:-1] & ~is_own[1:])
        if len(gaps):
            places = gaps[(2 * np.arange(alone) + 1) * len(gaps) // (2 * alone)]
            owners, turns = (np.insert(a[:-alone], places, a[-alone:]) for a in (owners, turns))
    return Order(documents[owners], turns)


def index_arrays(
    lengths: NDArray[np.uint32], segments: Ints, order: Order, mode: Mode, size: int, empty: int
) -> tuple[dict[str, NDArray[Any]], int, BlockStats]:
    """A split's arrays by their field in IndexShard, its number of blocks, and how they fitted.

    `lengths` are of all the index shard's documents, and `segments` are the segments' edges there.
    """
    runs = _runs(lengths, segments, order.documents)
    own = lengths[order.documents].astype(INT)
    ends = own.cumsum()
    runs["position"] = ends[runs["document"]] - own[runs["document"]]
    arrays: dict[str, NDArray[Any]] = {"runs": runs, "ends": ends}
    if mode == "none":
        return arrays, 0, BlockStats()
    blocks = cut(own, mode, size, empty, order.turns)
    if blocks.num_blocks:
        arrays["pieces"] = blocks.pieces
    if blocks.edges is not None:
        arrays["blocks"] = blocks.edges
    return arrays, blocks.num_blocks, blocks.stats


def _runs(lengths: NDArray[np.uint32], segments: Ints, documents: Ints) -> NDArray[np.void]:
    """With no `position` yet."""
    opens_segment = np.zeros(len(lengths) + 1, np.bool_)
    opens_segment[segments] = True
    heads = opens_segment[documents]
    heads[1:] |= np.diff(documents) != 1
    heads[0] = True
    runs = np.zeros(np.count_nonzero(heads), RUN)
    runs["document"] = np.flatnonzero(heads)
    firsts, starts = documents[heads], np.zeros(len(lengths) + 1, INT)
    starts[1:] = lengths
    starts.cumsum(out=starts)
    runs["segment"] = cell_of(segments, firsts)
    runs["row"] = firsts - segments[runs["segment"]]
    runs["start"] = starts[firsts] - starts[segments[runs["segment"]]]
    return runs
