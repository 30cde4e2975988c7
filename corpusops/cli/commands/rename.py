"""`corpusops rename`."""

from typing import Annotated

import typer

from corpusops.cli.options import DatasetName
from corpusops.cli.output import say


def rename(
    dataset: DatasetName,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The recipe's new `name`.")],
) -> None:
    """Let a recipe of another name build into this output. Its versions stay as they are."""
    from corpusops.housekeeping.promotion import rename
    from corpusops.store.catalog import locate

    store, _ = locate(dataset)
    before = rename(store, name)
    say(f"{store.root} now holds the dataset {name}{f', and held {before}' * (before != name)}.")
