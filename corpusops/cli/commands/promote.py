"""`corpusops promote`."""

import click

from corpusops.cli.options import JSON
from corpusops.cli.output import print_json, say
from corpusops.errors import UsageError


@click.command()
@click.argument("dataset", metavar="DATASET@VERSION", help="As web.yaml@3f9c.")
@JSON
def promote(dataset: str, as_json: bool) -> None:
    """Point `latest` and the version's date at a held version, or roll back to an older one."""
    from corpusops.housekeeping.promotion import promote
    from corpusops.store.catalog import locate, version_named
    from corpusops.store.publications import recipe_of

    store, name = locate(dataset)
    if not name:
        raise UsageError(f"Name the version, as {dataset}@3f9c. `corpusops versions` lists them.")
    done = promote(store, version_named(store, name))
    if as_json:
        print_json(done)
        return
    for sentence in done.accepted:
        say(f"Accepted: {sentence}")
    for moved in done.moved:
        say(f"`{moved}` now points at version {done.version}.")
    if done.latest != done.version:
        say(f"`latest` stays at {done.latest}, of a later day. Promote again to roll it back.")
    if done.rolled_back_from:
        say(f"If a later build gives version {done.rolled_back_from} again, `latest` stays here.")
    if done.moved:
        recipe = recipe_of(store, done.version)
        if recipe and recipe.exports:
            say("The next build or Airflow run makes this version's exports.")
        say("If Airflow runs this recipe, its next run emits the event for `latest`.")
    else:
        say(f"`latest` points at version {done.version} already.")
