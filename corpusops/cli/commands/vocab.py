"""`corpusops vocab`."""

import click

from corpusops.cli.options import DATE, JSON, RECIPE
from corpusops.cli.output import print_json, say, warn


@click.command()
@RECIPE
@click.option("-o", "--output", required=True, metavar="FILE", help="The tokenizer.json to write.")
@DATE
@JSON
def vocab(recipe: str, output: str, date: str | None, as_json: bool) -> None:
    """Write a character-level tokenizer from a recipe's sources."""
    from corpusops.cli.progress import Meter
    from corpusops.recipe.loading import load_recipe
    from corpusops.storage.locations import resolve
    from corpusops.store.catalog import parse_date
    from corpusops.tokenizer.vocab import SPECIALS, write_vocabulary

    day = None if date is None else parse_date(date)
    with Meter("Counting") as meter:
        result = write_vocabulary(load_recipe(recipe), resolve(output), day, meter.update)
    if result.rejected:
        warn(f"{result.rejected:,} bad records were not counted. A build lists them.")
    if as_json:
        print_json(result)
        return
    say(
        f"Wrote {result.location}, with {result.vocab_size:,} ids: {', '.join(SPECIALS)}, then "
        f"the {len(result.characters):,} characters of {result.documents:,} documents, "
        "most frequent first."
    )
