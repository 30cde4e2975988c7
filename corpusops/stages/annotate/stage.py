"""The annotate stage: every fact that the recipe needs, and that is not stored yet.

A shard or a token file is read once, for all the signals that need it.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from corpusops.formats.arrays import document_rows, token_dtype
from corpusops.formats.facts import Fact, Signal
from corpusops.formats.file import File
from corpusops.formats.version import Segment
from corpusops.formats.work import Account, PlannedShard
from corpusops.recipe.code import label
from corpusops.signals.batches import StoredTokens
from corpusops.signals.table import fields_read, needs_records, prepare
from corpusops.stages.annotate.reading import read_again
from corpusops.stages.annotate.wanted import token_signals
from corpusops.stages.facts import FACTS, FactJob, FactWriter, TokenFiles, fact_job, fact_jobs
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.tables.arrays import Column

Signals = dict[str, dict[str, Signal]]
"""By source, and then by the name that the rules know the column by."""
Prepare = Callable[[Signal], Callable[[Any], Column]]
ANSWERS = Jobs("answers", 1, tuple[str, str, int], File, lambda file: [file])
"""What a function has said of the texts at a shard's location and a segment's start. It grows, so
after a crash, or with another `where`, `edit` or tokenizer, only new texts are asked about."""


class _Shard(NamedTuple):
    listed: PlannedShard
    segments: list[Segment]


def deal(planned: Planned) -> int:
    more = token_signals(planned)
    return _deal(planned, {name: own | more[name] for name, own in planned.plan.signals.items()})


def deal_columns(planned: Planned) -> int:
    """For a repair that takes the verdicts as they are, and so needs no evaluation set."""
    return _deal(planned, planned.plan.signals)


def deal_scores(planned: Planned) -> int:
    """By segment, as a model is far slower than reading past the others."""
    places = [
        (own.shard.entry.location, one.start) for own, parts in _shards(planned) for one in parts
    ]
    names = map(label, planned.plan.recipe.functions)
    ANSWERS.enlist(planned, ((name, *place) for name in names for place in places))
    jobs = filter(_is_function, _jobs(planned, planned.plan.signals))
    return FACTS.deal(planned, jobs, lambda job: job.origin)


def _deal(planned: Planned, signals: Signals) -> int:
    planned.write({"signals": signals})
    return FACTS.deal(planned, _jobs(planned, signals), _read_with)


def facts_of(planned: Planned) -> list[dict[str, Fact]]:
    """For each segment of the plan, by name. One with no documents has none."""
    signals, made = planned.read("signals", Signals), FACTS.results_by_job(planned)
    return [
        {
            name: made(fact_job(signal, listed, segment))
            for name, signal in signals[listed.shard.source].items()
            if segment.documents
        }
        for listed, segments in _shards(planned)
        for segment in segments
    ]


def score(planned: Planned, worker: int, report: Report) -> None:
    annotate(planned, worker, report, functions=True)


def annotate(planned: Planned, worker: int, report: Report, functions: bool = False) -> None:
    store, prepared = planned.store, cache(partial(prepare, planned.store))
    shards = {one.listed.key: one for one in _shards(planned)}
    segments = {
        (own.documents, TokenFiles(own.tokens, own.mask)): (one.listed, own)
        for one in shards.values()
        for own in one.segments
    }
    dealt = (job for job in FACTS.dealt_to(planned, worker) if _is_function(job) == functions)
    pending = FACTS.pending(store, dealt, planned.plan.redo)
    for read, jobs in groupby(pending, _read_with):
        if isinstance(read, str):
            made = _from_records(planned, shards[read], list(jobs), prepared)
        else:
            made = _from_tokens(planned, *segments[read], list(jobs), prepared)
        store.each(lambda pair: FACTS.keep(store, *pair), made)
        report(None)


def _is_function(job: FactJob) -> bool:
    return job.signal.kind == "function"


def _shards(planned: Planned) -> list[_Shard]:
    listed, account = planned.read("shards", list[PlannedShard]), planned.read("account", Account)
    return [_Shard(one, shard.segments) for one, shard in zip(listed, account.shards, strict=True)]


def _jobs(planned: Planned, signals: Signals) -> Iterator[FactJob]:
    for listed, segments in _shards(planned):
        own = signals[listed.shard.source].values()
        yield from fact_jobs([one for one in own if needs_records(one)], listed, segments)
        yield from fact_jobs([one for one in own if not needs_records(one)], listed, segments)


def _read_with(job: FactJob) -> Any:
    """Equal for the jobs that one read serves: the shard's key, or the segment's files."""
    return job.origin[0] if isinstance(job.origin, tuple) else (job.documents, job.origin)


def _from_records(
    planned: Planned, shard: _Shard, jobs: list[FactJob], prepared: Prepare
) -> list[tuple[FactJob, Fact]]:
    """All at the end, since a damaged read shows only in a checksum at the shard's end."""
    wanted: dict[object, list[Signal]] = {}
    for job in jobs:
        wanted.setdefault(job.origin, []).append(job.signal)
    made, fields = [], fields_read(job.signal for job in jobs)
    for segment, batches in read_again(planned, *shard, fields):
        if signals := wanted.get((shard.listed.key, segment.start)):
            place = shard.listed.shard.entry.location, segment.start
            with ExitStack() as drafts, _remembering(planned, place) as answers:
                writer = FactWriter(planned.store, drafts, {one: prepared(one) for one in signals})
                for batch in batches:
                    batch.answers = answers
                    writer.add(batch)
                made += writer.commit(shard.listed, segment)
    return made


@contextmanager
def _remembering(planned: Planned, place: tuple[str, int]) -> Iterator[Callable[[str], Any]]:
    """Gives a function's answers. Those that are added get stored, even after a failure."""
    store, sizes = planned.store, dict[str, int]()

    @cache
    def answers(name: str) -> Any:
        file = None if planned.plan.redo else ANSWERS.stored(store, ANSWERS.path((name, *place)))
        sizes[name] = len(known := json.loads(store.load(file)) if file and store.has(file) else {})
        return known

    try:
        yield answers
    finally:
        for name in (name for name in sizes if len(answers(name)) > sizes[name]):
            file = store.put("columns", json.dumps(answers(name)).encode(), ending="json")
            ANSWERS.keep(store, (name, *place), file)


def _from_tokens(
    planned: Planned, shard: PlannedShard, segment: Segment, jobs: list[FactJob], prepared: Prepare
) -> list[tuple[FactJob, Fact]]:
    from corpusops.words.stored import token_batches

    store, tokenizer = planned.store, planned.plan.tokenizer
    index = document_rows(store.load(jobs[0].documents), segment.counts.documents)
    batches = token_batches(store, segment.tokens, token_dtype(tokenizer).str, index["num_tokens"])
    mask, done = np.frombuffer(store.load(segment.mask), np.uint8) if segment.mask else None, 0
    with ExitStack() as drafts:
        writer = FactWriter(store, drafts, {job.signal: prepared(job.signal) for job in jobs})
        for first, tokens, edges in batches:
            own = index[first : first + len(edges) - 1]
            masked = None if mask is None else mask[done : (done := done + len(tokens))]
            writer.add(
                StoredTokens(store, tokenizer.file, segment.tokens, own, tokens, edges, masked)
            )
        return writer.commit(shard, segment)
