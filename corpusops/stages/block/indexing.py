"""The block stage: from document indexes alone, the arrays that locate documents and blocks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, RUN, document_rows
from corpusops.formats.version import BlockStats, IndexShard, ShardSegments
from corpusops.formats.work import Account, Indexed, IndexedSegment, IndexJob, Plan, SplitIndex
from corpusops.recipe.model import Mode
from corpusops.stages.block.cutting import cut
from corpusops.stages.block.splitting import assign, weights_of
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

INDEX_SEGMENTS = 1024
"""An index shard also ends here, so that very many small shards still fan out."""

INDEXES = Jobs(
    "block",
    1,
    IndexJob,
    Indexed,
    lambda indexed: (file for one in indexed.splits.values() for file in one.shard.files),
)


class Part(NamedTuple):
    """A split's share of one segment."""

    segment: int
    """From the index shard's first."""
    lengths: NDArray[np.uint32]
    """Of all the segment's documents."""
    chosen: NDArray[np.bool_]


def deal(planned: Planned) -> int:
    return INDEXES.deal(planned, _jobs(planned.plan, planned.read("account", Account).shards))


def block(planned: Planned, worker: int, report: Report) -> None:
    for job in INDEXES.dealt_to(planned, worker):
        INDEXES.keep(planned.store, job, index_segments(planned.store, job))


def _jobs(plan: Plan, shards: list[ShardSegments]) -> Iterator[IndexJob]:
    """One for each index shard. The division depends on the content alone."""
    recipe, blocks = plan.recipe, plan.recipe.blocks
    weights = {name: weights_of(recipe, source) for name, source in recipe.sources.items()}
    segments = [
        IndexedSegment(one.documents, one.counts.documents, weights[shard.source])
        for shard in shards
        for one in shard.segments
    ]
    size = 0 if blocks.mode == "none" else blocks.size
    first = documents = 0
    for stop, segment in enumerate(segments, 1):
        documents += segment.num_documents
        full = documents >= recipe.index_documents or stop - first == INDEX_SEGMENTS
        if full or stop == len(segments):
            yield IndexJob(segments[first:stop], blocks.mode, size, plan.tokenizer.special_tokens)
            first, documents = stop, 0


def index_segments(store: Store, job: IndexJob) -> Indexed:
    names = list(dict.fromkeys(name for segment in job.segments for name in segment.weights))

    def read(segment: IndexedSegment) -> tuple[NDArray[np.uint32], NDArray[Any]]:
        """Each document's length and split. Little is kept, as all segments are held at once."""
        data = store.load(segment.documents) if segment.documents else b""
        rows = document_rows(data, segment.num_documents)
        own = np.array(list(map(names.index, segment.weights)), np.min_scalar_type(len(names)))
        return rows["num_tokens"].copy(), own[assign(rows["hash"], segment.weights)]

    segments = store.each(read, job.segments)
    indexes = {}
    for number, name in enumerate(names):
        parts = [
            Part(place, lengths, chosen)
            for place, (lengths, splits) in enumerate(segments)
            if (chosen := splits == number).any()
        ]
        if parts:
            indexes[name] = _index_split(store, parts, job)
    return Indexed(len(segments), indexes)


def _index_split(store: Store, parts: list[Part], job: IndexJob) -> SplitIndex:
    arrays, num_blocks, stats = index_arrays(parts, job.mode, job.block_size, job.special_tokens)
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
