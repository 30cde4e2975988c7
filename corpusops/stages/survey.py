"""What a build would read, and how much of that earlier builds have finished. Writes nothing."""

import datetime
from typing import NamedTuple

from corpusops.errors import UsageError
from corpusops.formats import paths
from corpusops.formats.publication import Shard
from corpusops.formats.store import Store
from corpusops.formats.version import FORMAT, File, TokenizerInfo, digest
from corpusops.formats.work import PlannedShard, Seal
from corpusops.inputs.probe import probe
from corpusops.inputs.sources import list_shards
from corpusops.recipe.model import Recipe
from corpusops.storage.locations import together
from corpusops.tokenizer.engine import library_version
from corpusops.tokenizer.pinning import Resolved, resolve_tokenizer


class Survey(NamedTuple):
    date: datetime.date | None
    tokenizer: Resolved
    shards: list[PlannedShard]


def survey(recipe: Recipe, date: datetime.date | None = None, redo: bool = False) -> Survey:
    store = Store(recipe.output)
    date = run_date(recipe, date)
    library_version()
    if recipe.exports:
        from corpusops.stages.export.steps import destination

        # Before the work, and not after it.
        for place in recipe.exports.values():
            destination(place)
    shards, listed = together(
        store.storage,
        lambda: [
            shard
            for name, source in recipe.sources.items()
            for shard in list_shards(name, source, date, recipe)
        ],
        lambda: None if redo else _list_work(store),
    )
    tokenizer = resolve_tokenizer(store, recipe.tokenizer)
    keys = shard_keys(recipe, tokenizer.info, shards)
    planned = [PlannedShard(one, key, redo=redo) for one, key in zip(shards, keys, strict=True)]
    planned = planned if redo else with_finished_work(store, planned, listed)
    for name, source in recipe.sources.items():
        own = [one for one in planned if one.shard.source == name]
        # A finished shard with records shows that the settings fit the source.
        if not any(part.counts.documents for one in own for part in one.segments or []):
            probe(name, source, [one.shard for one in own])
    return Survey(date, tokenizer, planned)


def run_date(recipe: Recipe, date: datetime.date | None) -> datetime.date | None:
    """The given date, or yesterday in UTC where the recipe needs one."""
    today = datetime.datetime.now(datetime.UTC).date()
    if date and date > today:
        raise UsageError(f"{date} is in the future: in UTC it is now {today}.")
    return date or (today - datetime.timedelta(1) if recipe.dated else None)


def shard_keys(recipe: Recipe, tokenizer: TokenizerInfo, shards: list[Shard]) -> list[str]:
    """For each shard, a digest of everything that ingest reads."""
    common = [FORMAT, library_version(), tokenizer.file.sha256, tokenizer.bos, tokenizer.eos]
    settings = {
        name: digest([common, recipe.segment_bytes, one.text, one.id, one.document, one.keep_empty])
        for name, one in recipe.sources.items()
    }
    return [
        digest([settings[one.source], one.format, one.entry.location, one.entry.identity])[:32]
        for one in shards
    ]


def _list_work(store: Store) -> list[dict[str, int]]:
    return store.each(store.sizes, [paths.SEALS, paths.DATA])


def with_finished_work(
    store: Store, shards: list[PlannedShard], listed: list[dict[str, int]] | None = None
) -> list[PlannedShard]:
    """Give each sealed shard its segments, provided that their files are still there."""
    sealed, stored = listed or _list_work(store)

    def is_stored(file: File) -> bool:
        # A run beside this one may have stored it since the listing passed its name.
        return stored.get(file.path) == file.size or store.has(file)

    def look(planned: PlannedShard) -> PlannedShard:
        path = paths.seal(planned.key)
        if path not in sealed:
            return planned
        seal = store.find_cached(path, Seal)
        if seal and all(is_stored(file) for one in seal.segments for file in one.files):
            return PlannedShard(planned.shard, planned.key, seal.segments)
        return PlannedShard(planned.shard, planned.key, redo=True)

    return store.each(look, shards)
