"""Looking for the items of one evaluation set in documents."""

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of, spread
from corpusops.stages.annotate.decontamination import loops
from corpusops.stages.annotate.decontamination.fields import Fields, held_fields
from corpusops.stages.annotate.decontamination.items import Items, place_mask
from corpusops.words.kernel import Lexicon, Tokens, Words


class Detector:
    """Finds one set's items in batch after batch of documents. Threads may not share it."""

    def __init__(self, items: Items, fields: Fields) -> None:
        self.rows, self._sought, self._starts, sieve, self._words = items
        self._edges, self._fields = np.append(0, items.rows["stop"]), fields
        # A copy gets huge pages, in which the looks at it are quicker.
        self._sieve, self._shift = sieve.copy(), loops.shift_of(sieve)
        # These hold the number of the document that last touched them, so they need no clearing.
        self._covered_in = np.zeros(len(items.words), np.uint32)
        self._progress = np.zeros((len(items.rows), 4), np.int64)
        self._seen = 0

    def find(self, words: Words) -> Ints:
        """In order, rows of a document, an item that it holds, and the range of words that do."""
        stems = words.grams(loops.STEM_WORDS)
        places = loops.candidate_places(self._sieve, self._shift, stems)
        if self._seen + words.documents >= 2**32:
            self._covered_in[:] = self._progress[:] = self._seen = 0
        documents = stems, places, words.edges, self._seen + 1
        index = self._shift, self._starts, self._sought, place_mask(len(self._words))
        items = self._words, self._edges, self.rows
        self._seen += words.documents
        held = loops.held_items(*documents, *index, *items, self._covered_in, self._progress)
        if len(self._fields.anchors):
            held = np.concatenate([held, *held_fields(self._fields, words, places)])
        held = held[np.lexsort(held.T[::-1])]
        firsts = np.flatnonzero(np.diff(held[:, :2], axis=0, prepend=-1).any(axis=1))
        return np.column_stack([held[firsts, :3], np.maximum.reduceat(held[:, 3], firsts)])


def token_spans(lexicon: Lexicon, tokens: Tokens, edges: Ints, held: Ints) -> tuple[Ints, Ints]:
    """The ranges of words as ranges of their documents' tokens, with the token that ends a word."""
    documents, owners = np.unique(held[:, 0], return_inverse=True)
    lengths = np.diff(edges)[documents]
    own_edges = edges_of(lengths)
    before = lexicon.words_before(tokens[spread(edges[documents], lengths)], own_edges)
    firsts = own_edges[owners]
    starts, stops = before.searchsorted(held[:, 2:].T + before[firsts]) - firsts
    return np.maximum(starts - 1, 0), stops
