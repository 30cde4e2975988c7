"""`corpusops sql`."""

from itertools import islice

import click

from corpusops.cli.options import DATASET, JSON
from corpusops.cli.output import json_text, print_table, say

TABLE_ROWS = 1000


@click.command()
@DATASET
@click.argument("query", help="One SELECT over `documents`.")
@JSON
def sql(dataset: str, query: str, as_json: bool) -> None:
    """Ask about a version's documents, the dropped ones too."""
    from corpusops.reader.dataset import load
    from corpusops.reader.table.query import answer
    from corpusops.tables.arrays import to_values

    batches = answer(load(dataset), query)
    names = next(batches).schema.names
    rows = (row for batch in batches for row in zip(*map(to_values, batch.columns), strict=True))
    if as_json:
        # Row by row, as the answer may be the whole table.
        print("[", end="")
        for at, row in enumerate(rows):
            print("," * bool(at), json_text(dict(zip(names, row, strict=True))), sep="\n  ", end="")
        print("\n]")
        return
    print_table(names, islice(rows, TABLE_ROWS))
    if next(rows, None):
        say(f"\nThese are the first {TABLE_ROWS:,} rows. --json prints them all.")
