"""`corpusops versions` and `corpusops diff`."""

from typing import Annotated

import typer

from corpusops.cli.options import DatasetName, Json
from corpusops.cli.output import print_changes, print_json, print_names, print_table, say


def register(app: typer.Typer) -> None:
    app.command()(versions)
    app.command()(diff)


def versions(dataset: DatasetName, as_json: Json = False) -> None:
    """List what was published, newest first."""
    from corpusops.housekeeping.history import versions
    from corpusops.store.catalog import locate, nothing_published

    store, _ = locate(dataset)
    found = versions(store)
    if not found:
        raise nothing_published(store)
    if as_json:
        print_json(found)
        return
    rows = []
    for one in found:
        names = ["latest"] * one.latest + ["trial"] * one.trial + list(map(str, one.dates))
        when = f"{one.published_at:%Y-%m-%d %H:%M:%S}"
        rows.append((one.version, when, one.shards, one.documents, one.tokens, " ".join(names)))
    print_table(("version", "published (UTC)", "shards", "documents", "tokens", "is"), rows)


def diff(
    before: Annotated[str, typer.Argument(metavar="A", help="A DATASET, such as web.yaml@3f9c.")],
    after: Annotated[str, typer.Argument(metavar="B", help="Another, such as web.yaml@latest.")],
    as_json: Json = False,
) -> None:
    """Show the shards, counts and settings that differ between two versions."""
    from corpusops.housekeeping.history import diff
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
        print_names(Added=found.added, Changed=found.changed, Removed=found.removed)
        print_changes("count", found.counts)
        print_changes("setting", found.settings)
