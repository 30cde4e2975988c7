"""`corpusops init`."""

from typing import Annotated

import typer

from corpusops.cli.options import Json
from corpusops.cli.output import print_json, say


def init(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Where to write the project.")],
    as_json: Json = False,
) -> None:
    """Write a working recipe, sample shards, dags/ and plugins/."""
    from shlex import quote

    from corpusops.cli.starter import write_project

    recipe = str(write_project(folder))
    if as_json:
        print_json({"recipe": recipe})
    else:
        say(f"Wrote {recipe} and its sample shards. Build it with either of:\n")
        say(f"  corpusops build {quote(recipe)}\n  corpusops airflow run {quote(recipe)}")
