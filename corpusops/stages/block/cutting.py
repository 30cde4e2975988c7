"""Cutting one index shard's documents into blocks, from their lengths alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import PIECE, Ints
from corpusops.formats.version import BlockStats
from corpusops.recipe.model import Mode
from corpusops.spans import cells, edges_of, groups
from corpusops.stages.block.packing import pack

_DOUBLINGS = 5


class Cut(NamedTuple):
    pieces: NDArray[np.void]
    edges: Ints | None
    """Block k is pieces [edges[k], edges[k + 1]). None where each block is one piece."""
    stats: BlockStats

    @property
    def num_blocks(self) -> int:
        return len(self.pieces) if self.edges is None else len(self.edges) - 1


def cut(lengths: Ints, mode: Mode, size: int, empty: int, turns: Ints | None = None) -> Cut:
    """For any mode but `none`. An empty document has `empty` tokens, and no block has 0.

    `turns` says which copy each document is. `best_fit` packs each round of copies apart.
    """
    stops = lengths.cumsum()
    starts = stops - lengths
    separators = (lengths == empty) & (mode == "complete_doc")
    kept = (lengths > 0) & ~separators
    if not kept.all():
        starts, stops = starts[kept], stops[kept]
    edges, cut_documents = None, 0
    if mode == "best_fit":
        cut_documents = int(np.count_nonzero(lengths > size))
        starts, stops, edges = _best_fit(
            starts, stops, size, None if turns is None else turns[kept]
        )
    elif mode != "eos":
        limits = starts + size
        if separators.any():
            walls = np.append(lengths.cumsum()[separators] - empty, lengths.sum())
            limits = np.minimum(limits, walls[walls.searchsorted(starts, "right")])
        firsts = _chain(np.maximum(stops.searchsorted(limits, "right"), np.arange(len(stops)) + 1))
        starts, stops = starts[firsts[:-1]], stops[firsts[1:] - 1]
    sizes = stops - starts if edges is None else np.add.reduceat(stops - starts, edges[:-1])
    stats = BlockStats(
        unused_tokens=int(np.maximum(size - sizes, 0).sum()),
        cut_documents=cut_documents,
        oversize_blocks=int(np.count_nonzero(sizes > size)),
        separators=int(np.count_nonzero(separators)),
    )
    pieces = np.empty(len(starts), PIECE)
    pieces["start"], pieces["stop"] = starts, stops
    return Cut(pieces, edges, stats)


def _chain(following: Ints) -> Ints:
    """0, following[0], following[following[0]] and so on, to the end, which is included.

    Python walks the chain in long leaps, and numpy fills in the steps of all leaps at once.
    """
    end = len(following)
    step = leap = np.append(following, end)
    for _ in range(_DOUBLINGS):
        leap = leap[leap]
    landings = [0]
    while landings[-1] < end:
        landings.append(leap.item(landings[-1]))
    rows = [np.array(landings)]
    for _ in range(2**_DOUBLINGS - 1):
        rows.append(step[rows[-1]])
    chain = np.stack(rows, axis=1).ravel()
    return chain[: chain.searchsorted(end) + 1]


def _best_fit(
    starts: Ints, stops: Ints, size: int, turns: Ints | None
) -> tuple[Ints, Ints, Ints | None]:
    counts = -((starts - stops) // size)
    document, turn = cells(np.zeros_like(counts), counts)
    starts = starts[document] + turn * size
    stops = np.minimum(starts + size, stops[document])
    if turns is None:
        bins = pack(stops - starts, size)
    else:
        bins, opened = np.empty_like(starts), 0
        for _, at in groups(turns[document]):
            bins[at] = pack(stops[at] - starts[at], size) + opened
            opened = int(bins[at].max()) + 1
    # Blocks follow their first pieces. In the packing's own order, a slice of the split would
    # hold only long documents or only short ones.
    firsts = np.full(len(bins), len(bins))
    np.minimum.at(firsts, bins, np.arange(len(bins)))
    leaders = firsts[bins]
    order = leaders.argsort(kind="stable")
    counts = np.bincount(leaders)
    edges = edges_of(counts[counts > 0])
    return starts[order], stops[order], edges if len(edges) <= len(bins) else None
