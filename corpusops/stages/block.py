"""The block stage: from document indexes alone, the arrays that locate documents and blocks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats import paths
from corpusops.formats.arrays import DOCUMENT, INT, RUN, document_rows
from corpusops.formats.store import Store
from corpusops.formats.version import BlockStats, IndexShard, Segment, Settings
from corpusops.formats.work import IndexJob, SplitIndex
from corpusops.recipe.model import Mode
from corpusops.stages.cutting import cut
from corpusops.stages.plan import open_plan
from corpusops.stages.splitting import assign, settings_of


class Part(NamedTuple):
    """A split's share of one segment."""

    segment: int
    """From the index shard's first."""
    lengths: NDArray[np.uint32]
    """Of all the segment's documents."""
    chosen: NDArray[np.bool_]


def block(location: str, worker: int) -> None:
    """Write the index shards that the account stage dealt to `worker`."""
    store, plan = open_plan(location)
    settings = settings_of(plan.recipe)
    empty = plan.tokenizer.special_tokens
    for job in store.read(paths.plan(plan.id, f"block-{worker}"), list[IndexJob]):
        store.write(paths.index(job.key), _index(store, job, settings, empty))


def _index(store: Store, job: IndexJob, settings: Settings, empty: int) -> dict[str, SplitIndex]:
    names = list(dict.fromkeys([*settings.weights, *filter(None, job.splits)]))

    def read(place: int) -> tuple[NDArray[np.uint32], NDArray[Any]]:
        """Each document's length and split. Little is kept, as all segments are held at once."""
        rows, fixed = _rows(store, job.segments[place]), job.splits[place]
        splits = (
            np.full(len(rows), names.index(fixed))
            if fixed
            else assign(rows["hash"], settings.weights)
        )
        return rows["num_tokens"].copy(), splits.astype(np.min_scalar_type(len(names)))

    segments = store.each(read, range(len(job.segments)))
    indexes = {}
    for number, name in enumerate(names):
        parts = [
            Part(place, lengths, chosen)
            for place, (lengths, splits) in enumerate(segments)
            if (chosen := splits == number).any()
        ]
        if parts:
            indexes[name] = _index_split(store, parts, settings, empty)
    return indexes


def _rows(store: Store, segment: Segment) -> NDArray[np.void]:
    if segment.documents is None:
        return np.empty(0, DOCUMENT)
    return document_rows(store.load(segment.documents), segment)


def _index_split(store: Store, parts: list[Part], settings: Settings, empty: int) -> SplitIndex:
    arrays, num_blocks, stats = index_arrays(parts, settings.mode, settings.block_size, empty)
    stored = store.each(lambda one: store.put("index", one.tobytes()), arrays.values())
    files = dict(zip(arrays, stored, strict=True))
    ends = arrays["ends"]
    shard = IndexShard(0, len(ends), int(ends[-1]), num_blocks=num_blocks, **files)
    bits = [np.bincount(np.frexp(one.lengths[one.chosen])[1], minlength=33) for one in parts]
    histogram = np.trim_zeros(np.sum(bits, axis=0), "b").tolist()
    return SplitIndex(shard, [one.segment for one in parts], stats, histogram)


def index_arrays(
    parts: list[Part], mode: Mode, size: int, empty: int
) -> tuple[dict[str, NDArray[Any]], int, BlockStats]:
    """A split's arrays by their field in IndexShard, its number of blocks, and how they fitted."""
    own = np.concatenate([one.lengths[one.chosen] for one in parts], dtype=INT)
    runs = np.concatenate([_runs(one) for one in parts])
    ends = np.cumsum(own, dtype=INT)
    before = np.cumsum([0, *(np.count_nonzero(one.chosen) for one in parts)])
    runs["document"] += before[np.searchsorted([one.segment for one in parts], runs["segment"])]
    runs["position"] = ends[runs["document"]] - own[runs["document"]]
    arrays: dict[str, NDArray[Any]] = {"runs": runs, "ends": ends}
    if mode == "none":
        return arrays, 0, BlockStats()
    blocks = cut(own, mode, size, empty)
    if blocks.num_blocks:
        arrays["pieces"] = blocks.pieces
    if blocks.edges is not None:
        arrays["blocks"] = blocks.edges
    return arrays, blocks.num_blocks, blocks.stats


def _runs(part: Part) -> NDArray[np.void]:
    """With no `position` yet, and `document` counted from the part's first."""
    edges = np.flatnonzero(np.diff(part.chosen, prepend=False, append=False))
    rows, counts = edges[::2], edges[1::2] - edges[::2]
    runs = np.zeros(len(rows), RUN)
    runs["document"] = np.cumsum(counts) - counts
    runs["segment"] = part.segment
    runs["start"] = np.cumsum(part.lengths, dtype=INT)[rows] - part.lengths[rows]
    runs["row"] = rows
    return runs
