"""`corpusops sql`."""

from itertools import islice

import click

from corpusops.cli.options import DATASET, JSON
from corpusops.cli.output import print_table, say

TABLE_ROWS = 1000


@click.command()
@DATASET
@click.argument("query", help="One SELECT over `documents`.")
@JSON
def sql(dataset: str, query: str, as_json: bool) -> None:
    """Ask about a version's documents, the dropped ones too."""
    import json

    import msgspec

    from corpusops.reader.dataset import load
    from corpusops.reader.table.query import answer

    batches = answer(load(dataset), query)
    names = next(batches).schema.names
    rows = (
        row
        for batch in batches
        for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)
    )
    if as_json:
        # Row by row, as the answer may be the whole table. In ASCII, so no control code survives.
        encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
        print("[", end="")
        for at, row in enumerate(rows):
            plain = json.loads(encode(dict(zip(names, row, strict=True))))
            print("," * bool(at), json.dumps(plain), sep="\n  ", end="")
        print("\n]")
        return
    print_table(names, islice(rows, TABLE_ROWS))
    if next(rows, None):
        say(f"\nThese are the first {TABLE_ROWS:,} rows. --json prints them all.")
