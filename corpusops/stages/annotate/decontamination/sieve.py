"""A Bloom filter that turns away nearly all of a corpus's grams, at one look for three words.

A large set's filter does not fit the processor's cache, so each look is slow. It therefore holds
stems, which are runs of 6 words. A gram of 8 words has three stems, and one of those starts at a
multiple of 3. So a look at every third stem of a text misses no gram.
"""

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.words.compiling import compiled
from corpusops.words.letters import Hashes

GRAM_WORDS = 8
STEM_WORDS = 6

_STRIDE = GRAM_WORDS - STEM_WORDS + 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ONE, _BIT, _SECOND, _THIRD = np.uint64(1), np.uint64(63), np.uint64(6), np.uint64(12)


def gram_at(stems: Hashes, at: int) -> np.uint64:
    """A hash of the 8 words from a place on, made of its first and its last stem."""
    return np.uint64(stems[at] * _MULTIPLIER + stems[at + _STRIDE - 1])


def shift_of(sieve: Hashes) -> int:
    """How far to shift a hash to get its slot: one of as many as the filter has words."""
    return 65 - len(sieve).bit_length()


def make_sieve(stems: Hashes, edges: Ints) -> Hashes:
    """For the items that lie between `edges`."""
    sieve = np.zeros(2 ** max(15, (len(stems) // 10).bit_length()), np.uint64)
    _insert(stems, edges, len(edges) - 1, shift_of(sieve), sieve)
    return sieve


def sift(sieve: Hashes, stems: Hashes) -> Ints:
    """The places where a gram of the set may start, in rising order."""
    hits = np.empty(len(stems) // _STRIDE + 1, np.int64)
    places = np.empty(len(hits) * _STRIDE, np.int64)
    return places[: _sift(stems, len(stems), shift_of(sieve), sieve, hits, places)]


def _bits(stem: np.uint64) -> np.uint64:
    """Three bits of the filter's word."""
    first, second, third = stem & _BIT, stem >> _SECOND & _BIT, stem >> _THIRD & _BIT
    return _ONE << first | _ONE << second | _ONE << third


@compiled
def _insert(stems: Hashes, edges: Ints, items: int, shift: int, sieve: Hashes) -> int:
    for item in range(items):
        if edges[item + 1] - edges[item] < GRAM_WORDS:
            continue
        for at in range(edges[item], edges[item + 1] - STEM_WORDS + 1):
            sieve[stems[at] >> np.uint64(shift)] |= _bits(stems[at])
    return 0


@compiled
def _sift(stems: Hashes, count: int, shift: int, sieve: Hashes, hits: Ints, places: Ints) -> int:
    """With no branch, so that the processor waits for many words of the filter at once."""
    passed = kept = 0
    looks = (count + _STRIDE - 1) // _STRIDE
    # The shorter this loop is, the more of its reads are under way together.
    for look in range(looks):
        hits[look] = sieve[stems[look * _STRIDE] >> np.uint64(shift)]
    for look in range(looks):
        found = np.uint64(hits[look])
        hits[passed] = look * _STRIDE
        passed += not _bits(stems[look * _STRIDE]) & ~found
    for hit in range(passed):
        # A gram that has this stem also has the one before it, the one after it, or both.
        at = hits[hit]
        before, after = stems[max(at - 1, 0)], stems[min(at + 1, count - 1)]
        left = (at > 0) & (not _bits(before) & ~sieve[before >> np.uint64(shift)])
        right = not _bits(after) & ~sieve[after >> np.uint64(shift)]
        places[kept] = at - 2
        kept += left
        places[kept] = at - 1
        kept += left & right
        places[kept] = at
        kept += right
    return kept
