"""`corpusops diff`."""

import click

from corpusops.cli.options import JSON
from corpusops.cli.output import print_changes, print_json, print_moves, print_names, say


@click.command()
@click.argument("before", metavar="A", help="A DATASET, such as web.yaml@3f9c.")
@click.argument("after", metavar="B", help="Another, such as web.yaml@latest.")
@JSON
def diff(before: str, after: str, as_json: bool) -> None:
    """Show the shards, counts and settings that differ between two versions."""
    from corpusops.housekeeping.comparison import diff
    from corpusops.store.catalog import open_manifest

    found = diff(open_manifest(before), open_manifest(after))
    if as_json:
        print_json(found)
    elif found.before == found.after:
        say(f"Both are version {found.before}.")
    else:
        say(
            f"From {found.before} to {found.after}. Shards: {len(found.added):,} added, "
            f"{len(found.changed):,} changed, {len(found.removed):,} removed."
        )
        for note in found.notes:
            say(note)
        print_names(Added=found.added, Changed=found.changed, Removed=found.removed)
        print_changes("count", found.counts)
        print_changes("setting", found.settings)
        print_moves(found.moves)
