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

    found = preview(load_recipe(recipe), parse_date(date) if date else None)
    if as_json:
        print_json(found)
        return
    day = f" for {found.date}" if found.date else ""
    opening = f"This would be the first build{day}."
    if found.compared_with:
        opening = f"A build{day} is compared with version {found.compared_with}."
    say(
        f"{opening} Shards: {len(found.new):,} new, {len(found.changed):,} changed, "
        f"{len(found.reused):,} reused, {len(found.gone):,} gone."
    )
    print_names(New=found.new, Changed=found.changed, Gone=found.gone)
    print_changes("setting", found.settings)
    outcomes = {
        "unchanged": "Nothing has changed: it would publish nothing new.",
        "reindex": "It would tokenize nothing, and publish a version over the stored tokens.",
        "tokenize": f"It would tokenize {size(found.bytes_to_read)} of stored shards, "
        "less what checkpoints already cover.",
        "stop": "It would stop and publish nothing. Either more records are rejected than "
        "max_rejected allows, or no record has any text.",
    }
    say(f"\n{outcomes[found.outcome]}")
    if found.columns:
        say(
            f"It would read {size(found.bytes_to_read_again)} of stored shards again, to "
            f"collect {', '.join(f'`{field}`' for field in found.columns)}. That tokenizes nothing."
        )
