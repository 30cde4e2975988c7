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

    changes = diff(open_manifest(before), open_manifest(after))
    if as_json:
        print_json(changes)
    elif changes.before == changes.after:
        say(f"Both are version {changes.before}.")
    else:
        say(
            f"From {changes.before} to {changes.after}. Shards: {len(changes.added):,} added, "
            f"{len(changes.changed):,} changed, {len(changes.removed):,} removed."
        )
        for note in changes.notes:
            say(note)
        print_names(Added=changes.added, Changed=changes.changed, Removed=changes.removed)
        print_changes("count", changes.counts)
        print_changes("setting", changes.settings)
        print_moves(changes.moves)
