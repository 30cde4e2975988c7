"""What a build would read, and how much of that earlier builds have finished. Writes nothing."""

import datetime
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from corpusops.formats import paths
from corpusops.formats.ingestion import ingestion_of
from corpusops.formats.publication import Pointer, Shard
from corpusops.formats.version import TokenizerInfo
from corpusops.formats.work import PlannedShard, Seal
from corpusops.inputs.listing.days import run_date
from corpusops.inputs.listing.overlap import refuse_shared_files
from corpusops.inputs.listing.sources import list_source
from corpusops.inputs.readers.interface import is_outdated
from corpusops.inputs.readers.probe import probe
from corpusops.recipe.model import Recipe
from corpusops.stages.plan.earlier import with_earlier, with_versions
from corpusops.stages.publish.naming import read_names
from corpusops.storage.base import Login
from corpusops.storage.snapshot import one_snapshot
from corpusops.store.store import Store
from corpusops.tokenizer.asking import check_end_of_text, check_spelled
from corpusops.tokenizer.library import library_version
from corpusops.tokenizer.pinning import Resolved
from corpusops.tokenizer.resolving import resolve_encoding


class Survey(NamedTuple):
    date: datetime.date | None
    tokenizer: Resolved
    shards: list[PlannedShard]
    names: dict[str, Pointer]
    """What `latest` and the date stand for."""
    passed_over: int = 0
    """How many files the sources' wildcards met and left."""
    recipe: Recipe | None = None
    """What `held_out` and `after` make of the recipe."""


@one_snapshot()
def survey(
    recipe: Recipe,
    date: datetime.date | None = None,
    redo: bool = False,
    store: Store | None = None,
    here: bool = False,
) -> Survey:
    """`store` is the recipe's output, for one that needs a login.

    Functions that have a queue of their own are tried only if that is asked for `here`.
    """
    store = store or Store(recipe.output)
    date, login = run_date(recipe, date), store.login
    if recipe.curate.earlier:
        recipe = with_versions(store, recipe)
    if recipe.exports:
        from corpusops.stages.export.plan import check_exports

        # Before the work, and not after it.
        check_exports(recipe)
    listings = [list_source(*named, date, recipe, login) for named in recipe.sources.items()]
    names = read_names(store, recipe, date)
    shards = [shard for listing in listings for shard in listing.shards]
    refuse_shared_files(recipe, shards)
    tokenizer = resolve_encoding(store, recipe)
    keys = shard_keys(recipe, tokenizer.info, shards)
    planned = [PlannedShard(one, key, redo=redo) for one, key in zip(shards, keys, strict=True)]
    planned = planned if redo else with_finished_work(store, recipe, planned)
    for name, source in recipe.sources.items():
        own = [one for one in planned if one.shard.source == name]
        # A finished shard with records shows that the settings fit the source.
        if not any(part.counts.documents for one in own for part in one.segments or []):
            texts = probe(name, source, [one.shard for one in own], login)
            check_spelled(name, source, texts, tokenizer, store)
    check_end_of_text(recipe, tokenizer, store)
    if recipe.curated or recipe.code:
        from corpusops.stages.annotate.checking import check_rules, try_code

        check_rules(recipe, shards, date, login)
        planned = with_sides(recipe, planned, login)
        try_code(store, recipe, planned, here or not recipe.airflow.score_queue)
    left = {location for listing in listings for location in listing.passed_over}
    passed_over = len(left - {one.entry.location for one in shards})
    if recipe.curate.earlier:
        recipe, planned = with_earlier(store, recipe, tokenizer.info, planned)
    return Survey(date, tokenizer, planned, names, passed_over, recipe)


def shard_keys(recipe: Recipe, tokenizer: TokenizerInfo, shards: list[Shard]) -> list[str]:
    return [
        key
        for source, own in groupby(shards, lambda shard: shard.source)
        for key in ingestion_of(recipe, source, tokenizer, library_version()).keys(list(own))
    ]


def with_sides(recipe: Recipe, shards: list[PlannedShard], login: Login) -> list[PlannedShard]:
    """By key, since one job serves all the sources that read a file alike."""
    sides: dict[str, dict[str, Shard]] = {one.key: {} for one in shards}
    for name, source in recipe.sources.items():
        own = [one for one in shards if one.shard.source == name]
        for key in (key for key, score in source.scores.items() if score.files and own):
            from corpusops.signals.sides import side_files

            files = side_files(source, key, [one.shard for one in own], login)
            for one, file in zip(own, files, strict=True):
                sides[one.key][f"{name}.{key}"] = file
    return [replace(one, sides=sides[one.key]) for one in shards]


def with_finished_work(
    store: Store, recipe: Recipe, shards: list[PlannedShard]
) -> list[PlannedShard]:
    """Give each sealed shard its segments, provided that their files are still whole."""
    sealed, stored = store.each(store.sizes, [paths.SEALS, paths.DATA])

    def look(planned: PlannedShard) -> PlannedShard:
        path = paths.seal(planned.key)
        if path not in sealed:
            return planned
        seal, source = store.find_cached(path, Seal), recipe.sources[planned.shard.source]
        if seal and any(is_outdated(one, planned.shard, source) for one in seal.checkpoints):
            return planned
        if seal and all(store.has(file, stored) for one in seal.segments for file in one.files):
            return PlannedShard(planned.shard, planned.key, seal.segments)
        return PlannedShard(planned.shard, planned.key, redo=True)

    return store.each(look, shards)
