"""Arithmetic on many half-open ranges at once, with no Python loop over the ranges."""

from collections.abc import Iterator

import numpy as np

from corpusops.formats.arrays import Ints


def edges_of(lengths: Ints | list[int]) -> Ints:
    """Where each of some back-to-back ranges starts, and then where the last one stops."""
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=edges[1:])
    return edges


def cell_of(edges: Ints, values: Ints) -> Ints:
    """The range that holds each value. An empty range holds none."""
    return edges.searchsorted(values, "right") - 1


def spread(starts: Ints, counts: Ints) -> Ints:
    """Every number of every range [start, start + count), in order."""
    numbers = np.repeat(starts - counts.cumsum() + counts, counts)
    numbers += np.arange(len(numbers))
    return numbers


def cells(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """For every number of every range [start, stop): which range it is in, and the number."""
    counts = stops - starts
    return np.arange(len(counts)).repeat(counts), spread(starts, counts)


def overlaps(edges: Ints, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Ranges cut at `edges`. For each part: its range, its cell, and its start and stop there."""
    first = cell_of(edges, starts)
    owner, cell = cells(first, np.maximum(first, cell_of(edges, stops - 1) + 1))
    base = edges[cell]
    low = np.maximum(starts[owner], base) - base
    high = np.minimum(stops[owner], edges[cell + 1]) - base
    kept = high > low
    return owner[kept], cell[kept], low[kept], high[kept]


def groups(keys: Ints) -> list[tuple[int, Ints]]:
    """Each distinct key in rising order, with the places that hold it."""
    if not len(keys):
        return []
    if (keys == keys[0]).all():
        return [(int(keys[0]), np.arange(len(keys)))]
    order = keys.argsort(kind="stable")
    return [(int(keys[at[0]]), at) for at in np.split(order, np.diff(keys[order]).nonzero()[0] + 1)]


def stretches(start: int, stop: int, size: int) -> Iterator[Ints]:
    """The numbers [start, stop), at most `size` at a time."""
    return (np.arange(at, min(at + size, stop)) for at in range(start, stop, size))


def portions(lengths: Ints, limit: int) -> Iterator[slice]:
    """Consecutive items whose lengths add up to at most `limit`. A longer item stands alone."""
    edges, start = edges_of(lengths), 0
    while start < len(lengths):
        stop = max(start + 1, int(edges.searchsorted(edges[start] + limit, "right")) - 1)
        yield slice(start, stop)
        start = stop
