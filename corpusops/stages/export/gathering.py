"""Reading many documents in a shuffled order, at close to the speed of reading them in turn.

A window of them is read in the source's order, and each is copied to its place in the window.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.reader.dataset import Dataset
from corpusops.reader.index.memory_maps import map_file
from corpusops.reader.index.split_index import SplitIndexReader
from corpusops.reader.index.tokens import WASTE, Tokens
from corpusops.spans import edges_of, groups, portions

ROW_BITS = 21
"""A window holds at most 2 to this power of documents."""
_STEP = 2**15
"""Documents at a time, so that the arrays about them stay in the processor's cache."""
_LEAST_STEP = 2**10


class Window:
    """Some documents in the order given. `edges` has the position of each one of the split."""

    def __init__(self, numbers: Ints, edges: Ints) -> None:
        # Sorting numbers is several times as fast as finding the order that sorts them.
        packed = np.sort(numbers << ROW_BITS | np.arange(len(numbers)))
        rising, self._order = packed >> ROW_BITS, packed & (2**ROW_BITS - 1)
        self._starts = edges[rising]
        self._counts = edges[1:][rising] - self._starts
        self.lengths = np.empty_like(numbers)
        self.lengths[self._order] = self._counts
        self.edges = edges_of(self.lengths)

    def tokens(self, data: Dataset, index: SplitIndexReader) -> Tokens:
        if data.remote:
            return self.read(index.read, data.dtype)
        # Only the pages in use are touched, and only one file is mapped at a time.
        tokens, mapped, source = np.empty(self.edges[-1], data.dtype), None, np.empty(0)
        for starts, counts, places in self._steps(_STEP):
            owner, segments, firsts, sizes = index.slices(starts, starts + counts)
            for segment, at in groups(segments):
                if (file := index.tokens.of_segment[segment]) != mapped:
                    mapped, source = (
                        file,
                        map_file(data.store.location(file.path), file.size, data.dtype),
                    )
                _copy(source, firsts[at], tokens, places[owner[at]], sizes[at])
        return tokens

    def read(self, read: Callable[[Ints, Ints, bool], Any], dtype: Any) -> NDArray[Any]:
        """Anything that has an item for each token. `read` sweeps ranges of positions."""
        items = np.empty(self.edges[-1], dtype)
        # As many documents as one sweep may bridge the gaps between.
        apart = int(self._starts[-1] - self._starts[0]) // len(self._starts) + 1
        for starts, counts, places in self._steps(min(max(WASTE // apart, _LEAST_STEP), _STEP)):
            for some in portions(counts, WASTE):
                found = read(starts[some], starts[some] + counts[some], True)
                _copy(found, edges_of(counts[some])[:-1], items, places[some], counts[some])
        return items

    def _steps(self, size: int) -> Iterator[tuple[Ints, Ints, Ints]]:
        """The starts, lengths and places in the window of documents that have tokens."""
        for first in range(0, len(self._order), size):
            at = first + np.flatnonzero(self._counts[first : first + size])
            yield self._starts[at], self._counts[at], self.edges[self._order[at]]


def _copy(
    source: NDArray[Any], starts: Ints, target: NDArray[Any], places: Ints, counts: Ints
) -> None:
    """Copy slices, none of them empty, with no step in Python for each.

    numpy moves items of one width only. A slice of 13 is two items of 8: its head and its tail.
    """
    for power, at in groups((np.frexp(counts)[1] - 1).astype(np.uint8)):
        width, size = 2**power, source.itemsize
        wide_source, wide_target = (
            np.ndarray(len(one) - width + 1, f"V{width * size}", one, strides=size)
            for one in (source, target)
        )
        start, place, tail = starts[at], places[at], counts[at] - width
        wide_target[place] = wide_source[start]
        wide_target[place + tail] = wide_source[start + tail]
