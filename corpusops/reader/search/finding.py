"""`find`: a scan of the stored tokens of one or more versions, on all cores."""

import time
from collections.abc import Callable, Sequence
from itertools import groupby, takewhile
from math import inf
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusops.errors import UsageError
from corpusops.formats.version import Segment
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.search.phrase import Hit, Phrase
from corpusops.reader.table.documents import BUILT_IN, DocumentTable
from corpusops.storage.concurrency import ahead
from corpusops.storage.cores import available_cores
from corpusops.tables.types import TEXT

Watch = Callable[[int, int], None]


class SearchResult(NamedTuple):
    table: pa.Table
    """The columns of `documents`, and `excerpt`."""
    scanned: float
    """The share of the tokens that was looked through before a limit ended the search."""


class _SharedSegment(NamedTuple):
    """A segment that is scanned once, for all the versions that have it."""

    shard: tuple[str, str]
    first_line: int
    segment: Segment
    phrase: Phrase
    numbers: dict[int, int]
    """Its number in each of those versions, by the version's place."""


class _Document(NamedTuple):
    excerpt: str
    text_hash: int
    places: dict[int, tuple[int, int]]
    """Its segment and row in each version that has it."""


def find(
    data: VersionReader,
    phrase: str,
    limit: int | None = None,
    *,
    seconds: float = inf,
    workers: int | None = None,
    watch: Watch | None = None,
) -> SearchResult:
    """The first `limit` documents that hold a phrase, or those found within `seconds`.

    `watch` is told the bytes scanned so far, and their total.
    """
    documents, scanned = _search([data], phrase, limit, seconds, workers, watch)
    return SearchResult(_table(data, 0, documents), scanned)


def find_in_versions(
    versions: Sequence[VersionReader],
    phrase: str,
    limit: int | None = None,
    *,
    workers: int | None = None,
    watch: Watch | None = None,
) -> SearchResult:
    """Each document once, as the first of the versions that has it describes it.

    Two more columns list the `versions` that keep it, and those that have it as `dropped_in`.
    """
    documents, scanned = _search(versions, phrase, limit, inf, workers, watch)
    lists: dict[str, list[list[str]]] = {
        name: [[] for _ in documents] for name in ("versions", "dropped_in")
    }
    tables, order = [], []
    for at, data in enumerate(versions):
        own = [number for number, one in enumerate(documents) if at in one.places]
        table = _table(data, at, [documents[number] for number in own])
        for number, copies in zip(own, table["copies"].to_pylist(), strict=True):
            lists["versions" if copies else "dropped_in"][number].append(data.version)
        firsts = [row for row, number in enumerate(own) if min(documents[number].places) == at]
        # The kept columns differ between versions, in their types too.
        tables.append(table.select([*BUILT_IN, "excerpt"]).take(np.array(firsts, np.int64)))
        order += [own[row] for row in firsts]
    table = pa.concat_tables(tables).take(np.argsort(order))
    for name, values in lists.items():
        table = table.append_column(name, pa.array(values, pa.list_(TEXT)))
    return SearchResult(table, scanned)


def hashes_holding(versions: Sequence[VersionReader], phrase: str) -> set[int]:
    """Of the texts that hold a phrase in any of the versions."""
    return {one.text_hash for one in _search(versions, phrase, None, inf, None, None)[0]}


def _table(data: VersionReader, at: int, documents: list[_Document]) -> pa.Table:
    segments, rows = np.array([one.places[at] for one in documents], np.int64).reshape(-1, 2).T
    table = DocumentTable(data).look_up(segments, rows)
    table = table.rename_columns(
        ["record.excerpt" if one == "excerpt" else one for one in table.column_names]
    )
    return table.append_column("excerpt", pa.array([one.excerpt for one in documents], TEXT))


def _search(
    versions: Sequence[VersionReader],
    phrase: str,
    limit: int | None,
    seconds: float,
    workers: int | None,
    watch: Watch | None,
) -> tuple[list[_Document], float]:
    """The documents in the order of the shards and their lines, and the share that was scanned."""
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be 1 or more, not {limit}.")
    deadline = time.monotonic() + seconds
    segments = _segments(versions, phrase)
    total = sum(one.segment.tokens.size for one in segments if one.segment.tokens)
    done, lock = 0, Lock()

    def scan(shared: _SharedSegment) -> tuple[_SharedSegment, list[Hit]]:
        nonlocal done
        hits: list[Hit] = []
        batches = shared.phrase.scan(shared.segment)
        while time.monotonic() <= deadline and len(hits) < (limit or inf):
            if (batch := next(batches, None)) is None:
                break
            hits += batch[1]
            with lock:
                done += batch[0]
                if watch:
                    watch(done, total)
        return shared, hits

    found: list[_Document] = []
    workers = workers or available_cores()
    due = takewhile(lambda _: time.monotonic() <= deadline, segments)
    results = ahead(scan, due, workers, queued=workers)
    try:
        # Versions may cut one shard differently, so with several it is scanned to its end.
        for _, own in groupby(results, lambda one: one[0].shard if versions[1:] else id(one[0])):
            found += _merged(list(own))
            if limit and len(found) >= limit:
                break
    finally:
        # The scans under way end after their current batch.
        deadline = -inf
        list(results)
    return found[:limit], done / total if total else 1.0


def _segments(versions: Sequence[VersionReader], text: str) -> list[_SharedSegment]:
    phrases: dict[str, Phrase] = {}
    shards: dict[tuple[str, str], dict[object, _SharedSegment]] = {}
    for at, data in enumerate(versions):
        tokenizer = data.manifest.tokenizer
        if (name := tokenizer.file.sha256) not in phrases:
            phrases[name] = Phrase(data.store, tokenizer, text)
        for number, place in enumerate(data.segments):
            segment, shard = place.segment, (place.source, place.shard)
            if segment.tokens:
                key = name, place.first_line, segment.start, segment.tokens, segment.documents
                new = _SharedSegment(shard, place.first_line, segment, phrases[name], {})
                shards.setdefault(shard, {}).setdefault(key, new).numbers[at] = number
    return [shared for own in shards.values() for shared in own.values()]


def _merged(results: list[tuple[_SharedSegment, list[Hit]]]) -> list[_Document]:
    """Of one shard. A document is the same in two versions if its line and its text are."""
    lines: dict[tuple[int, int], list[_Document]] = {}
    for shared, hits in results:
        for hit in hits:
            places = {at: (number, hit.row) for at, number in shared.numbers.items()}
            alike = lines.setdefault((shared.first_line + hit.line, hit.text_hash), [])
            if known := next((one for one in alike if one.places.keys().isdisjoint(places)), None):
                known.places.update(places)
            else:
                alike.append(_Document(hit.excerpt, hit.text_hash, places))
    return [one for key in sorted(lines, key=lambda key: key[0]) for one in lines[key]]
