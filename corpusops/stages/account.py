"""The account stage: check what ingest made, and divide it into index shards."""

from collections.abc import Iterator

from corpusops.errors import DatasetError, InputError, TransientError, first_few
from corpusops.formats import paths
from corpusops.formats.arrays import first_rejects
from corpusops.formats.store import Store
from corpusops.formats.version import FORMAT, Counts, Segment, ShardSegments, digest, total
from corpusops.formats.work import Account, IndexJob, Plan, PlannedShard, Seal, SplitIndex, Stopped
from corpusops.stages.plan import open_plan
from corpusops.stages.splitting import settings_of

INDEX_SEGMENTS = 1024
"""An index shard also ends here, so that very many small shards still fan out."""
MAX_BLOCK_WORKERS = 256
"""Cutting blocks is hundreds of times faster than ingest, so more tasks would only queue."""


def account(location: str, workers: int) -> int:
    """Returns how many block workers have something to do: at most `workers`, and perhaps none."""
    store, plan = open_plan(location)
    planned = store.read(paths.plan(plan.id, "shards"), list[PlannedShard])
    sealed = store.each(lambda one: _segments(store, plan, one), planned)
    shards = [
        ShardSegments(one.shard.source, one.shard.name, segments)
        for one, (segments, _) in zip(planned, sealed, strict=True)
    ]
    _check_counts(store, plan, shards)
    jobs = dict(_index_jobs(plan, shards))
    built = sum(count for _, count in sealed)
    record = Account(shards, built, [(first, job.key) for first, job in jobs.items()])
    done = store.each(lambda job: not plan.redo and _is_done(store, job), jobs.values())
    pending = [job for job, skip in zip(jobs.values(), done, strict=True) if not skip]
    workers = min(workers, len(pending), MAX_BLOCK_WORKERS)
    parts: dict[str, object] = {f"block-{one}": pending[one::workers] for one in range(workers)}
    parts["account"] = record
    store.each(lambda part: store.write(paths.plan(plan.id, part), parts[part]), parts)
    return workers


def _segments(store: Store, plan: Plan, planned: PlannedShard) -> tuple[list[Segment], int]:
    """A shard's segments, and how many of them this plan built."""
    if planned.segments is not None:
        return planned.segments, 0
    location = planned.shard.entry.location
    seal = store.find_cached(paths.seal(planned.key), Seal)
    if seal is None:
        raise TransientError(f"Ingest has not finished {location}. Run the build again.")
    edges = [0, *(segment.end for segment in seal.segments)]
    tiled = [segment.start for segment in seal.segments] == edges[:-1] and edges[-1] == seal.length
    if not tiled or not all(segment.counts.adds_up for segment in seal.segments):
        raise DatasetError(f"The segments of {location} do not add up. Build with --redo.")
    return seal.segments, sum(checkpoint.plan == plan.id for checkpoint in seal.checkpoints)


def _check_counts(store: Store, plan: Plan, shards: list[ShardSegments]) -> None:
    counts = total(segment.counts for shard in shards for segment in shard.segments)
    limit = plan.recipe.max_rejected
    if counts.exceeds(limit):
        faulty = [shard for shard in shards if any(one.rejects for one in shard.segments)]
        store.write(paths.STOPPED, Stopped(plan.id, plan.planned_at, limit, counts, faulty))
        places = [
            f"{one.source}/{one.shard}, line {one.line}, offset {one.offset}: {one.reason}"
            for one in first_rejects(store, faulty, 3)
        ]
        raise InputError(
            f"{counts.rejected:,} of {counts.records:,} records were rejected "
            f"({counts.rejected / counts.records:.3g}), and max_rejected is {limit:g}: "
            f"{_reasons(counts)}. The first:{first_few(places)}\n"
            "`corpusops show` lists more. Mend the shards, or raise max_rejected in the recipe "
            "to publish without these records, which tokenizes nothing again."
        )
    if not counts.documents:
        why = f"Of {counts.records:,} records, {counts.empty:,} have an empty text"
        why += f" and {counts.rejected:,} were rejected: {_reasons(counts)}" * bool(counts.rejected)
        why = why if counts.records else f"Its {len(shards):,} shard(s) hold no records"
        raise InputError(f"The dataset would have no documents. {why}.")


def _reasons(counts: Counts) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in counts.reasons.items())


def _index_jobs(plan: Plan, shards: list[ShardSegments]) -> Iterator[tuple[int, IndexJob]]:
    """Each index shard's first segment and job. The division depends on the content alone."""
    settings = settings_of(plan.recipe)
    # Blocks of mode `none` are arithmetic, so its index serves every block size.
    cutting = None if settings.mode == "none" else [settings.mode, settings.block_size]
    common = [FORMAT, settings.weights, cutting, plan.tokenizer.special_tokens]
    segments = [segment for shard in shards for segment in shard.segments]
    splits = [plan.recipe.sources[one.source].split for one in shards for _ in one.segments]
    first = documents = 0
    for stop, segment in enumerate(segments, 1):
        documents += segment.counts.documents
        full = documents >= settings.index_documents or stop - first == INDEX_SEGMENTS
        if full or stop == len(segments):
            own, fixed = segments[first:stop], splits[first:stop]
            key = digest([common, fixed, [one.documents for one in own]])[:32]
            yield first, IndexJob(key, own, fixed)
            first, documents = stop, 0


def _is_done(store: Store, job: IndexJob) -> bool:
    found = store.find_cached(paths.index(job.key), dict[str, SplitIndex])
    return found is not None and all(
        store.has(file) for index in found.values() for file in index.shard.files
    )
