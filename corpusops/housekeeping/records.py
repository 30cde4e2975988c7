"""Making an output's lost records again: a version's publication and origins, and the names."""

from itertools import chain

from msgspec.structs import replace

from corpusops.formats import paths
from corpusops.formats.publication import LOST_RECIPE, Origins, Publication, Shard, recipe_json
from corpusops.formats.version import Counts, Manifest, digest
from corpusops.formats.work import Seal
from corpusops.inputs.listing.kinds import format_of
from corpusops.inputs.readers.formats import named_format
from corpusops.recipe.model import BlockSettings, Recipe
from corpusops.stages.block.splitting import settings_of
from corpusops.stages.publish.manifests import describe_sources
from corpusops.storage.base import Entry
from corpusops.store.catalog import lost_name, read_shards
from corpusops.store.names import list_versions, update_name
from corpusops.store.publications import order_from, recipe_of
from corpusops.store.store import Store


def restore_name(store: Store, name: str) -> None:
    if not update_name(store, name, lambda _: None):
        raise lost_name(store, name)


def restore_publication(store: Store, manifest: Manifest, given: Recipe | None) -> None:
    """With the first recipe that fits the manifest: the given one, or another version's."""
    others = (recipe_of(store, version) for version in list_versions(store))
    found = next(
        filter(None, (_fitted(one, manifest) for one in chain([given], others) if one)), None
    )
    turn, published_at = order_from(store, manifest.version)
    recipe = recipe_json(found) if found else LOST_RECIPE
    # Whether it was a trial is lost with the record. As an ordinary version, it is no less safe.
    store.write(
        paths.publication(manifest.version), Publication(recipe, published_at, False, "", turn)
    )


def restore_origins(store: Store, manifest: Manifest) -> None:
    """From the seals that hold the version's segments. A shard with no seal has no location."""
    listed = sorted(store.entries(paths.SEALS).items(), key=lambda item: item[1].modified)
    seals = store.each(lambda item: store.find_cached(item[0], Seal), listed)
    by_content = {
        digest(seal.segments): (paths.key_of(path) or "", seal.location)
        for (path, _), seal in zip(listed, seals, strict=True)
        if seal and seal.segments
    }
    recipe, shards, keys = recipe_of(store, manifest.version), [], []
    for one in read_shards(store, manifest):
        key, location = by_content.get(digest(one.segments), ("", ""))
        source = recipe.sources.get(one.source) if recipe else None
        kind = format_of(source, one.name) if source else named_format(one.name) or "json"
        shards.append(Shard(one.source, one.name, kind, Entry(location, 0, "")))
        keys.append(key)
    store.write(paths.origins(manifest.version), Origins(shards, keys))


def _fitted(recipe: Recipe, manifest: Manifest) -> Recipe | None:
    """The recipe with the version's blocks, if its other settings are the version's too."""
    recipe = replace(
        recipe, blocks=BlockSettings(manifest.settings.block_size, manifest.settings.mode)
    )
    sources = [replace(one, shards=0, counts=Counts()) for one in manifest.sources]
    fits = settings_of(recipe) == manifest.settings and describe_sources(recipe, []) == sources
    return recipe if fits else None
