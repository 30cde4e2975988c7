"""Looking for the items of one evaluation set in documents."""

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.signals.batches import StoredTokens
from corpusops.spans import edges_of, spread
from corpusops.stages.annotate.decontamination import loops
from corpusops.stages.annotate.decontamination.fields import Fields, held_fields
from corpusops.stages.annotate.decontamination.items import Items, place_mask
from corpusops.words.kernel import Lexicon
from corpusops.words.letters import Hashes
from corpusops.words.stored import lexicon_of


class Detector:
    """Finds one set's items in batch after batch of documents. Threads may not share it."""

    def __init__(self, items: Items, fields: Fields, puzzles: Fields, puzzle_sieve: Hashes) -> None:
        self.rows, self._sought, self._starts, sieve, self._words = items
        self._edges, self._apart = np.append(0, self.rows["stop"]), (fields, puzzles, puzzle_sieve)
        # A copy gets huge pages, in which the looks at it are quicker.
        self._sieve = sieve.copy()
        # These hold the number of the document that last touched them, so they need no clearing.
        self._covered_in = np.zeros(len(self._words), np.uint32)
        self._progress = np.zeros((len(self.rows), 4), np.int64)
        self._seen = 0

    def find(self, batch: StoredTokens) -> Ints:
        """In order, rows of a document, an item that it holds, and the range of tokens that do."""
        words, (fields, puzzles, puzzle_sieve) = batch.words, self._apart
        stems = words.grams(loops.STEM_WORDS)
        places = loops.candidate_places(self._sieve, stems)
        if self._seen + words.documents >= 2**32:
            self._covered_in[:] = self._progress[:] = self._seen = 0
        documents = stems, places, words.edges, self._seen + 1
        index = self._sieve, self._starts, self._sought, place_mask(len(self._words))
        items = self._words, self._edges, self.rows
        self._seen += words.documents
        held = loops.held_items(*documents, *index, *items, self._covered_in, self._progress)
        held = np.concatenate([held, held_fields(fields, words, places)])
        held = _in_tokens(lexicon_of(batch.store, batch.tokenizer), batch, held)
        if len(puzzles.rows) and len(loops.candidate_places(puzzle_sieve, stems)):
            lexicon = lexicon_of(batch.store, batch.tokenizer, True)
            marks = lexicon.words(batch.tokens, batch.edges)
            more = held_fields(puzzles, marks, np.arange(len(marks.hashes)))
            held = np.concatenate([held, _in_tokens(lexicon, batch, more)])
        held = held[np.lexsort(held.T[::-1])]
        firsts = np.flatnonzero(np.diff(held[:, :2], axis=0, prepend=-1).any(axis=1))
        return np.column_stack([held[firsts, :3], np.maximum.reduceat(held[:, 3], firsts)])


def _in_tokens(lexicon: Lexicon, batch: StoredTokens, held: Ints) -> Ints:
    """The ranges of words as ranges of their documents' tokens, with the token that ends a word."""
    documents, owners = np.unique(held[:, 0], return_inverse=True)
    lengths = np.diff(batch.edges)[documents]
    own_edges = edges_of(lengths)
    before = lexicon.words_before(batch.tokens[spread(batch.edges[documents], lengths)], own_edges)
    firsts = own_edges[owners]
    starts, stops = before.searchsorted(held[:, 2:].T + before[firsts]) - firsts
    return np.column_stack([held[:, :2], np.maximum(starts - 1, 0), stops])
