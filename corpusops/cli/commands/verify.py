"""`corpusops verify`."""

import click

from corpusops.cli.options import DATASET, JSON, WORKERS, flag
from corpusops.cli.output import one_line, print_json, say
from corpusops.errors import DatasetError
from corpusops.report.figures import counted, size


@click.command()
@DATASET
@flag("--repair", "fix", help="Make damaged files again from the sources.")
@WORKERS
@JSON
def verify(dataset: str, fix: bool, workers: int | None, as_json: bool) -> None:
    """Check every digest and count of a version, and name each damaged file."""
    from corpusops.cli.progress import BuildMeter, Meter
    from corpusops.housekeeping.verify import Findings, verify
    from corpusops.store.catalog import locate_recipe

    store, name, recipe = locate_recipe(dataset)

    def check(name: str | None) -> Findings:
        with Meter("Verifying") as meter:
            return verify(store, name, meter.update)

    findings = check(name)
    version = findings.version
    tried = None
    # A manifest that was made again may bring more damaged files to light.
    while fix and not findings.ok and findings != tried:
        from corpusops.runner.repair import repair
        from corpusops.storage.cores import available_cores

        with BuildMeter() as meter:
            meter.note(f"Repairing {counted(len(findings.damaged), 'damaged file')}.")
            repair(store, findings, workers or available_cores(), meter.watch, recipe)
        tried, findings = findings, check(version)
    if as_json:
        print_json(findings)
    elif findings.ok:
        say(f"Version {version} is whole: {findings.files:,} files, {size(findings.bytes)}.")
    else:
        for damage in findings.damaged:
            say(one_line(f"{store.location(damage.path)} {damage.problem}"))
    if not findings.ok:
        raise DatasetError(
            f"Version {version} has {counted(len(findings.damaged), 'damaged file')}. "
            "`corpusops verify --repair` makes damaged files again from the sources."
        )
