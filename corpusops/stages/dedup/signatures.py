"""The signal `signature`: the hashes under which a document meets those that may be like it.

The first is of its text and tokens, for equal documents. Each other one is a band: a hash of some
bins of a MinHash. Two documents agree in a bin with a chance that is their Jaccard similarity.
The last two are its sketch: one bit for each of the first 128 bins.
"""

from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.recipe.curate import BINS
from corpusops.signals.batches import StoredTokens
from corpusops.spans import cell_of
from corpusops.store.store import Store
from corpusops.tables.arrays import Column
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Tokens
from corpusops.words.letters import Hashes
from corpusops.words.stored import lexicon_of

SHINGLE_WORDS = 5

_HALF, _ROUND = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_EMPTY, _VALUE_BITS = np.uint64(2**64 - 1), np.uint64(44)


def prepare(store: Store, settings: str) -> Callable[[StoredTokens], Column]:
    bands, chat, tokenizer = msgspec.json.decode(settings, type=tuple[int, bool, File])

    def signatures(batch: StoredTokens) -> Column:
        """A band is 0 for a document that can only be equal to another."""
        hashes = np.zeros((len(batch.index), 1 + bands + 2), np.uint64)
        rows = np.arange(len(hashes))
        hashes[:, 0] = digests(batch.tokens, batch.edges, rows, batch.index["hash"].copy())
        if batch.mask is not None:
            hashes[:, 0] = digests(batch.mask, batch.edges, rows, hashes[:, 0].copy())
        if bands and not chat:
            words = batch.words
            comparable = np.diff(words.edges) >= SHINGLE_WORDS
            # What the tokenizer could not spell may be all that sets a document apart.
            if (unknown := lexicon_of(store, tokenizer).spelling.unknown) >= 0:
                comparable[cell_of(batch.edges, np.flatnonzero(batch.tokens == unknown))] = False
            _fill_bands(
                words.grams(SHINGLE_WORDS), words.edges, np.flatnonzero(comparable), BINS, hashes
            )
        values = pa.FixedSizeListArray.from_arrays(hashes.ravel(), hashes.shape[1])
        return Column(values, values.type)

    return signatures


@compiled
def _mixed(value: np.uint64) -> np.uint64:
    value *= _FIRST
    value = (value ^ value >> _HALF) * _SECOND
    return value ^ value >> _HALF


@compiled
def digests(tokens: Tokens, edges: Ints, documents: Ints, seeds: Hashes) -> Hashes:
    """Of some documents' tokens, in place of their `seeds`."""
    for row, document in enumerate(documents):
        own, total = tokens[edges[document] : edges[document + 1]], seeds[row]
        for at in range(len(own)):
            total += _mixed(np.uint64(at + 1) << _HALF | np.uint64(own[at]))
        seeds[row] = _mixed(total) | np.uint64(1)
    return seeds


@compiled
def _fill_bands(shingles: Hashes, edges: Ints, documents: Ints, size: int, hashes: Hashes) -> None:
    """Each round throws every shingle into a bin, until no bin is empty. A bin keeps the least
    value of its first round. This is Dahlgaard, Knudsen and Thorup's fast similarity sketch.
    """
    bins, bands = np.empty(size, np.uint64), hashes.shape[1] - 3
    for document in documents:
        own = shingles[edges[document] : edges[document + 1] - (SHINGLE_WORDS - 1)]
        bins[:], empty, turn = _EMPTY, size, np.uint64(0)
        while empty:
            # The shingles are hashes already, so one multiplication scatters them anew.
            factor = _mixed(turn + _ROUND) | np.uint64(1)
            for shingle in own:
                thrown = (shingle | np.uint64(1)) * factor
                place = (thrown >> _HALF) * np.uint64(size) >> _HALF
                empty -= bins[place] == _EMPTY
                bins[place] = min(bins[place], turn << _VALUE_BITS | shingle >> np.uint64(20))
            turn += np.uint64(1)
        for band in range(bands):
            total = np.uint64(band)
            for value in bins[band * (size // bands) : (band + 1) * (size // bands)]:
                total = _mixed(total + value)
            hashes[document, 1 + band] = total | np.uint64(1)
        sketch = hashes[document, -2:]
        for at in range(128):
            # With its place, since a short text has one shingle in many bins.
            bit = _mixed(bins[at] + np.uint64(at)) & np.uint64(1)
            sketch[at // 64] |= bit << np.uint64(at % 64)
