"""The block stage: from document indexes alone, the arrays that locate documents and blocks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints, document_rows
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN, assign
from corpusops.formats.version import IndexShard
from corpusops.formats.work import (
    Account,
    Curated,
    Indexed,
    IndexedSegment,
    IndexJob,
    SplitIndex,
)
from corpusops.spans import edges_of
from corpusops.stages.block.arrays import Order, index_arrays, with_copies
from corpusops.stages.block.dividing import divide
from corpusops.stages.block.leaks import count_leaks, held_out_hashes
from corpusops.stages.block.splitting import weights_of
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

INDEXES = Jobs(
    "block",
    1,
    IndexJob,
    Indexed,
    lambda indexed: (file for one in indexed.splits.values() for file in one.shard.files),
)


class _Documents(NamedTuple):
    """Little is kept of each, as all those of an index shard are held at once."""

    lengths: NDArray[np.uint32]
    splits: NDArray[Any]
    masked: NDArray[np.uint32]
    """Its tokens that carry no loss. Empty where the index shard has no mask."""
    hashes: NDArray[np.uint64]
    """Empty where there is no held-out split to compare with."""


def deal(planned: Planned) -> int:
    return INDEXES.deal(planned, _jobs(planned))


def block(planned: Planned, worker: int, report: Report) -> None:
    INDEXES.work(planned, worker, report, index_segments)


def curated_of(planned: Planned) -> Curated | None:
    """None where the recipe has no rules, and no document had to go to keep its splits apart."""
    found = planned.read("curated", list[Curated]) if planned.plan.recipe.curated else []
    return found[0] if found else None


def _jobs(planned: Planned) -> Iterator[IndexJob]:
    plan, shards = planned.plan, planned.read("account", Account).shards
    recipe, blocks = plan.recipe, plan.recipe.blocks
    weights = {name: weights_of(recipe, source) for name, source in recipe.sources.items()}
    segments = [
        IndexedSegment(one.documents, one.counts.documents, weights[shard.source], one.mask)
        for shard in shards
        for one in shard.segments
    ]
    groups = [segments[own] for own in divide(planned, shards)]
    verdicts = curated.verdicts if (curated := curated_of(planned)) else [None] * len(groups)
    held_out = held_out_hashes(planned, zip(groups, verdicts, strict=True))
    cutting = blocks.mode, 0 if blocks.mode == "none" else blocks.size
    for own, file in zip(groups, verdicts, strict=True):
        yield IndexJob(own, *cutting, plan.tokenizer.special_tokens, file, held_out)


def index_segments(store: Store, job: IndexJob) -> Indexed:
    names = list(dict.fromkeys(name for segment in job.segments for name in segment.weights))
    copies = _copies(store, job.verdicts) if job.verdicts else None
    documents = _read(store, job, names)
    indexes, leaks = {}, {}
    for number, name in enumerate(names):
        chosen = np.flatnonzero((documents.splits == number) & (copies is None or copies > 0))
        if not len(chosen):
            continue
        if name == TRAIN and job.held_out:
            leaks = count_leaks(store, documents.hashes[chosen], job.held_out)
        order = Order(chosen) if copies is None else with_copies(chosen, copies[chosen])
        indexes[name] = _index_split(store, job, documents, order)
    return Indexed(len(job.segments), indexes, leaks)


def _copies(store: Store, verdicts: File) -> NDArray[np.uint32]:
    pieces = store.load_pieces(verdicts, 2**16 * VERDICT.itemsize)
    copies = [np.frombuffer(data, VERDICT)["copies"].copy() for data in pieces]
    return np.concatenate([np.empty(0, np.uint32), *copies])


def _read(store: Store, job: IndexJob, names: list[str]) -> _Documents:
    any_mask = any(segment.mask for segment in job.segments)

    def read(segment: IndexedSegment) -> _Documents:
        data = store.load(segment.documents) if segment.documents else b""
        rows = document_rows(data, segment.num_documents)
        lengths = rows["num_tokens"].copy()
        own = np.array(list(map(names.index, segment.weights)), np.min_scalar_type(len(names)))
        masked = np.zeros(len(rows) * any_mask, np.uint32)
        if segment.mask:
            # No conversation is empty, which `reduceat` would get wrong.
            mask = np.frombuffer(store.load(segment.mask), np.uint8)
            masked = lengths - np.add.reduceat(mask, edges_of(lengths)[:-1], dtype=np.uint32)
        hashes = rows["hash"][: len(rows) * bool(job.held_out)].copy()
        return _Documents(lengths, own[assign(rows["hash"], segment.weights)], masked, hashes)

    return _Documents(*map(np.concatenate, zip(*store.each(read, job.segments), strict=True)))


def _index_split(store: Store, job: IndexJob, documents: _Documents, order: Order) -> SplitIndex:
    edges: Ints = edges_of([segment.num_documents for segment in job.segments])
    arrays, num_blocks, stats = index_arrays(
        documents.lengths, edges, order, job.mode, job.block_size, job.special_tokens
    )
    stored = store.each(lambda one: store.put("index", one.tobytes()), arrays.values())
    files = dict(zip(arrays, stored, strict=True))
    ends = arrays["ends"]
    shard = IndexShard(0, len(ends), int(ends[-1]), num_blocks=num_blocks, **files)
    digits = np.bincount(np.frexp(documents.lengths[order.documents])[1])
    masked = int(documents.masked[order.documents].sum()) if len(documents.masked) else 0
    used = np.flatnonzero(np.bincount(arrays["runs"]["segment"])).tolist()
    return SplitIndex(shard, used, stats, digits.tolist(), masked)
