"""What the commands that export show: progress while they run, and then the result."""

from corpusops.cli.output import print_table, say, warn
from corpusops.cli.progress import Meter
from corpusops.runner.export import run_export
from corpusops.stages.export.steps import ExportProgress, ExportResult, PlannedExport


def run_watched(planned: PlannedExport, workers: int) -> ExportResult:
    done: dict[int, int] = {}
    with Meter("Exporting") as meter:

        def watch(progress: ExportProgress) -> None:
            done[progress.worker] = progress.bytes_done
            meter.update(sum(done.values()), planned.pending_bytes)

        if kept := planned.parts - planned.pending:
            meter.note(f"{planned.location} has {kept:,} of its {planned.parts:,} part(s) already.")
        result = run_export(planned, workers, watch)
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
