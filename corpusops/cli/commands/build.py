"""`corpusops build`."""

import typer

from corpusops.cli.options import Date, Json, RecipePath, Redo, Workers
from corpusops.cli.output import print_result, say


def register(app: typer.Typer) -> None:
    app.command()(build)


def build(
    recipe: RecipePath,
    workers: Workers = None,
    date: Date = None,
    redo: Redo = False,
    as_json: Json = False,
) -> None:
    """Build, publish and export a dataset here, with no Airflow."""
    from msgspec.structs import asdict

    from corpusops.cli.progress import BuildMeter
    from corpusops.recipe.loading import load_recipe
    from corpusops.runner.build import Built, build_version
    from corpusops.runner.pool import available_cores

    loaded, workers, exports = load_recipe(recipe), workers or available_cores(), []
    with BuildMeter() as meter:
        result = build_version(loaded, workers, date, redo, meter.watch)
    if not as_json:
        # At once, as the version stands even if an export fails.
        print_result(result, as_json)
    if loaded.exports and not result.trial:
        from corpusops.cli.exporting import print_export, run_watched
        from corpusops.runner.export import planned_exports

        for planned in planned_exports(loaded, result.version):
            exports.append(run_watched(planned, workers))
            if not as_json:
                say()
                print_export(exports[-1])
    if as_json:
        print_result(Built(**asdict(result), exports=exports), as_json)
