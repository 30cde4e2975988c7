"""Planning for `held_out` and `after`, which name earlier versions of the same output.

A version holds every document of its splits. So the earlier version's shards that the recipe does
not read come along with their stored tokens, in sources of their own that give train nothing.
"""

from collections import Counter

from msgspec.structs import replace

from corpusops.errors import CorpusOpsError, DatasetError, RecipeError
from corpusops.formats import paths
from corpusops.formats.publication import Origins
from corpusops.formats.splits import TRAIN
from corpusops.formats.version import Manifest, Segment, TokenizerInfo
from corpusops.formats.work import PlannedShard
from corpusops.recipe.curate import EARLIER
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.stages.block.splitting import split_names, weights_of
from corpusops.store.catalog import read_manifest, read_shards, version_named
from corpusops.store.publications import recipe_of
from corpusops.store.store import Store, command


def with_versions(store: Store, recipe: Recipe) -> Recipe:
    """With a version for each name, and without the sources that a plan once added."""

    def version(name: str) -> str:
        try:
            return read_manifest(store, version_named(store, name)).version
        except CorpusOpsError as error:
            raise type(error)(f"`held_out` or `after` names {name}: {error}") from None

    curate = recipe.curate
    after = list(dict.fromkeys(map(version, curate.stages)))
    curate = replace(curate, held_out=curate.held_out and version(curate.held_out), after=after)
    sources = {name: one for name, one in recipe.sources.items() if not name.endswith(EARLIER)}
    return replace(recipe, sources=sources, curate=curate)


def with_earlier(
    store: Store, recipe: Recipe, tokenizer: TokenizerInfo, shards: list[PlannedShard]
) -> tuple[Recipe, list[PlannedShard]]:
    """With the earlier splits, and with the shards that they and `after` need."""
    sources, shards, order = dict(recipe.sources), list(shards), list(recipe.sources)
    for number, version in enumerate(recipe.curate.earlier):
        manifest, built = read_manifest(store, version), recipe_of(store, version)
        origins = store.find_cached(paths.origins(version), Origins)
        if not (built and origins):
            raise DatasetError(
                f"The record of how version {version} was built is lost. "
                f"Run {command('verify', store, version, '--repair')}."
            )
        _check(recipe, tokenizer, manifest, is_first=not number)
        lacking = _lacking(store, manifest, origins, shards, recipe)
        place = len(order)
        for name, was in reversed(built.sources.items()):
            base = name.removesuffix(EARLIER)
            splits = None if was.split else built.weights_of(was)
            own = sources.get(base)
            if own and not number and weights_of(recipe, own) != weights_of(built, was):
                sources[base] = _split_as(own, was.split, splits, base, version)
            # In their earlier order, so that held-out blocks are cut as they were.
            place = order.index(base) if own else place
            if not (carried := [one for one in lacking if one.shard.source == name]):
                continue
            if base + EARLIER not in sources:
                reading = {key: getattr(was, key) for key in was.reading.__struct_fields__}
                files = store.location(paths.manifest(version))
                sources[base + EARLIER] = Source(
                    **reading, files=files, split=was.split, splits=splits, where="false"
                )
                order.insert(place, base + EARLIER)
            for one in carried:
                shard = replace(one.shard, source=base + EARLIER, day=None)
                shards.append(replace(one, shard=shard))
    shards.sort(key=lambda one: order.index(one.shard.source))
    return replace(recipe, sources={name: sources[name] for name in order}), shards


def segment_key(source: str, segment: Segment) -> object:
    """Equal where two versions have the same documents."""
    return source.removesuffix(EARLIER), segment.documents, segment.tokens, segment.mask


def is_needed(recipe: Recipe, manifest: Manifest, source: str) -> bool:
    """Whether an earlier source has held-out documents, or any whose near copies are looked for."""
    curate, info = recipe.curate, next(one for one in manifest.sources if one.name == source)
    holds_out = manifest.version == curate.earlier[0] and set(manifest.weights_of(info)) != {TRAIN}
    return holds_out or bool(manifest.version in curate.stages and curate.near)


def _lacking(
    store: Store, manifest: Manifest, origins: Origins, shards: list[PlannedShard], recipe: Recipe
) -> list[PlannedShard]:
    """A shard that is not tokenized yet is known by its name and size. `filter` checks that."""
    have = Counter(segment_key(it.shard.source, one) for it in shards for one in it.segments or [])
    pending = {
        (it.shard.source, it.shard.name, it.shard.entry.size) for it in shards if not it.segments
    }
    lacking = []
    for stored, shard, key in zip(
        read_shards(store, manifest), origins.shards, origins.keys, strict=True
    ):
        filled = [one for one in stored.segments if one.documents]
        if any(one.mask and not one.by_prompt for one in filled):
            raise RecipeError(
                f"Version {manifest.version} hashed conversations as an earlier release did, so "
                "their copies cannot be told. Build its recipe again, and name that version."
            )
        own = Counter(segment_key(stored.source, one) for one in filled)
        if all(have[segment] >= count for segment, count in own.items()):
            have.subtract(own)
        elif (shard.source, shard.name, shard.entry.size) not in pending:
            lacking += [PlannedShard(shard, key, stored.segments)]
    return [one for one in lacking if is_needed(recipe, manifest, one.shard.source)]


def _split_as(
    source: Source, split: str | None, splits: dict[str, float] | None, name: str, version: str
) -> Source:
    try:
        return replace(source, split=split, splits=splits)
    except ValueError as error:
        raise RecipeError(f"sources.{name} is split as in version {version}: {error}.") from None


def _check(recipe: Recipe, tokenizer: TokenizerInfo, manifest: Manifest, is_first: bool) -> None:
    theirs = manifest.tokenizer
    if (theirs.file, theirs.bos, theirs.eos) != (tokenizer.file, tokenizer.bos, tokenizer.eos):
        raise RecipeError(
            f"Version {manifest.version} has another tokenizer, so `held_out` and `after` cannot "
            "name it. Build its recipe with this tokenizer, and name that version."
        )
    if is_first and (extra := sorted(set(split_names(recipe)) - {TRAIN, *manifest.splits})):
        raise RecipeError(
            f"The held-out splits are those of version {manifest.version}, which has no split "
            f"{extra[0]}. Take that split out of the recipe, or name a version that has it."
        )
