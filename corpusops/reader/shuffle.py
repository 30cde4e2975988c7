"""The order of training, as pure functions of a sample's number. Nothing here has any state."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints

Words = NDArray[np.uint64]

_ROUNDS = 8
_SHARE_BITS = 31
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key_of(*parts: object) -> int:
    """64 bits that depend on all of `parts`, and on no library's random numbers."""
    return int.from_bytes(hashlib.sha256(" ".join(map(str, parts)).encode()).digest()[:8])


def draws(key: int | Words, numbers: Ints) -> Words:
    """64 random bits for each number."""
    return _scramble(numbers.astype(np.uint64) * _GOLDEN + np.asarray(key, np.uint64))


def shuffled(key: int, length: int, samples: Ints) -> Ints:
    """Each `length` samples, from 0 on, are a new permutation of [0, length)."""
    return Shuffles([key], [length]).of(np.zeros_like(samples), samples)


class Shuffles:
    """`shuffled` for several keys and lengths at once.

    Each is a Feistel network on a square just larger than its length. A result that falls outside
    goes through again, which keeps the map one to one.
    """

    def __init__(self, keys: Sequence[int], lengths: Sequence[int]) -> None:
        self._keys, self._lengths = np.array(keys, np.uint64), np.array(lengths, np.int64)
        # Smaller squares reach their permutations unevenly.
        sides = [math.isqrt(max(length - 1, 9)) + 1 for length in lengths]
        self._sides = np.array(sides, np.uint64)

    def of(self, members: Ints, samples: Ints) -> Ints:
        """Each sample's number in the shuffle that `members` names for it."""
        lengths, sides = self._lengths[members], self._sides[members]
        epochs, found = np.divmod(samples, lengths)
        keys, pending = draws(self._keys[members], epochs), np.arange(len(found))
        while len(pending):
            side, own = sides[pending], keys[pending]
            left, right = np.divmod(found[pending].astype(np.uint64), side)
            for _ in range(_ROUNDS):
                own += _GOLDEN
                left, right = right, (left + (_scramble(right ^ own) >> np.uint64(1))) % side
            found[pending] = left * side + right
            pending = pending[found[pending] >= lengths[pending]]
        return found


class Turns:
    """For each sample of a mixture: its dataset, and how many samples that one gave before it.

    The datasets are halved again and again, and each half gets its share of the samples so far,
    rounded. So no window is further from a dataset's share than one sample for each halving.
    """

    def __init__(self, weights: Sequence[float]) -> None:
        sums = [Fraction(0), *itertools.accumulate(map(Fraction, weights))]
        # The share of a first half, by the dataset that starts the second.
        self._shares = np.zeros(len(weights), np.int64)
        halved = [(0, len(weights))]
        for low, high in halved:
            if high - low > 1 and (total := sums[high] - sums[low]):
                middle = (low + high) // 2
                self._shares[middle] = round((sums[middle] - sums[low]) / total * 2**_SHARE_BITS)
                halved += [(low, middle), (middle, high)]

    def of(self, samples: Ints) -> tuple[Ints, Ints]:
        low, high = np.zeros_like(samples), np.full_like(samples, len(self._shares))
        for _ in range((len(self._shares) - 1).bit_length()):
            middle = (low + high) // 2
            # A dataset that stands alone already is the second half of itself, and keeps all.
            share = self._shares[middle] * (middle > low)
            before = _part(samples, share)
            first = _part(samples + 1, share) > before
            low, high = np.where(first, low, middle), np.where(first, middle, high)
            samples = np.where(first, before, samples - before)
        return low, samples


def _part(counts: Ints, share: Ints) -> Ints:
    """counts * share / 2**_SHARE_BITS, rounded, in two halves so that nothing overflows."""
    high, low = counts >> _SHARE_BITS, counts % (1 << _SHARE_BITS)
    part: Ints = high * share + ((low * share + 2 ** (_SHARE_BITS - 1)) >> _SHARE_BITS)
    return part


def _scramble(words: Words) -> Words:
    """SplitMix64's last step: each bit of the input flips about half of the output."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
