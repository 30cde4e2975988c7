"""What dedup knows of each document. It depends on no threshold, so a segment is signed once.

Each shingle is hashed once, into one of 384 bins, and each bin keeps its smallest. Two documents
agree in a bin with a chance that is their Jaccard similarity.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.signals.batches import StoredTokens
from corpusops.store.store import Store
from corpusops.tables.arrays import Column
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Tokens, Words
from corpusops.words.letters import Hashes

SHINGLE_WORDS = 5
BINS = 384
SKETCH_WORDS = BINS // 64
BAND_BINS = 128

_EXACT_FIELDS: list[Any] = [("text", "<u8"), ("tokens", "<u8"), ("line", "<u4"), ("length", "<u4")]
EXACT = np.dtype(_EXACT_FIELDS)
"""Two hashes, of the text and of its tokens. `line` counts from 0 at the segment's start."""
NEAR = np.dtype([*_EXACT_FIELDS, ("sketch", "<u8", SKETCH_WORDS), ("bands", "u1", BAND_BINS)])
"""`sketch` has a bit of each bin, to compare by, and `bands` a byte of some, to look up by.

Both are zeros for a document that is too short for a shingle.
"""

_EMPTY = np.uint32(2**32 - 1)
_LEAPS = np.argsort([xxh3_64_intdigest(b"%d" % leap) for leap in range(BINS)])
_HALF, _BINS = np.uint64(32), np.uint64(BINS)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def prepare(store: Store, settings: str) -> Callable[[StoredTokens], Column]:
    mode, _ = msgspec.json.decode(settings, type=tuple[str, File])

    def signatures(batch: StoredTokens) -> Column:
        signed = sign(batch.index, batch, batch.words if mode == "near" else None)
        values = pa.array(signed.view(f"S{signed.itemsize}"), pa.binary(signed.itemsize))
        return Column(values, values.type)

    return signatures


def load_signatures(store: Store, file: File, dtype: np.dtype[Any]) -> Iterator[NDArray[np.void]]:
    for batch in pa.ipc.open_stream(store.load(file)):
        yield np.frombuffer(batch.column(0).buffers()[1], dtype, len(batch))


def sign(rows: NDArray[np.void], batch: StoredTokens, words: Words | None) -> NDArray[np.void]:
    """From a batch's rows of the document index: NEAR with its words, and EXACT without."""
    signed = np.zeros(len(rows), NEAR if words else EXACT)
    signed["text"], signed["tokens"] = rows["hash"], _digests(batch.tokens, batch.edges)
    signed["line"], signed["length"] = rows["line"], rows["num_tokens"]
    if words:
        long = np.flatnonzero(np.diff(words.edges) >= SHINGLE_WORDS)
        stops = words.edges[long + 1] - (SHINGLE_WORDS - 1)
        bins = _bins(words.grams(SHINGLE_WORDS), words.edges[long], stops)
        signed["bands"][long] = bins[:, :BAND_BINS]
        signed["sketch"][long] = np.packbits(bins & 1, axis=1).view("<u8")
    return signed


def _mixed(value: np.uint64) -> np.uint64:
    value *= _FIRST
    value = (value ^ value >> _HALF) * _SECOND
    return value ^ value >> _HALF


@compiled
def _digests(tokens: Tokens, edges: Ints) -> Hashes:
    digests = np.empty(len(edges) - 1, np.uint64)
    for document in range(len(digests)):
        own, total = tokens[edges[document] : edges[document + 1]], np.uint64(0)
        for at in range(len(own)):
            total += _mixed(np.uint64(at + 1) << _HALF | np.uint64(own[at]))
        digests[document] = total
    return digests


@compiled
def _bins(shingles: Hashes, starts: Ints, stops: Ints) -> NDArray[np.uint8]:
    bins, least = np.empty((len(starts), BINS), np.uint8), np.empty(BINS, np.uint32)
    own, filled = np.empty(2 * BINS, np.uint16), np.empty(BINS, np.uint16)
    for document in range(len(starts)):
        least[:] = _EMPTY
        for shingle in shingles[starts[document] : stops[document]]:
            place = (shingle >> _HALF) * _BINS >> _HALF
            least[place] = min(least[place], np.uint32(shingle) >> np.uint32(1))
        for at in range(BINS):
            value = np.uint16(least[at] | 0x8000) if least[at] != _EMPTY else np.uint16(0)
            filled[at] = own[at] = own[at + BINS] = value
        # An empty bin takes after the first full one at a fixed series of random distances. Taking
        # after its neighbour would give a band one shingle, and make most short texts candidates.
        for leap in _LEAPS:
            others, lowest = own[leap:], np.uint16(0xFFFF)
            for at in range(BINS):
                value, other = filled[at], others[at]
                filled[at] = value = value if value else other
                lowest = min(lowest, value)
            if lowest:
                break
        # Bins that share a shingle must not share their bits.
        for at in range(BINS):
            bins[document, at] = _mixed(np.uint64(at << 16 | np.int64(filled[at]))) >> _HALF
    return bins
