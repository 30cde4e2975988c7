"""Dedup's stages: `bucket` and `gather` fan out over groups, and `compare` over hashes."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.formats.version import placed
from corpusops.formats.work import Account
from corpusops.stages.curate.dedup import links
from corpusops.stages.curate.dedup.keys import Keys, KeysJob, lanes_of, send_keys
from corpusops.stages.curate.dedup.links import CompareJob, Gathered, GatherJob
from corpusops.stages.curate.dedup.matching import tolerance_of
from corpusops.stages.curate.dedup.records import SignedGroup, SignedSegment
from corpusops.stages.curate.dedup.resolving import ResolveJob, resolve
from corpusops.stages.curate.groups import Grouped
from corpusops.stages.curate.judge import JUDGE
from corpusops.stages.curate.scan import signatures_of
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

KEYS = Jobs("keys", 1, KeysJob, Keys, lambda keys: [keys.file])
COMPARISONS = Jobs("compare", 1, CompareJob, File, lambda file: [file])
GATHERINGS = Jobs(
    "gather",
    2,
    GatherJob,
    Gathered,
    lambda both: [one.file for one in (both.held_out, both.train) if one],
)
RESOLUTIONS = Jobs("resolve", 2, ResolveJob, list[File | None], lambda files: filter(None, files))


def deal_keys(planned: Planned) -> int:
    groups = _groups(planned)
    lanes = lanes_of(_threshold(planned), len(groups))
    planned.write({"signed": groups})
    jobs = (KeysJob(one, lane, len(groups) == 1) for one in groups for lane in lanes)
    return KEYS.deal(planned, jobs)


def bucket(planned: Planned, worker: int, report: Report) -> None:
    KEYS.work(planned, worker, report, send_keys)


def deal_comparisons(planned: Planned) -> int:
    return COMPARISONS.deal(planned, _comparisons(planned))


def compare(planned: Planned, worker: int, report: Report) -> None:
    COMPARISONS.work(planned, worker, report, links.compare)


def deal_gatherings(planned: Planned) -> int:
    listing = _listing(planned.store, COMPARISONS.results(planned))
    groups = planned.read("signed", list[SignedGroup])
    jobs = (GatherJob(listing, at, len(groups), group) for at, group in enumerate(groups))
    return GATHERINGS.deal(planned, jobs)


def gather(planned: Planned, worker: int, report: Report) -> None:
    GATHERINGS.work(planned, worker, report, links.gather)


def duplicates_of(planned: Planned) -> list[File | None]:
    """Decide who is kept. For each group, what `apply_duplicates` takes."""
    segments = [
        (place.segment.counts.documents, number, place.first_line)
        for number, shard in enumerate(planned.read("account", Account).shards)
        for place in placed([shard])
    ]
    sizes = [one.verdicts.size // VERDICT.itemsize for one in JUDGE.results(planned)]
    tolerance = tolerance_of(_threshold(planned))
    job = ResolveJob(GATHERINGS.results(planned), sizes, segments, tolerance)
    return RESOLUTIONS.run_here(planned, [job], resolve)[0]


def _threshold(planned: Planned) -> float | None:
    dedup = planned.plan.recipe.curate.dedup
    return dedup.threshold if dedup and dedup.mode == "near" else None


def _groups(planned: Planned) -> list[SignedGroup]:
    plan = planned.plan
    dedup, mix = plan.recipe.curate.dedup, plan.recipe.curate.mix
    by_source = dedup is not None and dedup.within == "source"
    trains = {
        name: source.repeat != 0 and (not mix or mix.shares.get(name, 0) > 0)
        for name, source in plan.recipe.sources.items()
    }
    places = placed(planned.read("account", Account).shards)
    segments = (
        SignedSegment(file, place.source * by_source, trains[place.source]) if file else None
        for file, place in zip(signatures_of(planned), places, strict=True)
    )
    near, empty = _threshold(planned) is not None, plan.tokenizer.special_tokens
    groups = zip(planned.read("groups", Grouped).groups, JUDGE.results(planned), strict=True)
    return [
        SignedGroup(
            list(filter(None, islice(segments, len(one.segments)))), judged.verdicts, near, empty
        )
        for one, judged in groups
    ]


def _comparisons(planned: Planned) -> Iterator[CompareJob]:
    threshold = _threshold(planned)
    groups = planned.read("signed", list[SignedGroup])
    lanes, sent = lanes_of(threshold, len(groups)), KEYS.results(planned)
    for at, lane in enumerate(lanes):
        own = sent[at :: len(lanes)]
        listing = _listing(planned.store, [one.file for one in own])
        wanted = -(-sum(one.count for one in own) // links.JOB_KEYS)
        jobs = min(wanted, lane.slots)
        for job in range(jobs):
            first, stop = (lane.slots * edge // jobs for edge in (job, job + 1))
            yield CompareJob(listing, lane.slots, first, stop, tolerance_of(threshold))


def _listing(store: Store, files: Sequence[File]) -> File:
    return store.put_once("keys", msgspec.json.encode(files))
