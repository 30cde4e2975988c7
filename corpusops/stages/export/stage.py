"""Running exports on workers, for the commands and for the stages that follow publish."""

from msgspec import Struct

from corpusops.stages.export.steps import (
    ExportResult,
    PlannedExport,
    finish_export,
    plan_export,
    write_export,
)
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.result import BuildResult
from corpusops.storage.base import Login
from corpusops.store.catalog import locate
from corpusops.store.erasures import read_ledger, refuse_if_erased
from corpusops.store.liveness import mark_ended
from corpusops.store.store import Store

MAX_WORKERS = 32
"""For a recipe. An export only copies, so more would gain nothing."""


class Exports(Struct, frozen=True):
    """Each worker takes its parts of every export in turn."""

    planned: list[PlannedExport]
    most_workers: int

    @property
    def workers(self) -> int:
        parts = max((one.parts for one in self.planned if one.pending), default=0)
        return min(parts, self.most_workers)

    def write(self, login: Login, worker: int, report: Report) -> None:
        """Reports the worker's number, and the bytes that it has written so far."""
        written = 0

        def advance(size: int) -> None:
            nonlocal written
            written += size
            report((worker, written))

        for one in self.planned:
            try:
                write_export(one.dataset, one.location, worker, self.workers, advance, login)
            finally:
                # An erase may have deleted the folder while this worker still had parts to store.
                store, version = locate(one.dataset, login)
                if version in read_ledger(store).successors:
                    Store(one.location, login).delete_folder("")
                    refuse_if_erased(store, version)

    def finish(self, login: Login) -> list[ExportResult]:
        return [finish_export(one.dataset, one.location, login) for one in self.planned]


def plan_exports(planned: Planned) -> None:
    store, plan = planned
    exports = [
        plan_export(f"{store.root}@{version}", format, place, login=store.login, by_hand=False)
        for version in planned.read("result", BuildResult).to_export
        for format, place in plan.recipe.exports.items()
    ]
    planned.write({"exports": Exports(exports, min(plan.workers, MAX_WORKERS))})


def exports_of(planned: Planned) -> Exports:
    return planned.read("exports", Exports)


def count_workers(planned: Planned) -> int:
    return exports_of(planned).workers


def export(planned: Planned, worker: int, report: Report) -> None:
    exports_of(planned).write(planned.store.login, worker, report)


def finish(planned: Planned) -> list[ExportResult]:
    results = exports_of(planned).finish(planned.store.login)
    mark_ended(planned.store, planned.plan.id)
    return results
