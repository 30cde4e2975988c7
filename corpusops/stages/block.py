"""The block stage: from document indexes alone, the arrays that locate documents and blocks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.formats import paths
from corpusops.formats.arrays import DOCUMENT, INT, RUN, Ints, document_rows
from corpusops.formats.store import Store
from corpusops.formats.version import BlockStats, IndexShard, Segment, Settings
from corpusops.formats.work import IndexJob, SplitIndex
from corpusops.recipe.model import Mode
from corpusops.stages.cutting import cut
from corpusops.stages.plan import open_plan
from corpusops.stages.splitting import assign, settings_of


def block(location: str, worker: int) -> None:
    """Write the index shards that the account stage dealt to `worker`."""
    store, plan = open_plan(location)
    settings = settings_of(plan.recipe)
    empty = plan.tokenizer.special_tokens
    for job in store.read(paths.plan(plan.id, f"block-{worker}"), list[IndexJob]):
        store.write(paths.index(job.key), _index(store, job, settings, empty))


def _index(store: Store, job: IndexJob, settings: Settings, empty: int) -> dict[str, SplitIndex]:
    parts = store.each(lambda segment: _rows(store, segment), job.segments)
    rows = np.concatenate(parts)
    segments = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    names = list(dict.fromkeys([*settings.weights, *filter(None, job.splits)]))
    fixed = np.array([names.index(name) if name else -1 for name in job.splits])[segments]
    splits = np.where(fixed < 0, assign(rows["hash"], settings.weights), fixed)
    lengths = rows["num_tokens"].astype(INT)
    return {
        name: _index_split(store, chosen, segments, lengths, settings, empty)
        for number, name in enumerate(names)
        if len(chosen := np.flatnonzero(splits == number))
    }


def _rows(store: Store, segment: Segment) -> NDArray[np.void]:
    if segment.documents is None:
        return np.empty(0, DOCUMENT)
    return document_rows(store.load(segment.documents), segment).copy()


def _index_split(
    store: Store, chosen: Ints, segments: Ints, lengths: Ints, settings: Settings, empty: int
) -> SplitIndex:
    arrays, num_blocks, stats = index_arrays(
        chosen, segments, lengths, settings.mode, settings.block_size, empty
    )
    stored = store.each(lambda one: store.put("index", one.tobytes()), arrays.values())
    files = dict(zip(arrays, stored, strict=True))
    shard = IndexShard(0, len(chosen), int(arrays["ends"][-1]), num_blocks=num_blocks, **files)
    histogram = np.bincount(np.frexp(lengths[chosen])[1]).tolist()
    return SplitIndex(shard, np.unique(arrays["runs"]["segment"]).tolist(), stats, histogram)


def index_arrays(
    chosen: Ints, segments: Ints, lengths: Ints, mode: Mode, size: int, empty: int
) -> tuple[dict[str, NDArray[Any]], int, BlockStats]:
    """A split's arrays by their field in IndexShard, its number of blocks, and how they fitted.

    `chosen` are the split's documents among all of the index shard's.
    """
    own = lengths[chosen]
    ends = np.cumsum(own, dtype=INT)
    arrays = {"runs": _runs(chosen, segments, lengths, ends - own), "ends": ends}
    if mode == "none":
        return arrays, 0, BlockStats()
    blocks = cut(own, mode, size, empty)
    if blocks.num_blocks:
        arrays["pieces"] = blocks.pieces
    if blocks.edges is not None:
        arrays["blocks"] = blocks.edges
    return arrays, blocks.num_blocks, blocks.stats


def _runs(chosen: Ints, segments: Ints, lengths: Ints, positions: Ints) -> NDArray[np.void]:
    breaks = (np.diff(chosen) != 1) | (np.diff(segments[chosen]) != 0)
    firsts = np.flatnonzero(np.append(True, breaks))
    heads = chosen[firsts]
    segment_heads = np.searchsorted(segments, segments[heads])
    starts = np.cumsum(lengths) - lengths
    runs = np.empty(len(firsts), RUN)
    runs["position"] = positions[firsts]
    runs["document"] = firsts
    runs["segment"] = segments[heads]
    runs["start"] = starts[heads] - starts[segment_heads]
    runs["row"] = heads - segment_heads
    return runs
