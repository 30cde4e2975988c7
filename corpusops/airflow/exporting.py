"""The tasks that write a recipe's `exports` once its version is published."""

from typing import Any

import msgspec
from airflow.sdk import Context

from corpusops.airflow import xcom
from corpusops.airflow.tasks import task_of_run
from corpusops.recipe.model import ExportFormat

_WORKERS = 32
"""For each format. An export only copies, and the list of workers must fit an XCom value."""


def plan_exports() -> list[tuple[ExportFormat, int, int]]:
    """Returns each export worker's format, number, and how many share the format."""
    with task_of_run() as (context, run):
        shares = []
        for format in _formats(context, run):
            planned = _planned(context, run, format)
            workers = min(run.workers, planned.parts, _WORKERS) if planned.pending else 0
            shares += [(format, worker, workers) for worker in range(workers)]
        return shares


def export(share: tuple[ExportFormat, int, int]) -> None:
    from corpusops.stages.export.steps import write_export

    format, worker, workers = share
    with task_of_run() as (context, run):
        planned = _planned(context, run, format)
        write_export(planned.dataset, planned.location, worker, workers)


def finish_exports() -> Any:
    """Returns each `ExportResult`, less its configuration, which names every file."""
    from corpusops.stages.export.steps import finish_export

    with task_of_run() as (context, run):
        results = []
        for format in _formats(context, run):
            planned = _planned(context, run, format)
            result = finish_export(planned.dataset, planned.location)
            results.append(msgspec.to_builtins(result) | {"configuration": ""})
            print(f"The {format} export is complete. For the trainer:\n{result.configuration}")
        return results


def _published(context: Context) -> Any:
    return context["ti"].xcom_pull(task_ids="publish", key=xcom.RESULT)


def _formats(context: Context, run: xcom.Run) -> list[ExportFormat]:
    return [] if _published(context)["trial"] else list(run.exports)


def _planned(context: Context, run: xcom.Run, format: ExportFormat) -> Any:
    """Planning again finds the stored plan, so no location has to travel between tasks."""
    from corpusops.stages.export.steps import plan_export

    result = _published(context)
    return plan_export(f"{result['location']}@{result['version']}", format, run.exports[format])
