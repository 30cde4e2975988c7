"""`corpusops report`."""

from typing import Annotated

import typer

from corpusops.cli.options import DatasetName, Json
from corpusops.cli.output import print_json, say


def report(
    dataset: DatasetName,
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The file to write. Default: NAME-VERSION.html."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a version's page as one HTML file that needs nothing else."""
    from corpusops.report.version import report_name, report_page
    from corpusops.storage.locations import resolve, storage_for
    from corpusops.store.catalog import open_manifest

    store, manifest = open_manifest(dataset)
    location = resolve(output or report_name(manifest))
    storage_for(location).write(location, report_page(store, manifest).encode())
    if as_json:
        print_json({"location": location, "version": manifest.version})
    else:
        say(f"Wrote {location}, the report of {manifest.name} version {manifest.version}.")
