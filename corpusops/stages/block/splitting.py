"""Which split a document goes to."""

import itertools
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.version import Settings
from corpusops.recipe.model import Recipe, Source

_USUAL = ("train", "validation", "valid", "test")


def split_names(recipe: Recipe) -> list[str]:
    """Every split that the dataset will have, in an order that ignores the recipe's own."""
    fixed = {source.split for source in recipe.sources.values() if source.split}
    return sorted(fixed | set(settings_of(recipe).weights), key=_rank)


def settings_of(recipe: Recipe) -> Settings:
    hashed = any(source.split is None for source in recipe.sources.values())
    weights = _shares(recipe.splits) if hashed else {}
    blocks = recipe.blocks
    return Settings(blocks.size, blocks.mode, weights, recipe.segment_bytes, recipe.index_documents)


def weights_of(recipe: Recipe, source: Source) -> dict[str, float]:
    """The splits of one source's documents, in the order that divides the range of hashes."""
    return {source.split: 1.0} if source.split else _shares(recipe.splits)


def assign(hashes: NDArray[np.uint64], weights: dict[str, float]) -> NDArray[np.intp]:
    """For each hash, the position of its split in `weights`, which divide the hashes' range."""
    shares = list(map(Fraction, weights.values()))
    bounds = [int(upto / sum(shares) * 2**63) for upto in itertools.accumulate(shares)]
    return np.searchsorted(np.array(bounds, np.uint64), hashes >> np.uint64(1), "right")


def _shares(weights: dict[str, float]) -> dict[str, float]:
    # Through fractions, so that 999:1 and 0.999:0.001 are one setting.
    exact = {name: Fraction(str(weights[name])) for name in sorted(weights, key=_rank)}
    return {name: float(one / sum(exact.values())) for name, one in exact.items()}


def _rank(name: str) -> tuple[int, str]:
    return _USUAL.index(name) if name in _USUAL else len(_USUAL), name
