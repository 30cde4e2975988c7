"""Dedup's stages: `sift` and `compare` fan out over hashes, and the others over groups."""

from itertools import chain, islice
from typing import Any

from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.formats.version import placed
from corpusops.formats.work import Account
from corpusops.stages.annotate.wanted import SIGNATURE
from corpusops.stages.dedup import links, marks
from corpusops.stages.dedup.bands import Slots, divide_slots, lanes_of
from corpusops.stages.dedup.keys import KeysJob, send_keys
from corpusops.stages.dedup.links import CompareJob, Gathered, GatherJob
from corpusops.stages.dedup.marks import MarksJob
from corpusops.stages.dedup.matching import tolerance_of
from corpusops.stages.dedup.records import SignedGroup, SignedSegment
from corpusops.stages.dedup.resolving import ResolveJob, resolve
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exchange import store_listing
from corpusops.stages.select.groups import Group, Grouped
from corpusops.stages.select.judge import JUDGE

MARKS = Jobs("mark", 1, MarksJob, File, lambda file: [file])
SIFTINGS = Jobs("sift", 1, Slots, File, lambda file: [file])
KEYS = Jobs("keys", 2, KeysJob, File, lambda file: [file])
COMPARISONS = Jobs("compare", 2, CompareJob, File, lambda file: [file])
GATHERINGS = Jobs(
    "gather",
    2,
    GatherJob,
    Gathered,
    lambda both: [one.file for one in (both.held_out, both.train) if one],
)
RESOLUTIONS = Jobs("resolve", 2, ResolveJob, list[File | None], lambda files: filter(None, files))


def deal_marks(planned: Planned) -> int:
    groups, lanes = _groups(planned), lanes_of(_threshold(planned))
    planned.write({"signed": groups})
    return MARKS.deal(planned, (MarksJob(one, lane) for one in groups for lane in lanes))


def mark(planned: Planned, worker: int, report: Report) -> None:
    MARKS.work(planned, worker, report, marks.send_marks)


def deal_siftings(planned: Planned) -> int:
    return SIFTINGS.deal(planned, chain(*_divided(planned, MARKS, marks.SIFT_BYTES)))


def sift(planned: Planned, worker: int, report: Report) -> None:
    SIFTINGS.work(planned, worker, report, marks.sift)


def deal_keys(planned: Planned) -> int:
    groups, lanes = planned.read("signed", list[SignedGroup]), lanes_of(_threshold(planned))
    results = iter(SIFTINGS.results(planned))
    listings = [
        store_listing(planned, list(islice(results, len(own))))
        for own in _divided(planned, MARKS, marks.SIFT_BYTES)
    ]
    jobs = (
        KeysJob(group, lane, listing, at, len(groups))
        for at, group in enumerate(groups)
        for lane, listing in zip(lanes, listings, strict=True)
    )
    return KEYS.deal(planned, jobs)


def bucket(planned: Planned, worker: int, report: Report) -> None:
    KEYS.work(planned, worker, report, send_keys)


def deal_comparisons(planned: Planned) -> int:
    divided = chain(*_divided(planned, KEYS, links.COMPARE_BYTES))
    tolerance = tolerance_of(_threshold(planned))
    return COMPARISONS.deal(planned, (CompareJob(slots, tolerance) for slots in divided))


def compare(planned: Planned, worker: int, report: Report) -> None:
    COMPARISONS.work(planned, worker, report, links.compare)


def deal_gatherings(planned: Planned) -> int:
    listing = store_listing(planned, COMPARISONS.results(planned))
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

    def signed(group: Group) -> list[SignedSegment]:
        return [
            SignedSegment(file, place.source * by_source, trains[place.source])
            for place, facts in zip(group.segments, group.facts, strict=True)
            if (file := facts.get(SIGNATURE))
        ]

    near, empty = _threshold(planned) is not None, plan.tokenizer.special_tokens
    groups = zip(planned.read("groups", Grouped).groups, JUDGE.results(planned), strict=True)
    return [SignedGroup(signed(one), judged.verdicts, near, empty) for one, judged in groups]


def _divided(planned: Planned, senders: Jobs[Any, File], job_bytes: int) -> list[list[Slots]]:
    """For each lane, the slots of each job that receives what the groups sent."""
    lanes, sent = lanes_of(_threshold(planned)), senders.results(planned)
    return [
        divide_slots(planned, lane, sent[at :: len(lanes)], job_bytes)
        for at, lane in enumerate(lanes)
    ]
