"""Making a version's damaged files again, from the sources that its publication records."""

from contextlib import suppress

from msgspec.structs import replace

from corpusops.errors import DatasetError, InputError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Origins, Publication, Shard
from corpusops.formats.version import Manifest, TokenizerInfo
from corpusops.formats.work import PlannedShard
from corpusops.housekeeping.verify import Verdict, intact_manifest
from corpusops.recipe.model import Recipe
from corpusops.runner.build import Watch, cleared, run_stages
from corpusops.stages.plan.freezing import Options, freeze
from corpusops.stages.plan.survey import Survey, shard_keys, with_finished_work
from corpusops.stages.publish.publishing import assemble, write_version
from corpusops.storage.locations import storage_for
from corpusops.store.catalog import read_shards
from corpusops.store.damage import damaged_files
from corpusops.store.liveness import this_process
from corpusops.store.store import Store
from corpusops.tokenizer.pinning import Resolved, resolve_tokenizer


def repair(store: Store, verdict: Verdict, workers: int, watch: Watch | None = None) -> None:
    """Only shards with a damaged file are read. Files are named by content, so none gets worse."""
    version = verdict.version
    recipe = replace(store.read(paths.publication(version), Publication).recipe, output=store.root)
    manifest = intact_manifest(store, version)

    def look() -> Survey:
        if manifest and not damaged_files(store, [manifest.tokenizer.file]):
            tokenizer = Resolved(manifest.tokenizer, "", None)
        else:
            tokenizer = resolve_tokenizer(store, recipe.tokenizer)
        return Survey(None, tokenizer, _planned(store, verdict, manifest, recipe, tokenizer.info))

    options = Options(workers, redo=True)
    with cleared(freeze(store, this_process(), recipe, look, options, trial=True)) as planned:
        run_stages(planned, watch, before="publish")
        account, rebuilt, splits = assemble(planned)
        if rebuilt.version != version:
            shards = planned.read("shards", list[PlannedShard])
            read = [one.shard.entry.location for one in shards if one.segments is None]
            raise InputError(
                f"Version {version} cannot be made again, since the tokenizer or one of these "
                f"has changed:{first_few(read)}\nRestore it, or build a new version with --redo."
            )
        write_version(store, rebuilt, account.shards, splits)


def _planned(
    store: Store, verdict: Verdict, manifest: Manifest | None, recipe: Recipe, info: TokenizerInfo
) -> list[PlannedShard]:
    origins = store.read(paths.origins(verdict.version), Origins)
    shards = list(map(PlannedShard, origins.shards, origins.keys))
    listed = None
    with suppress(DatasetError):
        listed = read_shards(store, manifest) if manifest else None
    if listed:
        shards = [replace(a, segments=b.segments) for a, b in zip(shards, listed, strict=True)]
        damage = verdict.damaged
    else:
        shards = with_finished_work(store, shards)
        files = (file for one in shards for part in one.segments or [] for file in part.files)
        damage = damaged_files(store, files)
    bad = {one.path for one in damage}

    def again(one: PlannedShard) -> PlannedShard:
        paths_used = {file.path for part in one.segments or [] for file in part.files}
        if one.segments is not None and not paths_used & bad:
            return one
        shard = _as_it_is_now(store, one.shard)
        return PlannedShard(shard, shard_keys(recipe, info, [shard])[0], redo=True)

    return [again(one) for one in shards]


def _as_it_is_now(store: Store, shard: Shard) -> Shard:
    location = shard.entry.location
    if entry := storage_for(location, store.login).stat(location):
        return replace(shard, entry=entry)
    raise InputError(f"The repair needs {location}, which is gone. Restore it, and try again.")
