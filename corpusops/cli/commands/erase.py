"""`corpusops erase`."""

import click

from corpusops.cli.options import DATASET, FROM_1, flag, json_result
from corpusops.cli.output import print_names, print_table, say
from corpusops.errors import UsageError, counted

_ROWS = 1000


@click.command()
@DATASET
@click.option("--phrase", metavar="WORDS", help="The documents that hold it, as for `find`.")
@click.option("--where", metavar="SQL", help="Those that meet a condition over `documents`.")
@flag("--delete", help="Erase, and not just list. It cannot be undone.")
@click.option("--at-most", type=FROM_1, metavar="N", help="Allow so many documents to go.")
@json_result
def erase(
    dataset: str, phrase: str | None, where: str | None, delete: bool, at_most: int | None
) -> object:
    """List, or remove for good, some documents and their copies, in every version and export."""
    from corpusops.erasure.erase import erase
    from corpusops.store.catalog import locate

    store, version = locate(dataset)
    if version:
        raise UsageError(f"erase works on a whole output. Leave out @{version}.")
    if None not in (phrase, where):
        raise UsageError("Give either --phrase or --where.")
    receipt = erase(store, phrase, where, delete, at_most)
    say(
        f"{'Erased' if delete else 'Would erase'} {counted(len(receipt.documents), 'document')} "
        f"from {counted(len(receipt.versions), 'version')}."
    )
    if rows := receipt.documents:
        say()
        print_table(rows[0]._fields, rows[:_ROWS])
    if len(rows) > _ROWS:
        say(f"These are the first {_ROWS:,}. --json lists all.")
    versions = [f"{old} is now {new}" if new else old for old, new in receipt.versions.items()]
    print_names(
        **{
            "Versions": versions,
            "Exports of these or of dropped versions, which an erase deletes": receipt.exports,
            "Not searched by a column of --where, which these do not keep": receipt.unsearched,
            "Not reached: these shards, which still have the documents": receipt.shards,
            "Not reached: these exports, which were moved or deleted": receipt.exports_not_found,
            "On record": [
                f"{one.at:%Y-%m-%d %H:%M:%S} UTC, {counted(one.documents, 'document')}"
                for one in reversed(receipt.erasures)
            ],
        }
    )
    if delete:
        say(
            "\nAlso not reached: copies of this output, exports that were copied or that it has no "
            "note of, readers' caches, saved reports, and a bucket's own old generations."
        )
    elif rows:
        say("\nAdd --delete to erase them.")
    return receipt
