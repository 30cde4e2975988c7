"""`corpusops build`."""

import typer

from corpusops.cli.options import Date, Json, RecipePath, Redo, Workers
from corpusops.cli.output import print_result


def register(app: typer.Typer) -> None:
    app.command()(build)


def build(
    recipe: RecipePath,
    workers: Workers = None,
    date: Date = None,
    redo: Redo = False,
    as_json: Json = False,
) -> None:
    """Build and publish a dataset here, with no Airflow."""
    from corpusops.cli.progress import BuildMeter
    from corpusops.runner.build import build

    with BuildMeter() as meter:
        result = build(recipe, workers, date=date, redo=redo, watch=meter.watch)
    print_result(result, as_json)
