"""`corpusops versions`."""

import click

from corpusops.cli.options import DATASET, JSON
from corpusops.cli.output import print_json, print_moves, print_table


@click.command()
@DATASET
@JSON
def versions(dataset: str, as_json: bool) -> None:
    """List what was published, and every move of `latest` and the dates, newest first."""
    from corpusops.housekeeping.history import moves, versions
    from corpusops.store.catalog import locate, nothing_published

    store, _ = locate(dataset)
    all_moves = moves(store)
    if not (published := versions(store, all_moves)):
        raise nothing_published(store)
    if as_json:
        print_json(published)
        return
    rows = []
    for one in published:
        names = [*one.states, *map(str, one.dates)]
        when = f"{one.published_at:%Y-%m-%d %H:%M:%S}"
        rows.append((one.version, when, one.shards, one.documents, one.tokens, ", ".join(names)))
    print_table(("version", "published (UTC)", "shards", "documents", "tokens", "state"), rows)
    print_moves(all_moves)
