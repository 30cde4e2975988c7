"""Asking about a version's documents: `sql` and `find`."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from corpusops.cli.options import DATASET, FROM_1, JSON, flag
from corpusops.cli.output import json_text, one_line, print_json, print_table, say
from corpusops.errors import UsageError, printable

TABLE_ROWS = 1000
Row = dict[str, Any]


@click.command()
@DATASET
@click.argument("query", help="One SELECT over `documents`.")
@JSON
def sql(dataset: str, query: str, as_json: bool) -> None:
    """Ask about a version's documents, the dropped ones too."""
    from corpusops.reader.dataset import load
    from corpusops.reader.table.query import answer

    print_answer(answer(load(dataset), query), as_json)


def print_answer(batches: Iterator[Any], as_json: bool) -> None:
    """Arrow batches, of which the first is empty and gives the columns."""
    from corpusops.reader.table.query import plainer
    from corpusops.tables.arrays import to_values

    names = next(batches).schema.names
    columns = ([to_values(plainer(one)) for one in batch.columns] for batch in batches)
    rows = (row for own in columns for row in zip(*own, strict=True))
    if as_json:
        # Row by row, as the answer may be the whole table.
        print("[", end="")
        for at, row in enumerate(rows):
            print("," * bool(at), json_text(dict(zip(names, row, strict=True))), sep="\n  ", end="")
        print("\n]")
        return
    print_table(names, islice(rows, TABLE_ROWS))
    if next(rows, None):
        say(f"\nThese are the first {TABLE_ROWS:,} rows. --json prints them all.")


@click.command()
@DATASET
@click.argument("phrase", help="Words. Case and punctuation are ignored.")
@click.option("--limit", type=FROM_1, metavar="N", help="Stop after so many documents.")
@flag("--all-versions", help="Say which versions hold each document.")
@flag("--ids", help="Print only the ids, as a list for `curate.exclude`.")
@JSON
def find(
    dataset: str, phrase: str, limit: int | None, all_versions: bool, ids: bool, as_json: bool
) -> None:
    """List the documents that hold a phrase, the dropped ones too."""
    from corpusops.cli.progress import Meter
    from corpusops.reader.dataset import load
    from corpusops.reader.search import finding

    if ids and as_json:
        raise UsageError("Give either --ids or --json.")
    with Meter("Searching") as meter:
        if all_versions:
            from corpusops.housekeeping.history import versions
            from corpusops.store.catalog import locate, nothing_published

            store, _ = locate(dataset)
            if not (every := [load(store.root, one.version) for one in versions(store)]):
                raise nothing_published(store)
            hits = finding.find_in_versions(every, phrase, limit, watch=meter.update)
        else:
            hits = finding.find(load(dataset), phrase, limit, watch=meter.update)
    rows: list[Row] = hits.table.to_pylist()
    if as_json:
        print_json(rows)
    elif ids:
        _print_ids(rows)
    else:
        for row in rows:
            _print(row, all_versions)
    more = " There may be more: the search stopped at --limit." * (len(rows) == limit)
    holds = "document holds" if len(rows) == 1 else "documents hold"
    print(f"{len(rows):,} {holds} the phrase.{more}", file=sys.stderr)


def _print(row: Row, all_versions: bool) -> None:
    name = "" if row["id"] is None else f", id {row['id']}"
    verdict = f"dropped as {row['dropped']}" if row["dropped"] else f"kept in {row['split']}"
    if row["match_line"]:
        verdict += (
            f" (matches {row['match_source']}/{row['match_shard']}, line {row['match_line']})"
        )
    say(one_line(f"{row['source']}/{row['shard']}, line {row['line']}{name}: {verdict}"))
    for column, label in (("versions", "Kept in"), ("dropped_in", "Dropped in")):
        if all_versions and row[column]:
            say(f"  {label} {', '.join(row[column])}")
    say(f"  | {row['excerpt']}\n")


def _print_ids(rows: list[Row]) -> None:
    """A document goes by its text's hash if it has no id that can stand on a line."""
    from corpusops.stages.select.entries import BY_HASH

    def entry(row: Row) -> str:
        name: str = row["id"] or ""
        fits = name.strip() and "\n" not in name and name == printable(name)
        return name if fits else BY_HASH + str(row["text_hash"])

    for name in dict.fromkeys(map(entry, rows)):
        print(name)
