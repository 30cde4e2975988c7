"""Bringing candidates together: all documents that buckets connect go to one partition."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws
from corpusops.spans import cell_of
from corpusops.stages.dedup.order import Order
from corpusops.stages.dedup.scratch import Scratch
from corpusops.stages.exchange import receive_rows, send_rows
from corpusops.store.store import Store
from corpusops.words.compiling import compiled

PARTITION_DOCUMENTS = 20_000
_MAX_PARTITIONS, _ROWS = 4096, 2**16


def cluster(
    store: Store, order: Order, candidates: list[File], workers: int
) -> tuple[File, int, list[int]]:
    """The fields of `Clusters`. This one task keeps two numbers for each document on disk."""
    edges = order.edges
    parents, bands = (Scratch().at_least(int(edges[-1])) for _ in range(2))
    count = 0
    for rows in receive_rows(store, candidates, 1, 0):
        ranks, firsts, numbers = map(np.asarray, rows.columns)
        count += _connect(ranks, firsts, numbers, parents, bands)
    # Enough to keep every worker busy, where that is worth their start.
    partitions = max(
        -(-count // PARTITION_DOCUMENTS), min(workers, -(-10 * count // PARTITION_DOCUMENTS))
    )
    partitions, parts = min(partitions, _MAX_PARTITIONS), set[int]()

    def placed() -> Iterator[pa.Table]:
        for start in range(0, edges[-1] if count else 0, _ROWS):
            ranks = np.flatnonzero(bands[start : start + _ROWS]) + start
            owners, to = cell_of(edges, ranks), draws(0, _roots(parents, ranks)) % partitions
            parts.update(np.unique(owners).tolist())
            yield pa.table({"partition": owners, "rank": ranks, "bands": bands[ranks], "to": to})

    return send_rows(store, placed(), len(order.parts)), partitions, sorted(parts)


@compiled
def _root(parents: Ints, rank: int) -> int:
    """A document's entry is how far before it its parent stands."""
    while parents[rank]:
        parents[rank] += parents[rank - parents[rank]]
        rank -= parents[rank]
    return rank


@compiled
def _connect(ranks: Ints, firsts: Ints, numbers: Ints, parents: Ints, bands: Ints) -> int:
    """Returns how many of the documents were not candidates before."""
    count = 0
    for at in range(len(ranks)):
        count += bands[ranks[at]] == 0
        bands[ranks[at]] |= 1 << numbers[at]
        one, other = _root(parents, ranks[at]), _root(parents, firsts[at])
        parents[max(one, other)] = abs(one - other)
    return count


@compiled
def _roots(parents: Ints, ranks: Ints) -> Ints:
    roots = np.empty_like(ranks)
    for at, rank in enumerate(ranks):
        roots[at] = _root(parents, rank)
    return roots
