"""Keeping an output whole and small: `verify` and `gc`."""

import click
from msgspec.structs import asdict

from corpusops.cli.options import DATASET, FROM_0, JSON, WORKERS, flag, json_result
from corpusops.cli.output import one_line, print_json, print_names, say
from corpusops.errors import DatasetError, UsageError, counted
from corpusops.report.figures import size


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


@click.command()
@DATASET
@click.option(
    "--keep", type=FROM_0, required=True, metavar="N", help="How many of the newest versions stay."
)
@click.option(
    "--exports", type=FROM_0, metavar="M", help="Keep only so many exports of each format."
)
@flag("--drop-dated", help="Let versions that a date points at go too.")
@flag("--drop-unpublished", help="Let held versions and unfinished runs' work go too.")
@flag("--delete", help="Delete, and not just list.")
@json_result
def gc(
    dataset: str,
    keep: int,
    exports: int | None,
    drop_dated: bool,
    drop_unpublished: bool,
    delete: bool,
) -> object:
    """List, or delete, what no kept version needs. `latest` is always kept."""
    from corpusops.housekeeping.collect import collect
    from corpusops.housekeeping.old_exports import old_exports
    from corpusops.store.catalog import locate
    from corpusops.store.exports import delete_export

    store, version = locate(dataset)
    if version:
        raise UsageError(f"gc works on a whole output. Leave out @{version}.")
    # First, as some exports are known only by the recipes of the versions that go.
    old = {} if exports is None else old_exports(store, exports)
    garbage = collect(
        store, keep, drop_dated=drop_dated, drop_unpublished=drop_unpublished, delete=delete
    )
    for export in old if delete else ():
        delete_export(store, export)
    verb = "Deleted" if delete else "Would delete"
    say(
        f"{verb} {counted(len(garbage.dropped), 'version')} and "
        f"{counted(len(garbage.files), 'file')}, {size(garbage.bytes)}."
    )
    if exports is not None:
        say(f"{verb} {counted(len(old), 'export')}, {size(sum(old.values()))}.")
    folders = [export.folder(store).root for export in old]
    print_names(Kept=garbage.kept, Dropped=garbage.dropped, Files=garbage.files, Exports=folders)
    if garbage.unpublished_bytes:
        say(
            f"\n{size(garbage.unpublished_bytes)} is kept for held versions and for runs that "
            "have not published. --drop-unpublished lets that go too."
        )
    if (garbage.files or old) and not delete:
        say("\nAdd --delete to delete them.")
    return asdict(garbage) | {"exports": folders}
