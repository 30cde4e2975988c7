"""Which split a document goes to."""

import itertools
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.version import Settings
from corpusops.recipe.model import Recipe

_USUAL = ("train", "validation", "valid", "test")


def split_names(recipe: Recipe) -> list[str]:
    """Every split that the dataset will have, in an order that ignores the recipe's own."""
    fixed = {source.split for source in recipe.sources.values() if source.split}
    return sorted(fixed | set(settings_of(recipe).weights), key=_rank)


def settings_of(recipe: Recipe) -> Settings:
    hashed = any(source.split is None for source in recipe.sources.values())
    # Through fractions, so that 999:1 and 0.999:0.001 are one setting.
    exact = {name: Fraction(str(recipe.splits[name])) for name in sorted(recipe.splits, key=_rank)}
    weights = {name: float(one / sum(exact.values())) for name, one in exact.items() if hashed}
    blocks = recipe.blocks
    return Settings(blocks.size, blocks.mode, weights, recipe.segment_bytes, recipe.index_documents)


def assign(hashes: NDArray[np.uint64], weights: dict[str, float]) -> NDArray[np.intp]:
    """For each hash, the position of its split in `weights`, which divide the hashes' range."""
    shares = list(map(Fraction, weights.values()))
    bounds = [int(upto / sum(shares) * 2**63) for upto in itertools.accumulate(shares)]
    return np.searchsorted(np.array(bounds, np.uint64), hashes >> np.uint64(1), "right")


def _rank(name: str) -> tuple[int, str]:
    return _USUAL.index(name) if name in _USUAL else len(_USUAL), name
