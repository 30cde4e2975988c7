"""`corpusops plan`."""

import click

from corpusops.cli.options import DATE, JSON, RECIPE
from corpusops.cli.output import print_changes, print_json, print_names, say
from corpusops.report.figures import size


@click.command()
@RECIPE
@DATE
@JSON
def plan(recipe: str, date: str | None, as_json: bool) -> None:
    """Say what a build would do, and write nothing."""
    from corpusops.housekeeping.preview import preview
    from corpusops.recipe.loading import load_recipe
    from corpusops.store.catalog import parse_date

    ahead = preview(load_recipe(recipe), parse_date(date) if date else None)
    if as_json:
        print_json(ahead)
        return
    day = f" for {ahead.date}" if ahead.date else ""
    opening = f"This would be the first build{day}."
    if ahead.compared_with:
        opening = f"A build{day} is compared with version {ahead.compared_with}."
    say(
        f"{opening} Shards: {len(ahead.new):,} new, {len(ahead.changed):,} changed, "
        f"{len(ahead.reused):,} reused, {len(ahead.gone):,} gone."
    )
    print_names(New=ahead.new, Changed=ahead.changed, Gone=ahead.gone)
    print_changes("setting", ahead.settings)
    outcomes = {
        "unchanged": "Nothing has changed: it would publish nothing new.",
        "reindex": "It would tokenize nothing, and publish a version over the stored tokens.",
        "tokenize": f"It would tokenize {size(ahead.bytes_to_read)} of stored shards, "
        "less what checkpoints already cover.",
        "stop": "It would stop and publish nothing. Either more records are rejected than "
        "max_rejected allows, or no record has any text.",
    }
    say(f"\n{outcomes[ahead.outcome]}")
    if ahead.columns:
        say(
            f"It would read {size(ahead.bytes_to_read_again)} of stored shards again, to "
            f"collect {', '.join(f'`{field}`' for field in ahead.columns)}. That tokenizes nothing."
        )
