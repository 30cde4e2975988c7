"""How far each shard of a run has come.

A worker goes through its shares in order, so its report places all of them, and no file need be
read for each. The few shards on a page are then held against what is stored, which is the truth.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from corpusops.formats import paths
from corpusops.formats.version import Counts, total
from corpusops.formats.work import Plan, PlannedShard, Seal, Share
from corpusops.report.paging import ListPart, part_of
from corpusops.report.runs import RunState, TaskState
from corpusops.stages.ingest.progress import Reached
from corpusops.store.store import Store

SHARDS = 20
_ORDER = ("failed", "reading", "stopped", "waiting", "done", "reused")


class ShardState(NamedTuple):
    planned: PlannedShard
    state: str
    share_done: float
    workers: list[int]
    checkpoint: Reached | None = None
    """The last that a worker told of."""
    counts: Counts | None = None
    """Once the shard is whole."""

    @property
    def name(self) -> str:
        return f"{self.planned.shard.source}/{self.planned.shard.name}"


class _Turn(NamedTuple):
    """One worker's part of a shard."""

    worker: int
    state: str
    bytes_done: int


def shards_of(
    store: Store, plan: Plan, run: RunState, page: int
) -> tuple[ListPart[ShardState], list[tuple[str, int]]]:
    """A page of shards, those in trouble first, and how many of all there are in each state."""
    states = _reported(store, plan, run)
    part = part_of(states, page, SHARDS)
    states[part.start : part.stop] = rows = _stored(store, plan, run, part.rows)
    tally = Counter(one.state for one in states)
    return replace(part, rows=_ordered(rows)), [(one, tally[one]) for one in _ORDER if tally[one]]


def locations_of(store: Store, plan: Plan) -> dict[tuple[str, str], str]:
    """By source and name."""
    shards = [one.shard for one in _dealt(store, plan.id, len(plan.loads))[0]]
    return {(one.source, one.name): one.entry.location for one in shards}


def _ordered(states: Iterable[ShardState]) -> list[ShardState]:
    return sorted(states, key=lambda one: _ORDER.index(one.state))


def _reported(store: Store, plan: Plan, run: RunState) -> list[ShardState]:
    shards, dealt = _dealt(store, plan.id, len(plan.loads))
    tasks = {task.worker: task for task in run.workers}
    turns: dict[str, list[_Turn]] = defaultdict(list)
    for worker, shares in enumerate(dealt):
        task = tasks.get(worker, TaskState("ingest", worker, "waiting"))
        for share, turn in zip(shares, _turns(task, shares), strict=True):
            turns[share.planned.key].append(turn)
    return _ordered(_state(planned, turns[planned.key]) for planned in shards)


def _stored(
    store: Store, plan: Plan, run: RunState, shown: Iterable[ShardState]
) -> list[ShardState]:
    """Each with its counts if it is sealed, and else with its last checkpoint."""
    told = [one for task in run.workers if task.progress for one in task.progress.checkpoints]
    last = {one.shard: one for one in sorted(told, key=lambda one: one.offset)}
    failed = {task.worker for task in run.workers if task.error}

    def look(one: ShardState) -> ShardState:
        if (segments := one.planned.segments) is None:
            seal = store.find_cached(paths.seal(one.planned.key), Seal)
            if seal and (one.state == "done" or _counts_for(seal, plan, run, one.planned)):
                one, segments = one._replace(state="done", share_done=1), seal.segments
            else:
                # A worker lists only the first few shards that it could not read.
                lost = one.state == "done" and not failed.isdisjoint(one.workers)
                state = "failed" if lost else one.state
                return one._replace(state=state, checkpoint=last.get(one.name))
        return one._replace(counts=total(segment.counts for segment in segments))

    return store.each(look, shown)


def _counts_for(seal: Seal, plan: Plan, run: RunState, planned: PlannedShard) -> bool:
    """A redo ignores an earlier run's work, and a run that has ended gains nothing from later."""
    if seal.planned_at < plan.planned_at:
        return not planned.redo
    return seal.planned_at == plan.planned_at or run.live


@lru_cache(4)
def _dealt(
    store: Store, plan_id: str, workers: int
) -> tuple[list[PlannedShard], list[list[Share]]]:
    """Kept between refreshes, as a plan never changes."""
    return store.read(paths.plan(plan_id, "shards"), list[PlannedShard]), store.each(
        lambda worker: store.read(paths.plan(plan_id, f"ingest-{worker}"), list[Share]),
        range(workers),
    )


def _turns(task: TaskState, shares: list[Share]) -> list[_Turn]:
    progress, turns = task.progress, []
    passed = progress.shards_done if progress else len(shares) * (task.state == "done")
    for at, share in enumerate(shares[:passed]):
        damaged = progress and at in progress.unreadable
        turns.append(_Turn(task.worker, *(("failed", 0) if damaged else ("done", share.load))))
    if progress and passed < len(shares):
        done = progress.bytes_done - sum(share.load for share in shares[:passed])
        turns.append(_Turn(task.worker, "reading" if task.state == "running" else "stopped", done))
    return turns + [_Turn(task.worker, "waiting", 0)] * (len(shares) - len(turns))


def _state(planned: PlannedShard, turns: list[_Turn]) -> ShardState:
    if planned.segments is not None:
        return ShardState(planned, "reused", 1, [])
    state = min((turn.state for turn in turns), key=_ORDER.index)
    done = sum(turn.bytes_done for turn in turns) / max(planned.shard.entry.size, 1)
    return ShardState(planned, state, 1 if state == "done" else done, [one.worker for one in turns])
