"""The Search page: documents by a phrase or an id, found within a limited time."""

import re
from typing import Any, Literal, NamedTuple

from corpusops.errors import UsageError
from corpusops.formats.version import Manifest
from corpusops.report import scans
from corpusops.report.corpus import Corpus, Document, corpus_of
from corpusops.report.examples import EXAMPLE_TOKENS
from corpusops.report.marking import occurrences
from corpusops.report.paging import ListPart, part_of
from corpusops.report.rendering import render
from corpusops.report.standing import standing_of
from corpusops.store.store import Store

By = Literal["phrase", "id"]

RESULTS = 10
MAX_QUERY = 1000
"""In characters."""


def search_page(
    store: Store,
    manifest: Manifest,
    query: str = "",
    by: By = "phrase",
    page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
) -> str:
    values: dict[str, Any] = {"part": None, "problem": None}
    if query.strip():
        search = _by_phrase if by == "phrase" else _by_id
        try:
            values |= search(corpus_of(store, manifest), query, page, seconds)._asdict()
        except UsageError as error:
            values["problem"] = str(error)
    return render(
        "search.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        query=query,
        by=by,
        seconds=seconds,
        max_query=MAX_QUERY,
        **values,
    )


class _Results(NamedTuple):
    part: ListPart[int]
    hits: list[Document]
    capped: bool
    """Whether the search stopped because it had found enough."""
    share: float
    """What was searched, where the time ran out. Otherwise 1."""


def _by_phrase(corpus: Corpus, phrase: str, page: int, seconds: float) -> _Results:
    from corpusops.reader.search.finding import find

    # One more than the page holds tells whether there is a next one.
    limit = min(max(page, 1) * RESULTS + 1, scans.MOST)
    matches = find(corpus.data, phrase, limit, seconds=seconds, workers=1)
    if not matches.scanned:
        # A process's first search can spend all its time on loading.
        matches = find(corpus.data, phrase, limit, seconds=seconds, workers=1)
    part = part_of(range(len(matches.table)), page, RESULTS)
    hits = []
    for row in matches.table.slice(part.start, RESULTS).to_pylist():
        marks = occurrences(excerpt := row["excerpt"], phrase)
        # At the excerpt's edges, a word may be the rest of a longer one.
        marks = [one for one in marks if one.start > 0 and one.stop < len(excerpt)] or marks
        # `find` renames a kept column that has this name.
        row["excerpt"] = row.get("record.excerpt")
        hits.append(
            corpus.without_text(corpus.number_of(row), row)._replace(text=excerpt, marks=marks)
        )
    capped = part.total == limit
    return _Results(part, hits, capped, 1 if capped else matches.scanned)


def _by_id(corpus: Corpus, name: str, page: int, seconds: float) -> _Results:
    scanned = _by_place(corpus, name.strip()) or scans.with_id(corpus, name.strip(), seconds)
    part = part_of(scanned.numbers, page, RESULTS)
    hits = corpus.documents(part.rows, EXAMPLE_TOKENS)
    capped = part.total == scans.MOST
    return _Results(part, hits, capped, 1 if capped else scanned.share)


def _by_place(corpus: Corpus, name: str) -> scans.Scanned | None:
    """`source/shard:line`."""
    if match := re.fullmatch(r"(.+):([0-9]{1,18})", name):
        for source in corpus.data.manifest.sources:
            shard = match[1].removeprefix(f"{source.name}/")
            numbers = corpus.on_line(source.name, shard, int(match[2]))
            if shard != match[1] and len(numbers):
                return scans.Scanned(numbers[: scans.MOST].tolist(), 1)
    return None
