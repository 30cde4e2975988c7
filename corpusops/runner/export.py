"""An export's steps in turn, as the DAG runs them."""

from collections.abc import Callable, Iterator
from functools import partial

from corpusops.recipe.model import Recipe
from corpusops.runner.pool import Report, run_workers
from corpusops.stages.export.steps import (
    ExportProgress,
    ExportResult,
    PlannedExport,
    finish_export,
    plan_export,
    write_export,
)


def run_export(
    planned: PlannedExport, workers: int, watch: Callable[[ExportProgress], None] = lambda _: None
) -> ExportResult:
    """`watch` is given each worker's progress as it changes."""
    if planned.pending:
        workers = min(workers, planned.parts)
        run_workers(partial(_write, planned, workers), workers, watch)
    return finish_export(planned.dataset, planned.location)


def planned_exports(recipe: Recipe, version: str) -> Iterator[PlannedExport]:
    """A recipe's `exports`, each planned as its turn comes."""
    for format, place in recipe.exports.items():
        yield plan_export(f"{recipe.output}@{version}", format, place)


def _write(planned: PlannedExport, workers: int, worker: int, report: Report) -> None:
    write_export(planned.dataset, planned.location, worker, workers, report)
