"""What the commands that export show: progress while they run, and then the result."""

from functools import partial

from corpusops.cli.output import print_table, say, warn
from corpusops.cli.progress import Meter
from corpusops.report.figures import counted, size
from corpusops.runner.pool import run_workers
from corpusops.stages.export import steps
from corpusops.stages.export.stage import plan_exports
from corpusops.stages.export.steps import ExportProgress, ExportResult, PlannedExport
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned


def run_recipe_exports(planned: Planned) -> list[ExportResult]:
    return [run_export(one, planned.plan.workers) for one in plan_exports(planned)]


def run_export(export: PlannedExport, workers: int) -> ExportResult:
    workers, done = min(workers, export.parts) if export.pending else 0, {}
    with Meter("Exporting") as meter:

        def watch(progress: ExportProgress) -> None:
            done[progress.worker] = progress.bytes_done
            meter.update(sum(done.values()), export.pending_bytes)

        if kept := export.parts - export.pending:
            meter.note(
                f"{export.location} has {kept:,} of its {counted(export.parts, 'part')} already."
            )
        run_workers(partial(_write, export, workers), workers, watch)
    result = steps.finish_export(export.dataset, export.location)
    for split in result.empty_splits:
        warn(f"The split {split} has no tokens, and is left out of the {result.format} export.")
    return result


def _write(export: PlannedExport, workers: int, worker: int, report: Report) -> None:
    steps.write_export(export.dataset, export.location, worker, workers, report)


def print_export(result: ExportResult) -> None:
    say(f"The {result.format} export of version {result.version} is complete at {result.location}")
    say(f"{counted(result.files, 'file')}, {size(result.bytes)}.\n")
    rows = "examples" if result.format == "parquet" else "documents"
    print_table(
        ("split", "parts", rows, "tokens"),
        ((name, one.parts, one.rows, one.tokens) for name, one in result.splits.items()),
    )
    say(f"\nFor the trainer's configuration:\n\n{result.configuration}")
