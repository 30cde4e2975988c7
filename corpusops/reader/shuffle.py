"""The order of training, as pure functions of a sample's number. Nothing here has any state."""

import hashlib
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


def draws(key: int, numbers: Ints) -> Words:
    """64 random bits for each number."""
    return _scramble(numbers.astype(np.uint64) * _GOLDEN + np.uint64(key))


def shuffled(key: int, length: int, samples: Ints) -> Ints:
    """Each `length` samples, from 0 on, are a new permutation of [0, length).

    It is a Feistel network on a square just larger than `length`. A result that falls outside
    goes through again, which keeps the map one to one.
    """
    epochs, places = np.divmod(samples, length)
    keys, found = draws(key, epochs), places.astype(np.uint64)
    # Smaller squares reach their permutations unevenly.
    side = np.uint64(max(math.isqrt(length - 1) + 1, 4))
    pending = np.arange(len(found))
    while len(pending):
        (left, right), own = np.divmod(found[pending], side), keys[pending]
        for _ in range(_ROUNDS):
            own += _GOLDEN
            left, right = right, (left + (_scramble(right ^ own) >> np.uint64(1))) % side
        found[pending] = left * side + right
        pending = pending[found[pending] >= length]
    return found.astype(np.int64)


def mixed(weights: Sequence[float], samples: Ints) -> tuple[Ints, Ints]:
    """For each sample of a mixture: its dataset, and how many samples that one gave before it.

    The datasets are halved again and again, and each half gets its share of the samples so far,
    rounded. So no window is further from a dataset's share than one sample for each halving.
    """
    if len(weights) == 1 or not len(samples):
        return np.zeros_like(samples), samples
    half = len(weights) // 2
    exact = [Fraction(weight) for weight in weights]
    share = round(sum(exact[:half]) / sum(exact) * 2**_SHARE_BITS)
    before = _part(samples, share)
    first = _part(samples + 1, share) > before
    datasets, turns = np.empty_like(samples), np.empty_like(samples)
    datasets[first], turns[first] = mixed(weights[:half], before[first])
    datasets[~first], turns[~first] = mixed(weights[half:], (samples - before)[~first])
    return datasets + half * ~first, turns


def _part(counts: Ints, share: int) -> Ints:
    """counts * share / 2**_SHARE_BITS, rounded, in two halves so that nothing overflows."""
    high, low = counts >> _SHARE_BITS, counts % (1 << _SHARE_BITS)
    part: Ints = high * share + ((low * share + 2 ** (_SHARE_BITS - 1)) >> _SHARE_BITS)
    return part


def _scramble(words: Words) -> Words:
    """SplitMix64's last step: each bit of the input flips about half of the output."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
