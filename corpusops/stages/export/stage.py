"""A recipe's `exports`, as the stages that follow publish."""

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
from corpusops.store.liveness import mark_ended

MAX_WORKERS = 32
"""An export only copies, so more would gain nothing."""


def plan_exports(planned: Planned) -> list[PlannedExport]:
    store, plan = planned
    result = planned.read("result", BuildResult)
    return [
        plan_export(f"{store.root}@{version}", format, place, login=store.login)
        for version in result.to_export
        for format, place in plan.recipe.exports.items()
    ]


def deal(planned: Planned) -> int:
    planned.write({"exports": (exports := plan_exports(planned))})
    return _workers(planned, exports)


def export(planned: Planned, worker: int, report: Report) -> None:
    """Each worker takes its parts of every format in turn."""
    exports = planned.read("exports", list[PlannedExport])
    workers = _workers(planned, exports)
    for one in exports:
        write_export(one.dataset, one.location, worker, workers, report, planned.store.login)


def finish(planned: Planned) -> list[ExportResult]:
    store, plan = planned
    exports = planned.read("exports", list[PlannedExport])
    done = [finish_export(one.dataset, one.location, store.login) for one in exports]
    mark_ended(store, plan.id)
    return done


def _workers(planned: Planned, exports: list[PlannedExport]) -> int:
    parts = max((one.parts for one in exports if one.pending), default=0)
    return min(planned.plan.workers, parts, MAX_WORKERS)
