"""Bringing candidates together: all documents that buckets connect go to one partition.

One task does this, a span of ranks at a time, so that its disk need not hold them all. A cluster's
root is its lowest rank. Going down, each span is connected, and passes on which lower documents it
has joined. Going up, each span tells the higher ones the roots of the documents that they lead to.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.spans import cell_of
from corpusops.stages.dedup.order import Order
from corpusops.stages.dedup.scratch import Scratch
from corpusops.stages.exchange import Inbox, send_rows
from corpusops.store.store import Store
from corpusops.words.compiling import compiled

Batches = Iterator[pa.RecordBatch]
Tables = Iterator[pa.Table]

PARTITION_DOCUMENTS = 20_000
_MAX_PARTITIONS, _ROWS = 4096, 2**16


def cluster(
    store: Store, order: Order, candidates: list[File], workers: int
) -> tuple[list[File], int]:
    """The fields of `Clusters`."""
    spans = order.spans
    count, numbers = 0, range(len(spans) - 1)
    links, leads, placed = list[File](), list[File](), list[File]()
    for number in reversed(numbers):
        parents, bands = (Scratch().at_least(int(np.diff(spans)[number])) for _ in range(2))
        rows = Inbox(store, candidates + links, len(numbers)).rows(number)
        links += send_rows(store, _links(rows, spans, number, parents, bands), len(numbers))
        leads[:0] = send_rows(store, _leads(spans, number, parents, bands), len(numbers))
        count += int(np.count_nonzero(bands))
        del parents, bands
    for number in numbers:
        rooted = Inbox(store, placed, len(order.parts))
        rows = Inbox(store, leads, len(numbers)).rows(number)
        placed += send_rows(store, _rooted(order, number, rooted, rows), len(order.parts))
    # Each worker that is worth its start gets the same number of partitions.
    busy = min(workers, -(-10 * count // PARTITION_DOCUMENTS))
    partitions = busy and busy * -(-count // (busy * PARTITION_DOCUMENTS))
    return placed, min(partitions, _MAX_PARTITIONS)


def _links(batches: Batches, spans: Ints, number: int, parents: Ints, bands: Ints) -> Tables:
    """Connects one span. Gives the pairs of lower documents that are connected through it."""
    for rows in batches:
        ranks, firsts = (np.asarray(rows[name]) - spans[number] for name in ("rank", "first"))
        if "band" in rows.column_names:
            # A document has one row at most for each band.
            np.add.at(bands, ranks, 1 << np.asarray(rows["band"]).astype(np.int64))
        high, low = _connect(ranks, firsts, parents) + spans[number]
        yield pa.table({"partition": cell_of(spans, high), "rank": high, "first": low})


def _leads(spans: Ints, number: int, parents: Ints, bands: Ints) -> Tables:
    """Each of a span's candidates, for the span of the lowest document that it leads to so far."""
    for start in range(0, len(bands), _ROWS):
        places = np.flatnonzero(bands[start : start + _ROWS]) + start
        ranks, roots = places + spans[number], _roots(parents, places) + spans[number]
        to = cell_of(spans, roots)
        yield pa.table({"partition": to, "rank": ranks, "bands": bands[places], "root": roots})


def _rooted(order: Order, number: int, rooted: Inbox, leads: Batches) -> Tables:
    """The `leads` into one span, with their true roots, for their parts."""
    edges, (start, stop) = order.edges, order.spans[number : number + 2].tolist()
    distances = Scratch().at_least(stop - start)

    def note(ranks: Ints, roots: Ints) -> None:
        distances[ranks[ranks < stop] - start] = (ranks - roots)[ranks < stop]

    for part in range(*edges.searchsorted([start, stop])):
        for rows in rooted.rows(part):
            note(np.asarray(rows["rank"]), np.asarray(rows["root"]))
    # The span's own come first, and lead to true roots already.
    for rows in leads:
        ranks, roots = np.asarray(rows["rank"]), np.asarray(rows["root"])
        note(ranks, roots := roots - distances[roots - start])
        owners = cell_of(edges, ranks)
        yield pa.table({"partition": owners, "rank": ranks, "bands": rows["bands"], "root": roots})


@compiled
def _root(parents: Ints, place: int) -> int:
    """A document's entry is how far before it its parent stands. Lower spans' places are < 0."""
    while place >= 0 and parents[place]:
        if place >= parents[place]:
            parents[place] += parents[place - parents[place]]
        place -= parents[place]
    return place


@compiled
def _connect(places: Ints, firsts: Ints, parents: Ints) -> Ints:
    """Returns the higher and the lower place of each pair that lies wholly below the span."""
    below, count = np.empty((2, len(places)), np.int64), 0
    for at in range(len(places)):
        one, other = _root(parents, places[at]), _root(parents, firsts[at])
        high, low = max(one, other), min(one, other)
        if high >= 0:
            parents[high] = high - low
        elif high != low:
            below[0, count], below[1, count] = high, low
            count += 1
    return below[:, :count]


@compiled
def _roots(parents: Ints, places: Ints) -> Ints:
    roots = np.empty_like(places)
    for at, place in enumerate(places):
        roots[at] = _root(parents, place)
    return roots
