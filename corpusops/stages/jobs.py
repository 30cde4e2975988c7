"""Work that fans out, and that is done once for each key."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Generic, TypeVar

import msgspec

from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.formats.version import digest
from corpusops.formats.work import Done
from corpusops.stages.pipeline import MAX_TASKS, Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

J = TypeVar("J")
R = TypeVar("R")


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
    scratch: bool = False
    """Whether only the later stages of the same run need its results, so that `gc` takes them."""
    about: Callable[[J], str] = lambda _: ""

    def path(self, job: J) -> str:
        # As a worker will read it, where a 1 in a float's field has become 1.0.
        dealt = msgspec.json.decode(msgspec.json.encode(job), type=self.job)
        return paths.job(self.name, digest([self.format, dealt])[:32], self.scratch)

    def pending(self, store: Store, jobs: Iterable[J], redo: bool = False) -> list[J]:
        """Each distinct job that has no usable result."""
        return self._pending(store, {self.path(job): job for job in jobs}, redo)

    def deal(self, planned: Planned, jobs: Iterable[J], bundle: Callable[[J], object] = id) -> int:
        """Store each worker's jobs. Returns how many workers have any.

        Neighbours with an equal `bundle` go to one worker.
        """
        pending = [list(own) for _, own in groupby(self.enlist(planned, jobs), bundle)]
        workers = min(planned.plan.workers, len(pending), MAX_TASKS)
        parts: dict[str, object] = {
            f"{self.name}-{worker}": list(chain(*pending[worker::workers]))
            for worker in range(workers)
        }
        planned.write(parts)
        return workers

    def dealt_to(self, planned: Planned, worker: int) -> list[J]:
        """Empty for a worker that got none, so that one stage can serve several kinds of job."""
        kind: Any = list
        return planned.find(f"{self.name}-{worker}", kind[self.job]) or []

    def work(
        self, planned: Planned, worker: int, report: Report, do: Callable[[Store, J], R]
    ) -> None:
        """Do a worker's jobs. A retry passes over those that its earlier try finished."""
        store, plan = planned
        for job in self.pending(store, self.dealt_to(planned, worker), plan.redo):
            self.keep(store, job, do(store, job))
            report(None)

    def run_here(self, planned: Planned, jobs: Iterable[J], do: Callable[[Store, J], R]) -> list[R]:
        """For a few jobs that a dealer needs the results of."""
        for job in self.enlist(planned, jobs):
            self.keep(planned.store, job, do(planned.store, job))
        return self.results(planned)

    def keep(self, store: Store, job: J, result: R) -> None:
        files = list(dict.fromkeys(self.files(result)))
        store.cache(self.path(job), Done(files, result, self.about(job)))

    def results_by_job(self, planned: Planned) -> Callable[[J], R]:
        found = dict(zip(jobs_of(planned)[self.name], self.results(planned), strict=True))
        return lambda job: found[self.path(job)]

    def results(self, planned: Planned) -> list[R]:
        """Of all the jobs that `deal` was given, in their order."""
        store, listed = planned.store, planned.read("jobs", dict[str, list[str]])[self.name]
        done = store.each(lambda path: store.read(path, self._done), listed)
        # Any of these that was marked as damaged has since been read whole, or made again.
        store.remember(damaged=[], whole=(file.path for one in done for file in one.files))
        return [one.result for one in done]

    def stored(self, store: Store, path: str) -> R | None:
        """A result by its path, whether or not its files are still there."""
        done = store.find_cached(path, self._done)
        return done.result if done else None

    def used(self, store: Store, results: list[str]) -> list[R]:
        """This kind's, of the results that a version was made from. Empty unless all are whole."""
        own = (path for path in results if path.startswith(f"{paths.JOBS}/{self.name}-"))
        found = [self.stored(store, path) for path in own]
        whole = [one for one in found if one and not any(map(store.problem_of, self.files(one)))]
        return whole if whole == found else []

    def enlist(self, planned: Planned, jobs: Iterable[J]) -> list[J]:
        """Note the jobs for `results` and for `gc`. Returns the pending ones."""
        listed = [(self.path(job), job) for job in jobs]
        own = {self.name: [path for path, _ in listed]}
        planned.write({"jobs": jobs_of(planned) | own})
        return self._pending(planned.store, dict(listed), planned.plan.redo)

    def _pending(self, store: Store, jobs: Mapping[str, J], redo: bool) -> list[J]:
        def is_done(path: str) -> bool:
            done = None if redo else store.find_cached(path, self._done)
            return done is not None and all(store.each(store.has, done.files))

        done = store.each(is_done, jobs)
        return [job for job, skip in zip(jobs.values(), done, strict=True) if not skip]

    @property
    def _done(self) -> type[Done[R]]:
        kind: Any = Done
        return kind[self.result]  # type: ignore[no-any-return]


def jobs_of(planned: Planned) -> dict[str, list[str]]:
    """The paths of the results that a plan's stages have asked for so far, by kind of job."""
    return planned.find("jobs", dict[str, list[str]]) or {}
