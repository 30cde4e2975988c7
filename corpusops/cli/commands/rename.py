"""`corpusops rename`."""

import click

from corpusops.cli.options import DATASET
from corpusops.cli.output import say


@click.command()
@DATASET
@click.argument("name", help="The recipe's new `name`.")
def rename(dataset: str, name: str) -> None:
    """Let a recipe of another name build into this output. Its versions stay as they are."""
    from corpusops.housekeeping.promotion import rename
    from corpusops.store.catalog import locate

    store, _ = locate(dataset)
    before = rename(store, name)
    say(f"{store.root} now holds the dataset {name}{f', and held {before}' * (before != name)}.")
