"""Which split a document goes to, by the hash in its segment's document index."""

import itertools
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

TRAIN = "train"
"""Every other split is held out."""


def assign(hashes: NDArray[np.uint64], weights: dict[str, float]) -> NDArray[np.intp]:
    """For each hash, the position of its split in `weights`, which divide the hashes' range."""
    shares = list(map(Fraction, weights.values()))
    bounds = [int(upto / sum(shares) * 2**63) for upto in itertools.accumulate(shares)]
    return np.searchsorted(np.array(bounds, np.uint64), hashes >> np.uint64(1), "right")
