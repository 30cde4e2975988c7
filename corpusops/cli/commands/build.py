"""`corpusops build`."""

import click

from corpusops.cli.options import building
from corpusops.cli.output import print_result, say


@click.command()
@building
def build(
    recipe: str, workers: int | None, date: str | None, redo: bool, accept: bool, as_json: bool
) -> None:
    """Build, publish and export a dataset here, with no Airflow."""
    from corpusops.cli.curation import print_curation
    from corpusops.cli.progress import BuildMeter
    from corpusops.runner.build import built, planning, run_stages
    from corpusops.store.catalog import read_manifest

    with planning(recipe, workers, date, redo, accept) as planned:
        with BuildMeter() as meter:
            results = run_stages(planned, meter.watch, before="export", apart=True)
        if not as_json:
            # At once, as the version stands even if an export fails.
            print_result(result := results["publish"], as_json)
            if planned.plan.recipe.curated:
                print_curation(read_manifest(planned.store, result.version).curation)
        if planned.plan.recipe.exports:
            from corpusops.cli.exporting import print_export, run_exports
            from corpusops.stages.export.stage import recipe_exports

            results["finish_exports"] = run_exports(recipe_exports(planned))
            for export in [] if as_json else results["finish_exports"]:
                say()
                print_export(export)
    if as_json:
        print_result(built(results), as_json)
