"""Looking for the items of one evaluation set in documents."""

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.stages.annotate.decontamination.items import Items, item_at, place_mask
from corpusops.stages.annotate.decontamination.sieve import GRAM_WORDS, gram_at, shift_of, sift
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes


class Detector:
    """Finds one set's items in batch after batch of documents. Threads may not share it."""

    def __init__(self, items: Items) -> None:
        self.rows, self._sought, self._starts, sieve, self._words = items
        self._edges = np.append(0, items.rows["stop"])
        self._needed = items.rows["needed"].astype(np.int64)
        # A copy gets huge pages, in which the looks at it are quicker.
        self._sieve, self._shift = sieve.copy(), shift_of(sieve)
        # These hold the number of the document that last touched them, so they need no clearing.
        self._covered_in = np.zeros(len(items.words), np.uint32)
        self._counted_in = np.zeros(len(items.rows), np.uint32)
        self._counts = np.zeros(len(items.rows), np.uint32)
        self._seen = 0

    def find(self, words: Words, stems: Hashes) -> Ints:
        """A row for each document and item that it holds, by document."""
        places = sift(self._sieve, stems)
        room = 1024
        while True:
            if self._seen + words.documents >= 2**32:
                self._covered_in[:] = self._counted_in[:] = self._seen = 0
            found = np.empty((room, 2), np.int64)
            documents = stems, places, len(places), words.edges, self._seen + 1
            index = self._shift, self._starts, self._sought, place_mask(len(self._words))
            items = self._words, self._edges, self._needed, len(self._needed)
            marks = self._covered_in, self._counted_in, self._counts
            held = _cover(*documents, *index, *items, *marks, found, room)
            self._seen += words.documents
            if held <= room:
                return found[:held]
            room = held


@compiled
def _cover(
    stems: Hashes,
    places: Ints,
    count: int,
    edges: Ints,
    first_mark: int,
    shift: int,
    starts: NDArray[np.uint32],
    sought: Hashes,
    mask: int,
    words: NDArray[np.uint32],
    item_edges: Ints,
    needed: Ints,
    items: int,
    covered_in: NDArray[np.uint32],
    counted_in: NDArray[np.uint32],
    counts: NDArray[np.uint32],
    found: Ints,
    room: int,
) -> int:
    held = document = 0
    for at in range(count):
        while edges[document + 1] <= places[at]:
            document += 1
        if places[at] + GRAM_WORDS > edges[document + 1]:
            continue
        gram, mark = gram_at(stems, places[at]), first_mark + document
        slot = np.int64(gram >> np.uint64(shift))
        for entry in range(np.int64(starts[slot]), np.int64(starts[slot + 1])):
            place = int(np.int64(sought[entry]) & mask)
            if sought[entry] ^ gram > np.uint64(mask) or words[place] ^ np.uint32(gram) > 1:
                continue
            item = item_at(item_edges, items, place)
            if counted_in[item] != mark:
                counted_in[item], counts[item] = mark, 0
            for word in range(place, place + GRAM_WORDS):
                if words[word] & 1 and covered_in[word] != mark:
                    covered_in[word] = mark
                    counts[item] += 1
                    if counts[item] == needed[item]:
                        if held < room:
                            found[2 * held], found[2 * held + 1] = document, item
                        held += 1
    return held
