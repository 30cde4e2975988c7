"""One export's steps in turn."""

from collections.abc import Callable
from functools import partial

from corpusops.runner.pool import run_workers
from corpusops.stages.export.steps import (
    ExportProgress,
    ExportResult,
    PlannedExport,
    finish_export,
    write_export,
)
from corpusops.stages.pipeline import Report


def run_export(
    planned: PlannedExport, workers: int, watch: Callable[[ExportProgress], None] = lambda _: None
) -> ExportResult:
    """`watch` is given each worker's progress as it changes."""
    if planned.pending:
        workers = min(workers, planned.parts)
        run_workers(partial(_write, planned, workers), workers, watch)
    return finish_export(planned.dataset, planned.location)


def _write(planned: PlannedExport, workers: int, worker: int, report: Report) -> None:
    write_export(planned.dataset, planned.location, worker, workers, report)
