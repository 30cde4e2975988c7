"""`corpusops verify`."""

from typing import Annotated

import typer

from corpusops.cli.options import DatasetName, Json, Workers
from corpusops.cli.output import print_json, say
from corpusops.errors import DatasetError


def verify(
    dataset: DatasetName,
    fix: Annotated[
        bool, typer.Option("--repair", help="Make damaged files again from the sources.")
    ] = False,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Check every digest and count of a version, and name each damaged file."""
    from corpusops.cli.progress import BuildMeter, Meter
    from corpusops.housekeeping.verify import Verdict, verify
    from corpusops.store.catalog import locate_recipe

    store, name, recipe = locate_recipe(dataset)

    def check(name: str | None) -> Verdict:
        with Meter("Verifying") as meter:
            return verify(store, name, meter.update)

    verdict = check(name)
    version = verdict.version
    tried = None
    # A manifest that was made again may bring more damaged files to light.
    while fix and not verdict.ok and verdict != tried:
        from corpusops.runner.repair import repair
        from corpusops.storage.cores import available_cores

        with BuildMeter() as meter:
            meter.note(f"Repairing {len(verdict.damaged):,} damaged file(s).")
            repair(store, verdict, workers or available_cores(), meter.watch, recipe)
        tried, verdict = verdict, check(version)
    if as_json:
        print_json(verdict)
    elif verdict.ok:
        say(f"Version {version} is whole: {verdict.files:,} files, {verdict.bytes / 1e6:,.1f} MB.")
    else:
        for damage in verdict.damaged:
            say(f"{store.location(damage.path)} {damage.problem}")
    if not verdict.ok:
        raise DatasetError(
            f"Version {version} has {len(verdict.damaged):,} damaged file(s). "
            "`corpusops verify --repair` makes them again from the sources."
        )
