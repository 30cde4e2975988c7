"""Where documents came from, out of the segments' document indexes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints, document_ids, document_rows
from corpusops.formats.file import File
from corpusops.formats.version import PlacedSegment
from corpusops.reader.index.audit import damaged_index
from corpusops.spans import groups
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
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: dict[str, tuple[NDArray[np.void], Objects]] = {}
        """The index that was loaded last, by its path, as reading in order comes back to it."""

    def find(self, placed: list[PlacedSegment], segments: Ints, rows: Ints) -> Provenance:
        kinds = (object, object, np.int64, np.int64, object, np.int64)
        found = Provenance._make(np.empty(len(rows), kind) for kind in kinds)

        def fill(group: tuple[int, Ints]) -> None:
            number, at = group
            place = placed[number]
            count = place.segment.counts.documents
            file = place.segment.documents
            if not file or not 0 <= rows[at].min() <= rows[at].max() < count:
                raise damaged_index(self._store)
            index, ids = self._load(file, count)
            own = index[rows[at]]
            found.source[at], found.shard[at] = place.source, place.shard
            found.id[at] = ids[rows[at]]
            found.line[at] = own["line"].astype(np.int64) + place.first_line
            found.offset[at], found.num_tokens[at] = own["offset"], own["num_tokens"]

        self._store.each(fill, groups(segments))
        return found

    def _load(self, file: File, count: int) -> tuple[NDArray[np.void], Objects]:
        if (loaded := self._last.get(file.path)) is None:
            # Dropped first, as the ids of a segment of short documents take hundreds of MB.
            self._last = {}
            data = self._store.load(file)
            loaded = document_rows(data, count).copy(), np.array(document_ids(data, count), object)
            self._last = {file.path: loaded}
        return loaded
