"""`corpusops report`."""

from typing import Annotated

import typer

from corpusops.cli.options import DatasetName, Json
from corpusops.cli.output import print_json, say


def report(
    dataset: DatasetName,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE", help="The HTML file to write.")
    ],
    as_json: Json = False,
) -> None:
    """Write a version's page as one HTML file that needs nothing else."""
    from corpusops.report.version import version_page
    from corpusops.storage.locations import resolve, storage_for
    from corpusops.store.catalog import open_manifest

    location = resolve(output)
    store, manifest = open_manifest(dataset)
    storage_for(location).write(location, version_page(store, manifest, tab=False).encode())
    if as_json:
        print_json({"location": location, "version": manifest.version})
    else:
        say(f"Wrote {location}, the report of {manifest.name} version {manifest.version}.")
