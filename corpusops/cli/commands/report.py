"""`corpusops report`."""

import click

from corpusops.cli.options import DATASET, JSON
from corpusops.cli.output import print_json, say


@click.command()
@DATASET
@click.option(
    "-o", "--output", metavar="FILE", help="The file to write. Default: NAME-VERSION.html."
)
@JSON
def report(dataset: str, output: str | None, as_json: bool) -> None:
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
