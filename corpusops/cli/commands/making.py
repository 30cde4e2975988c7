"""From a recipe to a dataset: `init`, `vocab`, `plan` and `build`."""

from shlex import quote

import click

from corpusops.cli.options import DATE, RECIPE, building, json_result
from corpusops.cli.output import print_changes, print_names, print_result, say, warn
from corpusops.errors import counted
from corpusops.report.figures import size


@click.command()
@click.argument("folder", help="Where to write the project.")
@json_result
def init(folder: str) -> object:
    """Write a working recipe, sample shards, dags/ and plugins/."""
    from corpusops.cli.starter import write_project

    recipe = str(write_project(folder))
    say(f"Wrote {recipe} and its sample shards. Build it with either of:\n")
    say(f"  corpusops build {quote(recipe)}\n  corpusops airflow run {quote(recipe)}")
    return {"recipe": recipe}


@click.command()
@RECIPE
@click.option("-o", "--output", required=True, metavar="FILE", help="The tokenizer.json to write.")
@DATE
@json_result
def vocab(recipe: str, output: str, date: str | None) -> object:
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
        warn(f"Passed over {counted(result.rejected, 'bad record')}, which a build lists.")
    say(
        f"Wrote {result.location}, with {result.vocab_size:,} ids: {', '.join(SPECIALS)}, then "
        f"the {counted(len(result.characters), 'character')} of "
        f"{counted(result.documents, 'document')}, most frequent first."
    )
    return result


@click.command()
@RECIPE
@DATE
@json_result
def plan(recipe: str, date: str | None) -> object:
    """Say what a build would do, and write nothing."""
    from corpusops.housekeeping.preview import preview
    from corpusops.recipe.loading import load_recipe
    from corpusops.store.catalog import parse_date

    ahead = preview(load_recipe(recipe), parse_date(date) if date else None)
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
    return ahead


@click.command()
@building
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Build a trial with this value."
)
@click.option("--tag", metavar="NAME", help="Name the version.")
def build(
    recipe: str,
    workers: int | None,
    date: str | None,
    redo: bool,
    accept: bool,
    settings: tuple[str, ...],
    tag: str | None,
) -> object:
    """Build, publish and export a dataset here, with no Airflow."""
    from corpusops.cli.curation import print_curation
    from corpusops.cli.progress import BuildMeter
    from corpusops.recipe.loading import read_setting
    from corpusops.runner.build import built, planning, run_stages
    from corpusops.store.catalog import read_manifest

    overrides = dict(map(read_setting, settings))
    with BuildMeter() as meter:
        making = planning(recipe, workers, date, redo, accept, overrides, tag, meter.watch)
    with making as planned:
        with BuildMeter() as meter:
            results = run_stages(planned, meter.watch, before="plan_exports", apart=True)
        # At once, as the version stands even if an export fails.
        print_result(result := results["publish"])
        if planned.plan.recipe.curated:
            print_curation(read_manifest(planned.store, result.version).curation)
        if planned.plan.recipe.exports:
            from corpusops.cli.exporting import print_export, run_exports
            from corpusops.stages.export.stage import exports_of, plan_exports

            plan_exports(planned)
            results["finish_exports"] = run_exports(exports_of(planned))
            for export in results["finish_exports"]:
                say()
                print_export(export)
    return built(results)
