"""Cutting a split's rows into parts of about equal size."""

from collections.abc import Iterable, Iterator

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of


def cuts(batches: Iterable[Ints], total: int, limit: int) -> Iterator[tuple[int, int]]:
    """The row and token at which each part but the first starts, from batches of row lengths.

    Every part holds a token, and at most `limit` of them unless one row does. What is left is
    shared evenly at each cut, because trainers get no example out of a scrap of a last file.
    """
    if total <= limit:
        return
    begun = row = token = 0
    for lengths in batches:
        edges = edges_of(lengths) + token
        while (at := int(edges.searchsorted(begun + _share(total - begun, limit)))) < len(edges):
            if edges[at] - begun > limit and edges[at - 1] > begun:
                at -= 1
            if (begun := int(edges[at])) == total:
                return
            yield row + at, begun
        row, token = row + len(lengths), int(edges[-1])


def _share(left: int, limit: int) -> int:
    parts = -(-left // limit)
    return -(-left // parts)
