"""A recipe's splits, as the manifest and the index have them."""

from fractions import Fraction

from corpusops.formats.version import Settings
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source

_USUAL = ("train", "validation", "valid", "test")


def split_names(recipe: Recipe) -> list[str]:
    """Every split that the dataset will have, in an order that ignores the recipe's own."""
    names = {name for source in recipe.sources.values() for name in recipe.weights_of(source)}
    return sorted(names, key=_rank)


def settings_of(recipe: Recipe) -> Settings:
    hashed = any(not (source.split or source.splits) for source in recipe.sources.values())
    weights = _shares(recipe.splits) if hashed else {}
    blocks = recipe.blocks
    return Settings(blocks.size, blocks.mode, weights, recipe.segment_bytes, recipe.index_documents)


def weights_of(recipe: Recipe, source: Source) -> dict[str, float]:
    """The splits of one source's documents, in the order that divides the range of hashes."""
    return _shares(recipe.weights_of(source))


def _shares(weights: dict[str, float]) -> dict[str, float]:
    # Through fractions, so that 999:1 and 0.999:0.001 are one setting.
    exact = {name: Fraction(str(weights[name])) for name in sorted(weights, key=_rank)}
    return {name: float(one / sum(exact.values())) for name, one in exact.items()}


def _rank(name: str) -> tuple[int, str]:
    return _USUAL.index(name) if name in _USUAL else len(_USUAL), name
