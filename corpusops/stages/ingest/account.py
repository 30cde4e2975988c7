"""The account stage: check what ingest made against the shards and `max_rejected`."""

from corpusops.errors import DatasetError, InputError, TransientError, counted, first_few
from corpusops.formats import paths
from corpusops.formats.version import Counts, Segment, ShardSegments, total
from corpusops.formats.work import Account, Plan, PlannedShard, Seal, Stopped
from corpusops.inputs.readers.interface import ADVICE, NOT_UTF8
from corpusops.stages.plan.planned import Planned
from corpusops.store.rejects import first_rejects
from corpusops.store.store import Store


def account(planned: Planned) -> None:
    store, plan = planned
    listed = planned.read("shards", list[PlannedShard])
    sealed = store.each(lambda one: _segments(store, plan, one), listed)
    shards = [
        ShardSegments(one.shard.source, one.shard.name, segments)
        for one, (segments, _) in zip(listed, sealed, strict=True)
    ]
    _check_counts(store, plan, shards, listed)
    planned.write({"account": Account(shards, sum(count for _, count in sealed))})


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


def _check_counts(
    store: Store, plan: Plan, shards: list[ShardSegments], listed: list[PlannedShard]
) -> None:
    counts = total(segment.counts for shard in shards for segment in shard.segments)
    limit = plan.recipe.max_rejected
    advice = "".join(f" {ADVICE[reason]}" for reason in counts.reasons if reason in ADVICE)
    if counts.exceeds(limit):
        faulty = [shard for shard in shards if any(one.rejects for one in shard.segments)]
        store.write(paths.STOPPED, Stopped(plan.id, plan.planned_at, limit, counts, faulty))
        where = {(one.shard.source, one.shard.name): one.shard.entry.location for one in listed}
        places = [
            f"{where[one.source, one.shard]}, line {one.line}, offset {one.offset}: {one.reason}"
            for one in first_rejects(store, faulty, 3)
        ]
        # Where a setting may be all that is lacking, leaving records out would be a loss.
        own = (total(one.counts for one in shard.segments) for shard in faulty)
        unread = any(one.rejected == one.records for one in own)
        if not (advice and (unread or set(counts.reasons) == {NOT_UTF8})):
            advice += (
                " Fix these files, or raise max_rejected in the recipe to publish without these "
                "records, which tokenizes nothing again."
            )
        raise InputError(
            f"{counts.rejected:,} of {counted(counts.records, 'record')} were rejected "
            f"({counts.rejected / counts.records:.3g}), and max_rejected is {limit:g}: "
            f"{_reasons(counts)}. The first:{first_few(places)}\n"
            f"`corpusops show` lists more.{advice}"
        )
    if not counts.documents:
        why = f"Of {counted(counts.records, 'record')}, {counts.empty:,} have an empty text"
        why += f" and {counts.rejected:,} were rejected: {_reasons(counts)}" * bool(counts.rejected)
        if not counts.records:
            why = f"There is no record in its {counted(len(shards), 'shard')}"
        raise InputError(f"The dataset would have no documents. {why}.{advice}")


def _reasons(counts: Counts) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in counts.reasons.items())
