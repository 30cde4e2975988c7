"""Dedup's four stages: their jobs, and how those are dealt. Only undecided days get any."""

from functools import cache
from itertools import chain, takewhile

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import DatasetError
from corpusops.formats.file import File
from corpusops.formats.version import digest
from corpusops.spans import edges_of
from corpusops.stages.dedup import outcomes
from corpusops.stages.dedup.order import Order, Part, order_of
from corpusops.stages.dedup.outcomes import Outcome
from corpusops.stages.exchange import Inbox
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import MAX_TASKS, Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

_WORKER_DOCUMENTS = 20_000
"""Fewer are not worth the start of another process."""
_CANDIDATE_JOBS = 7
"""Each reads every signature, so more would mostly make more requests."""


class Step(Struct, frozen=True):
    inputs: str
    """A digest of what the stages before have left in the plan."""
    own: list[int]
    """Its bands, the start and stop of its ranks, or its partitions."""


class Clusters(Struct, frozen=True):
    files: list[File]
    """For each part, its candidates: their rank, shared bands and cluster's root."""
    partitions: int


CANDIDATES = Jobs("candidates", 2, Step, list[File], list, scratch=True)
CLUSTERS = Jobs("clusters", 2, Step, Clusters, lambda clusters: clusters.files, scratch=True)
COLLECTED = Jobs("collected", 2, Step, list[File], list, scratch=True)
VERIFIED = Jobs("verified", 2, Step, list[File], list, scratch=True)
OUTCOMES = Jobs("outcome", 2, str, Outcome, lambda one: filter(None, [one.file, one.later_copies]))


def deal_candidates(planned: Planned) -> int:
    order = order_of(planned)
    pending = set(OUTCOMES.pending(planned.store, order.keys, planned.plan.redo))
    days = {part.day for part, key in zip(order.parts, order.keys, strict=True) if key in pending}
    decided = sum(1 for _ in takewhile(lambda part: part.day not in days, order.parts))
    files = [one.file for one in OUTCOMES.run_here(planned, order.keys[:decided], _gone)]
    planned.write({"order": (order := replace(order, decided=files))})
    bands = range(1 + order.comparison.bands) if pending else []
    return CANDIDATES.deal(planned, _steps(planned, order, order, list(bands), _CANDIDATE_JOBS))


def find_candidates(planned: Planned, worker: int, report: Report) -> None:
    from corpusops.stages.dedup.candidates import find_candidates

    order = planned.read("order", Order)
    CANDIDATES.work(
        planned, worker, report, lambda store, job: find_candidates(store, order, job.own)
    )


def deal_collections(planned: Planned) -> int:
    order, found = planned.read("order", Order), CANDIDATES.results(planned)

    def cluster(store: Store, _: Step) -> Clusters:
        from corpusops.stages.dedup.clusters import cluster

        return Clusters(*cluster(store, order, list(chain(*found)), planned.plan.workers))

    jobs = [Step(digest([order, found]), [planned.plan.workers])] * bool(found)
    made = CLUSTERS.run_here(planned, jobs, cluster)
    # By segment, so that workers can share a large part.
    edges = edges_of([one.count for part in order.parts for one in part.segments])
    segments = list(range(len(edges) - 1)) if made and made[0].partitions else []
    steps = _steps(planned, order, [order, made], segments, MAX_TASKS)
    ranks = (edges[[one.own[0], one.own[-1] + 1]].tolist() for one in steps)
    return COLLECTED.deal(
        planned, (replace(one, own=own) for one, own in zip(steps, ranks, strict=True))
    )


def collect(planned: Planned, worker: int, report: Report) -> None:
    def do(store: Store, job: Step) -> list[File]:
        from corpusops.stages.dedup.collecting import collect

        (clusters,) = CLUSTERS.results(planned)
        order, ranks = planned.read("order", Order), range(*job.own)
        return collect(store, order, clusters.files, clusters.partitions, ranks)

    COLLECTED.work(planned, worker, report, do)


def deal_partitions(planned: Planned) -> int:
    inputs = digest([planned.read("order", Order), COLLECTED.results(planned)])
    partitions = sum(one.partitions for one in CLUSTERS.results(planned))
    # Each job leaves a file, from which every part has to fetch its rows.
    runs = np.array_split(range(partitions), min(partitions, MAX_TASKS)) if partitions else []
    return VERIFIED.deal(planned, (Step(inputs, own.tolist()) for own in runs))


def verify(planned: Planned, worker: int, report: Report) -> None:
    @cache
    def inputs() -> tuple[Order, Inbox]:
        (clusters,), files = CLUSTERS.results(planned), list(chain(*COLLECTED.results(planned)))
        return planned.read("order", Order), Inbox(planned.store, files, clusters.partitions)

    def do(store: Store, job: Step) -> list[File]:
        from corpusops.stages.dedup.verifying import verify

        return verify(store, *inputs(), job.own)

    VERIFIED.work(planned, worker, report, do)


def deal_outcomes(planned: Planned) -> int:
    return OUTCOMES.deal(planned, planned.read("order", Order).keys)


def decide(planned: Planned, worker: int, report: Report) -> None:
    order = planned.read("order", Order)
    verified = Inbox(planned.store, list(chain(*VERIFIED.results(planned))), len(order.parts))

    def do(store: Store, key: str) -> Outcome:
        if (number := order.keys.index(key)) < len(order.decided):
            return _gone(store, key)
        return outcomes.decide(store, order, verified, number)

    OUTCOMES.work(planned, worker, report, do)


def outcomes_of(planned: Planned) -> list[tuple[int, Part, Outcome]]:
    """Each with its part, and that part's group."""
    if not planned.plan.recipe.compares:
        return []
    order = planned.read("order", Order)
    return list(zip(order.groups, order.parts, OUTCOMES.results(planned), strict=True))


def _steps(
    planned: Planned, order: Order, inputs: object, items: list[int], most: int
) -> list[Step]:
    """Runs of the items, one for each worker. There are so few, as each leaves a record."""
    worthwhile = 1 + int(order.edges[-1]) // _WORKER_DOCUMENTS
    workers, key = min(planned.plan.workers, len(items), worthwhile, most), digest(inputs)
    return [Step(key, own.tolist()) for own in np.array_split(items, workers)] if items else []


def _gone(store: Store, key: str) -> Outcome:
    raise DatasetError(
        "What dedup decided for an earlier day was deleted during this run. Build again."
    )
