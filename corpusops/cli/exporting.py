"""What the commands that export show: progress while they run, and then the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from corpusops.cli.output import print_table, say, warn
from corpusops.cli.progress import Meter
from corpusops.runner.export import run_export
from corpusops.runner.pool import run_workers
from corpusops.stages.export import stage
from corpusops.stages.export.steps import ExportProgress, ExportResult, PlannedExport
from corpusops.stages.plan.planned import Planned


def run_watched(planned: PlannedExport, workers: int) -> ExportResult:
    with _watching([planned]) as watch:
        return _warned(run_export(planned, workers, watch))


def run_recipe_exports(planned: Planned) -> list[ExportResult]:
    workers = stage.deal(planned)
    with _watching(stage.dealt_exports(planned)) as watch:
        run_workers(partial(stage.export, planned), workers, watch)
    return list(map(_warned, stage.finish(planned)))


@contextmanager
def _watching(exports: list[PlannedExport]) -> Iterator[Callable[[ExportProgress], None]]:
    done: dict[tuple[str, int], int] = {}
    with Meter("Exporting") as meter:

        def watch(progress: ExportProgress) -> None:
            done[progress.location, progress.worker] = progress.bytes_done
            meter.update(sum(done.values()), sum(one.pending_bytes for one in exports))

        for one in exports:
            if kept := one.parts - one.pending:
                meter.note(f"{one.location} has {kept:,} of its {one.parts:,} part(s) already.")
        yield watch


def _warned(result: ExportResult) -> ExportResult:
    for split in result.empty_splits:
        warn(f"The split {split} has no tokens, and is left out of the {result.format} export.")
    return result


def print_export(result: ExportResult) -> None:
    say(f"The {result.format} export of version {result.version} is complete at {result.location}")
    say(f"{result.files:,} files, {result.bytes / 1e6:,.1f} MB.\n")
    rows = "examples" if result.format == "parquet" else "documents"
    print_table(
        ("split", "parts", rows, "tokens"),
        ((name, one.parts, one.rows, one.tokens) for name, one in result.splits.items()),
    )
    say(f"\nFor the trainer's configuration:\n\n{result.configuration}")
