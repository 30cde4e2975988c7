"""Work that fans out, and that is done once for each key."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Generic, TypeVar

from corpusops.formats import paths
from corpusops.formats.version import File, digest
from corpusops.formats.work import Done
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

J = TypeVar("J")
R = TypeVar("R")

MAX_WORKERS = 256
"""These jobs are hundreds of times faster than ingest, so more tasks would only queue."""


@dataclass(frozen=True)
class Jobs(Generic[J, R]):
    """One kind of job. Its record is all that a job may depend on, and is hashed whole."""

    name: str
    format: int
    """Raised when the same job would give another result."""
    job: type[J]
    result: type[R]
    files: Callable[[R], Iterable[File]]
    """The data files that a result stands on. Once one is gone, the job is done again."""

    def path(self, job: J) -> str:
        return paths.job(self.name, digest([self.format, job])[:32])

    def pending(self, store: Store, jobs: Iterable[J], redo: bool = False) -> list[J]:
        """Each distinct job that has no usable result."""
        return self._pending(store, {self.path(job): job for job in jobs}, redo)

    def deal(self, planned: Planned, jobs: Iterable[J], bundle: Callable[[J], object] = id) -> int:
        """Store each worker's jobs. Returns how many workers have any.

        Neighbours with an equal `bundle` go to one worker.
        """
        store, plan = planned
        listed = [(self.path(job), job) for job in jobs]
        bundles = groupby(self._pending(store, dict(listed), plan.redo), bundle)
        pending = [list(own) for _, own in bundles]
        workers = min(plan.workers, len(pending), MAX_WORKERS)
        parts: dict[str, object] = {
            f"{self.name}-{worker}": list(chain(*pending[worker::workers]))
            for worker in range(workers)
        }
        parts["jobs"] = jobs_of(planned) | {self.name: [path for path, _ in listed]}
        planned.write(parts)
        return workers

    def dealt_to(self, planned: Planned, worker: int) -> list[J]:
        """Empty for a worker that got none, so that one stage can serve several kinds of job."""
        kind: Any = list
        path = paths.plan(planned.plan.id, f"{self.name}-{worker}")
        return planned.store.find(path, kind[self.job]) or []

    def keep(self, store: Store, job: J, result: R) -> None:
        store.cache(self.path(job), Done(list(dict.fromkeys(self.files(result))), result))

    def results(self, planned: Planned) -> list[R]:
        """Of all the jobs that `deal` was given, in their order."""
        store, listed = planned.store, planned.read("jobs", dict[str, list[str]])[self.name]
        return store.each(lambda path: store.read(path, self._done).result, listed)

    def _pending(self, store: Store, jobs: Mapping[str, J], redo: bool) -> list[J]:
        def is_done(path: str) -> bool:
            done = None if redo else store.find_cached(path, self._done)
            return done is not None and all(map(store.has, done.files))

        done = store.each(is_done, jobs)
        return [job for job, skip in zip(jobs.values(), done, strict=True) if not skip]

    @property
    def _done(self) -> type[Done[R]]:
        kind: Any = Done
        return kind[self.result]  # type: ignore[no-any-return]


def jobs_of(planned: Planned) -> dict[str, list[str]]:
    """The paths of the results that a plan's stages have asked for so far, by kind of job."""
    return planned.store.find(paths.plan(planned.plan.id, "jobs"), dict[str, list[str]]) or {}
