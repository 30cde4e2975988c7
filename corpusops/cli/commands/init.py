"""`corpusops init`."""

import click

from corpusops.cli.options import JSON
from corpusops.cli.output import print_json, say


@click.command()
@click.argument("folder", help="Where to write the project.")
@JSON
def init(folder: str, as_json: bool) -> None:
    """Write a working recipe, sample shards, dags/ and plugins/."""
    from shlex import quote

    from corpusops.cli.starter import write_project

    recipe = str(write_project(folder))
    if as_json:
        print_json({"recipe": recipe})
    else:
        say(f"Wrote {recipe} and its sample shards. Build it with either of:\n")
        say(f"  corpusops build {quote(recipe)}\n  corpusops airflow run {quote(recipe)}")
