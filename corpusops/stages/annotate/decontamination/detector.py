"""Looking for the items of one evaluation set in documents."""

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.stages.annotate.decontamination.items import Items, place_mask
from corpusops.stages.annotate.decontamination.loops import candidate_places, held_items, shift_of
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
        places = candidate_places(self._sieve, self._shift, stems)
        if self._seen + words.documents >= 2**32:
            self._covered_in[:] = self._counted_in[:] = self._seen = 0
        documents = stems, places, words.edges, self._seen + 1
        index = self._shift, self._starts, self._sought, place_mask(len(self._words))
        items = self._words, self._edges, self._needed
        marks = self._covered_in, self._counted_in, self._counts
        self._seen += words.documents
        return held_items(*documents, *index, *items, *marks)
