"""What the commands that export show: progress while they run, and then the result."""

from functools import partial

from corpusops.cli.output import print_table, say, warn
from corpusops.cli.progress import Meter
from corpusops.errors import counted
from corpusops.report.figures import size
from corpusops.runner.pool import run_workers
from corpusops.stages.export.stage import Exports
from corpusops.stages.export.steps import ExportResult
from corpusops.storage.base import DEFAULT_LOGIN


def run_exports(exports: Exports) -> list[ExportResult]:
    total = sum(one.pending_bytes for one in exports.planned)
    written: dict[int, int] = {}
    with Meter("Exporting") as meter:

        def watch(progress: tuple[int, int]) -> None:
            written.update([progress])
            meter.update(sum(written.values()), total)

        for one in exports.planned:
            if kept := one.parts - one.pending:
                parts = counted(one.parts, "part")
                meter.note(f"{one.location} has {kept:,} of its {parts} already.")
        run_workers(partial(exports.write, DEFAULT_LOGIN), exports.workers, watch)
    results = exports.finish(DEFAULT_LOGIN)
    for result in results:
        for split in result.empty_splits:
            warn(f"The split {split} has no tokens, and is left out of the {result.format} export.")
    return results


def print_export(result: ExportResult) -> None:
    say(f"The {result.format} export of version {result.version} is complete at {result.location}")
    say(f"{counted(result.files, 'file')}, {size(result.bytes)}.\n")
    rows = "examples" if result.format == "parquet" else "documents"
    print_table(
        ("split", "parts", rows, "tokens"),
        ((name, one.parts, one.rows, one.tokens) for name, one in result.splits.items()),
    )
    reader = "a recipe that reads it" if result.format == "jsonl" else "the trainer's configuration"
    say(f"\nFor {reader}:\n\n{result.configuration}")
