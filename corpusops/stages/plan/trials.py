"""What a trial may change of its recipe, and whether that could change its held-out splits."""

from collections.abc import Collection

from msgspec.structs import replace

from corpusops.errors import UsageError
from corpusops.formats.splits import TRAIN
from corpusops.recipe.model import Recipe
from corpusops.stages.block.splitting import split_names


def check_trial(recipe: Recipe, tried: Recipe, keys: Collection[str]) -> None:
    fixed = ("name", "output", "tokenizer", "segment_bytes")
    changed = [key for key in fixed if getattr(recipe, key) != getattr(tried, key)]
    for name, source in tried.sources.items():
        usual = recipe.sources.get(name, source)
        if (usual.reading, usual.format) != (source.reading, source.format):
            changed.append(f"how sources.{name} is read")
    if changed:
        raise UsageError(
            f"A trial works on its recipe's stored tokens, so it cannot change {changed[0]}. "
            "Write another recipe for that."
        )
    if tried.exports not in ({}, recipe.exports):
        raise UsageError("A trial exports nothing. Tag it, and run `corpusops export` on the tag.")
    if tried.curate.earlier and _sets_splits(recipe, tried, keys):
        raise UsageError(
            f"The splits are those of version {tried.curate.earlier[0]}, so a trial cannot set "
            "them. Also set `curate.held_out` or `curate.after` to null."
        )


def needs_held_out(recipe: Recipe, tried: Recipe, keys: Collection[str]) -> bool:
    """Whether a trial would hold out other documents, unless it were given its recipe's."""
    if tried.curate.earlier or "curate.held_out" in keys or _sets_splits(recipe, tried, keys):
        return False
    holds_out = bool(recipe.curate.earlier) or split_names(recipe) != [TRAIN]
    return holds_out and _holding_out(recipe) != _holding_out(tried)


def holding_out(tried: Recipe, version: str) -> Recipe:
    return replace(tried, curate=replace(tried.curate, held_out=version))


def _sets_splits(recipe: Recipe, tried: Recipe, keys: Collection[str]) -> bool:
    """A new source that only gives train, or that is divided as the others are, sets none."""
    for name, source in tried.sources.items():
        weights, usual = tried.weights_of(source), recipe.sources.get(name)
        if weights != (recipe.weights_of(usual) if usual else recipe.splits) and (
            usual or set(weights) != {TRAIN}
        ):
            return True
    return any(key.partition(".")[0] == "splits" for key in keys)


def _holding_out(recipe: Recipe) -> object:
    """All that decides which documents are held out. A twin must be one that train may use."""
    mix, limit = recipe.curate.mix, recipe.blocks if recipe.chat else None
    sources = [(name, replace(one, repeat=1, columns=[])) for name, one in recipe.sources.items()]
    used = [
        one.repeat != 0 and (not mix or mix.may_take(name)) for name, one in recipe.sources.items()
    ]
    groups = (mix.by, {k for k, v in mix.shares.items() if v}) if mix and mix.grouped else None
    curate = replace(recipe.curate, mix=None)
    return sources, curate, recipe.splits, limit, recipe.compares and (used, groups)
