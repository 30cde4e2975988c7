"""A run of a build as its runner tells of it, and the rates that follow from that."""

import datetime
import random
from typing import NamedTuple

from msgspec import Struct

from corpusops.formats import paths
from corpusops.formats.work import Plan
from corpusops.stages import pipeline
from corpusops.stages.ingest.progress import Progress
from corpusops.store.store import Store

STAGES = pipeline.task_names()
_SHOWN = [
    (pipeline.PLAN, "Lists the shards, and freezes the recipe for this run."),
    *((one.name, one.does) for one in pipeline.STAGES),
]
_TELLING = ("failed", "running", "retrying", "waiting", "not run", "done", "skipped")
"""The states of a task. Of several tasks, the one earliest here tells most."""
_SAMPLED_JOBS = 64
_JOBS = {"score": "fact", "annotate": "fact", "decide": "outcome"}
"""The stages whose kind of job is not the last that a plan has listed."""


class TaskState(Struct, frozen=True):
    stage: str
    worker: int
    """Negative where the stage has no workers, or none yet."""
    state: str
    tries: int = 1
    started: datetime.datetime | None = None
    error: str | None = None
    progress: Progress | None = None
    reported: datetime.datetime | None = None
    """When `progress` was taken."""

    @property
    def rank(self) -> int:
        return _TELLING.index(self.state)

    @property
    def seconds(self) -> float:
        """From the start of this try to its last report."""
        return (
            (self.reported - self.started).total_seconds() if self.reported and self.started else 0
        )

    @property
    def tokens_per_second(self) -> float:
        return self.progress.tokens / self.seconds if self.progress and self.seconds > 0 else 0

    @property
    def bytes_per_second(self) -> float:
        """Without the bytes of reused segments, which would promise too early an end."""
        if not self.progress or self.seconds <= 0 or not self.progress.tokens:
            return 0
        built = max(self.progress.segments_built, 1)
        fresh = built / (built + self.progress.segments_reused)
        return self.progress.bytes_done * fresh / self.seconds


class StageState(NamedTuple):
    name: str
    does: str
    state: str
    workers_done: int
    workers: int


class RunName(Struct, frozen=True):
    id: str
    state: str
    """`waiting`, `running`, `paused`, `done` or `failed`."""
    day: datetime.date | None = None
    """The day that it builds."""

    @property
    def live(self) -> bool:
        return self.state in ("waiting", "running", "paused")


class RunState(RunName, frozen=True):
    seconds: float | None = None
    """How long it has run, or ran."""
    started: datetime.datetime | None = None
    plan: str | None = None
    """The plan's id, once there is one."""
    version: str | None = None
    """What it published, once it has."""
    tasks: list[TaskState] = []
    trial: list[str] = []
    """What a trial changed, in words."""
    waits: list[str] = []
    """Why tasks that are due do not start."""

    @property
    def workers(self) -> list[TaskState]:
        return [task for task in self.tasks if task.stage == "ingest" and task.worker >= 0]

    def total(self, count: str) -> int:
        """One count of `Progress`, over all workers."""
        return sum(getattr(task.progress, count) for task in self.workers if task.progress)

    def silence(self, task: TaskState) -> float:
        """The seconds since a worker's last report."""
        if not (self.started and self.seconds and task.reported):
            return 0
        return self.seconds - (task.reported - self.started).total_seconds()

    def state_of(self, task: str) -> str:
        return min((one.state for one in self.tasks if one.stage == task), key=_TELLING.index)

    @property
    def stages(self) -> list[StageState]:
        stages = []
        for name, does in _SHOWN:
            if tasks := [one for one in self.tasks if one.stage == name]:
                state = min(tasks, key=lambda one: one.rank).state
                workers = [one.state for one in tasks if one.worker >= 0]
                stages.append(StageState(name, does, state, workers.count("done"), len(workers)))
        return stages


class Pace(NamedTuple):
    """Of all ingest workers. Bytes are stored ones, so compressed."""

    tokens_per_second: float
    bytes_per_second: float
    seconds_left: float | None
    """Until ingest ends. None unless it is running, and has shown its speed."""


def pace_of(run: RunState, loads: list[int]) -> Pace:
    """`loads` are the plan's, which hold for the workers that have not started too."""
    running = [task for task in run.workers if task.state == "running" and task.bytes_per_second]
    if running and run.live:
        speed = sum(task.bytes_per_second for task in running)
        tokens_speed = sum(task.tokens_per_second for task in running)
        # No worker takes over another's shards, so the slowest may end after all the rest.
        left = max((sum(loads) - run.total("bytes_done")) / speed, *map(_seconds_left, running))
    else:
        span, left = _span(run.workers), None
        speed = span and sum(task.bytes_per_second * task.seconds for task in run.workers) / span
        tokens_speed = span and run.total("tokens") / span
    return Pace(tokens_speed, speed, left)


class LaterStage(NamedTuple):
    name: str
    share_done: float | None
    seconds_left: float | None


def later_stage(store: Store, plan: Plan, run: RunState) -> LaterStage | None:
    """The stage under way after ingest. It reports nothing, so some of its jobs are looked for."""
    due = [one.name for one in run.stages if one.state not in ("done", "skipped")]
    if not due or due[0] in (pipeline.PLAN, "ingest"):
        return None
    tasks = (one for one in run.tasks if one.stage == due[0] and one.worker >= 0)
    start = min((one.started.timestamp() for one in tasks if one.started), default=None)
    jobs = store.find_cached(paths.plan(plan.id, "jobs"), dict[str, list[str]])
    if not (start and jobs and run.started and run.seconds):
        return LaterStage(due[0], None, None)
    own = jobs.get(_JOBS.get(due[0], list(jobs)[-1]), [])
    found = store.each(store.stat, random.Random(0).sample(own, min(len(own), _SAMPLED_JOBS)))
    done = sum(one.modified >= start for one in found if one)
    left = len(found) - done if plan.redo else found.count(None)
    spent = run.started.timestamp() + run.seconds - start
    share = done / (done + left) if done + left else None
    return LaterStage(due[0], share, spent * left / done if done else None)


def _seconds_left(task: TaskState) -> float:
    assert task.progress
    return (task.progress.bytes_total - task.progress.bytes_done) / task.bytes_per_second


def _span(workers: list[TaskState]) -> float:
    times = [(task.started, task.reported) for task in workers if task.started and task.reported]
    if not times:
        return 0
    return max((max(end for _, end in times) - min(start for start, _ in times)).total_seconds(), 0)
