"""`corpusops gc`."""

import click

from corpusops.cli.options import DATASET, FROM_0, JSON, flag
from corpusops.cli.output import print_json, print_names, say
from corpusops.errors import UsageError
from corpusops.report.figures import counted, size


@click.command()
@DATASET
@click.option(
    "--keep", type=FROM_0, required=True, metavar="N", help="How many of the newest versions stay."
)
@flag("--drop-dated", help="Let versions that a date points at go too.")
@flag("--drop-unpublished", help="Let held versions and unfinished runs' work go too.")
@flag("--delete", help="Delete, and not just list.")
@JSON
def gc(
    dataset: str, keep: int, drop_dated: bool, drop_unpublished: bool, delete: bool, as_json: bool
) -> None:
    """List, or delete, what no kept version needs. `latest` is always kept."""
    from corpusops.housekeeping.collect import collect
    from corpusops.store.catalog import locate

    store, version = locate(dataset)
    if version:
        raise UsageError(f"gc works on a whole output. Leave out @{version}.")
    garbage = collect(
        store, keep, drop_dated=drop_dated, drop_unpublished=drop_unpublished, delete=delete
    )
    if as_json:
        print_json(garbage)
        return
    say(
        f"{'Deleted' if delete else 'Would delete'} {counted(len(garbage.dropped), 'version')} and "
        f"{counted(len(garbage.files), 'file')}, {size(garbage.bytes)}."
    )
    print_names(Kept=garbage.kept, Dropped=garbage.dropped, Files=garbage.files)
    if garbage.unpublished_bytes:
        say(
            f"\n{size(garbage.unpublished_bytes)} is kept for held versions and for runs that "
            "have not published. --drop-unpublished lets that go too."
        )
    if garbage.files and not delete:
        say("\nAdd --delete to delete them.")
