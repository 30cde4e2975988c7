"""Looking for one phrase in one segment's tokens."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corpusops.errors import UsageError
from corpusops.formats.arrays import Ints, document_rows, token_dtype
from corpusops.formats.version import Segment, TokenizerInfo
from corpusops.spans import cell_of, edges_of, spread
from corpusops.store.store import Store
from corpusops.words.kernel import Tokens, Words
from corpusops.words.stored import TokenBatch, lexicon_of, token_batches
from corpusops.words.texts import TextReader

MARGIN = 60
"""The characters of an excerpt on each side of the phrase."""

_TOKENS_A_WORD = 32
"""An excerpt shows no more of the phrase, however much punctuation stands between its words."""


class Hit(NamedTuple):
    row: int
    line: int
    """From 0 at the segment's start."""
    text_hash: int
    excerpt: str


class Phrase:
    """A phrase as the words that one tokenizer leaves of it. Threads may share it."""

    def __init__(self, store: Store, tokenizer: TokenizerInfo, text: str) -> None:
        self._store, self._dtype = store, token_dtype(tokenizer).str
        self._lexicon = lexicon_of(store, tokenizer.file)
        spelled = text.encode(errors="replace")
        self._words = TextReader(store, tokenizer.file).words([spelled]).hashes
        if not len(self._words):
            raise UsageError(
                f"The phrase {text!r} has no letter or digit that the tokenizer knows. `find` "
                "looks for words, and ignores punctuation."
            )

    def scan(self, segment: Segment) -> Iterator[tuple[int, list[Hit]]]:
        """For each batch of documents, its stored bytes and those that hold the phrase."""
        assert segment.documents
        rows = document_rows(self._store.load(segment.documents), segment.counts.documents)
        lengths = rows["num_tokens"]
        for batch in token_batches(self._store, segment.tokens, self._dtype, lengths, False):
            documents, places = self._first_places(self._lexicon.words(batch.tokens, batch.edges))
            own = rows[documents + batch.first]
            columns = (one.tolist() for one in (documents + batch.first, own["line"], own["hash"]))
            excerpts = self._excerpts(batch, documents, places) if len(places) else []
            yield batch.tokens.nbytes, list(map(Hit, *columns, excerpts))

    def span_in(self, tokens: Tokens) -> tuple[int, int]:
        """The tokens [start, stop) of one document that first hold the phrase, or (0, 0)."""
        edges = np.array([0, len(tokens)])
        _, places = self._first_places(self._lexicon.words(tokens, edges))
        if not len(places):
            return 0, 0
        before = self._lexicon.words_before(tokens, edges)
        start, stop = before.searchsorted([places[0], places[0] + len(self._words)]).tolist()
        return max(start - 1, stop - _TOKENS_A_WORD * len(self._words), 0), stop

    def _first_places(self, words: Words) -> tuple[Ints, Ints]:
        """The documents that hold the phrase, and after how many words it first starts in each."""
        size = len(self._words)
        places = np.flatnonzero(
            words.hashes[: max(len(words.hashes) - size + 1, 0)] == self._words[0]
        )
        for at in range(1, size):
            if not len(places):
                break
            places = places[words.hashes[places + at] == self._words[at]]
        documents = cell_of(words.edges, places)
        whole = places + size <= words.edges[documents + 1]
        documents, firsts = np.unique(documents[whole], return_index=True)
        return documents, places[whole][firsts] - words.edges[documents]

    def _excerpts(self, batch: TokenBatch, documents: Ints, places: Ints) -> list[str]:
        low, high = batch.edges[documents], batch.edges[documents + 1]
        tokens = np.concatenate([batch.tokens[own] for own in map(slice, low, high)])
        edges, size = edges_of(high - low), len(self._words)
        before = self._lexicon.words_before(tokens, edges)
        places = places + before[edges[:-1]]
        stops = before.searchsorted(places + size)
        starts = np.maximum(before.searchsorted(places) - 1, stops - _TOKENS_A_WORD * size)
        starts = np.maximum(starts, edges[:-1])
        bounds = (
            np.maximum(starts - MARGIN, edges[:-1]),
            starts,
            stops,
            np.minimum(stops + MARGIN, edges[1:]),
        )
        cuts = np.stack(bounds, axis=1)
        text, spans = self._lexicon.spelling.text, self._lexicon.spelling.edges
        shown = tokens[spread(cuts[:, 0], cuts[:, 3] - cuts[:, 0])].astype(np.int64)
        sizes = spans[shown + 1] - spans[shown]
        data = text[spread(spans[shown], sizes)].tobytes()
        cuts += (edges_of(cuts[:, 3] - cuts[:, 0])[:-1] - cuts[:, 0])[:, None]
        return [_excerpt(data, *own) for own in edges_of(sizes)[cuts].tolist()]


def _excerpt(data: bytes, low: int, start: int, stop: int, high: int) -> str:
    # A token may end inside a character, so the parts are only measured apart.
    left, right = (len(part.decode(errors="ignore")) for part in (data[low:start], data[stop:high]))
    text = data[low:high].decode(errors="ignore")
    return " ".join(text[max(left - MARGIN, 0) : len(text) - max(right - MARGIN, 0)].split())
