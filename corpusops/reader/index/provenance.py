"""Where documents came from, out of the segments' document indexes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints, document_ids, document_rows
from corpusops.formats.version import PlacedSegment
from corpusops.reader.spans import groups
from corpusops.store.store import Store

Objects = NDArray[np.object_]


class Provenance(NamedTuple):
    """One array for each column. `line` counts from 1, and `id` is None where there is none."""

    source: Objects
    shard: Objects
    line: Ints
    offset: Ints
    id: Objects
    num_tokens: Ints


class DocumentIndexes:
    def __init__(self, store: Store, segments: list[PlacedSegment]) -> None:
        self._store = store
        self._segments = segments
        self._last: tuple[int, NDArray[np.void], Objects] | None = None

    def find(self, segments: Ints, rows: Ints) -> Provenance:
        kinds = (object, object, np.int64, np.int64, object, np.int64)
        found = Provenance._make(np.empty(len(rows), kind) for kind in kinds)

        def fill(group: tuple[int, Ints]) -> None:
            number, at = group
            place, (index, ids) = self._segments[number], self._load(number)
            own = index[rows[at]]
            found.source[at], found.shard[at], found.id[at] = (
                place.source,
                place.shard,
                ids[rows[at]],
            )
            found.line[at] = own["line"].astype(np.int64) + place.first_line
            found.offset[at], found.num_tokens[at] = own["offset"], own["num_tokens"]

        self._store.each(fill, groups(segments))
        return found

    def _load(self, number: int) -> tuple[NDArray[np.void], Objects]:
        """The last one is kept, as reading in order comes back to it."""
        last = self._last
        if last is None or last[0] != number:
            segment = self._segments[number].segment
            assert segment.documents
            data = self._store.load(segment.documents)
            ids = np.array(document_ids(data, segment.counts.documents), object)
            last = self._last = number, document_rows(data, segment.counts.documents), ids
        return last[1:]
