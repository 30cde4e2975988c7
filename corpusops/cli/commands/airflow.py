"""`corpusops airflow run` and `corpusops airflow up`."""

import sys
from contextlib import suppress
from importlib.metadata import distributions

import click

from corpusops.cli.options import JSON, building
from corpusops.cli.output import print_json, print_result, say
from corpusops.errors import CorpusOpsError, UsageError, printable

airflow = click.Group("airflow", help="Run recipes on an embedded Airflow.")


@airflow.command()
@building
def run(recipe: str, workers: int | None, date: str | None, redo: bool, accept: bool) -> object:
    """Run a recipe's DAG to its end, on a real scheduler."""
    _require_airflow()
    from corpusops.airflow.embedded.run import run_recipe
    from corpusops.cli.curation import print_curation
    from corpusops.cli.progress import BuildMeter
    from corpusops.store.catalog import open_manifest

    with BuildMeter() as meter:
        result = run_recipe(recipe, workers, date, redo, accept, meter.watch, meter.note)
    print_result(result)
    # The tasks may have a connection to the output that this process lacks.
    with suppress(CorpusOpsError):
        print_curation(open_manifest(f"{result.location}@{result.version}")[1].curation)
    for export in result.exports:
        say(f"\nThe {export.format} export is complete at {export.location}")
    return result


@airflow.command()
@click.argument("folder", default=".", help="The project's folder.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one."
)
@JSON
def up(folder: str, port: int, as_json: bool) -> None:
    """Serve a project's Airflow and its UI on loopback, until Ctrl-C."""
    _require_airflow()
    from corpusops.airflow.embedded.home import USER, Home
    from corpusops.airflow.embedded.server import serving

    home = Home.of_folder(folder)
    print("Starting Airflow.", file=sys.stderr)
    with serving(home, port) as server:
        login = {"url": server.client.url, "user": USER, "password": home.password}
        if as_json:
            print_json(login | {"home": str(home.path)})
        else:
            say("Airflow is at {url}\n  user:     {user}\n  password: {password}".format(**login))
            say(
                "A new DAG with a schedule is paused: switch it on in the UI. Ctrl-C stops Airflow."
            )
        sys.stdout.flush()
        server.wait(lambda line: print(printable(line), file=sys.stderr))


def _require_airflow() -> None:
    if not any(one.version.startswith("3.4.") for one in distributions(name="apache-airflow-core")):
        raise UsageError(
            "This command needs Airflow 3.4. In a clone of corpusops, run: "
            "pip install '.[airflow]'\n"
            "`corpusops build` makes the same dataset without it."
        )
