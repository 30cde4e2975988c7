"""Making a version's damaged files again, from the sources that its publication records."""

from contextlib import suppress

from msgspec.structs import replace

from corpusops.errors import DatasetError, InputError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Origins, Publication
from corpusops.formats.version import Manifest, TokenizerInfo
from corpusops.formats.work import PlannedShard
from corpusops.housekeeping.places import Places
from corpusops.housekeeping.records import restore_name, restore_origins, restore_publication
from corpusops.housekeeping.verify import Verdict
from corpusops.recipe.model import Recipe
from corpusops.runner.build import Watch, cleared, run_stages
from corpusops.stages.plan.freezing import Options, freeze
from corpusops.stages.plan.survey import Survey, shard_keys, with_finished_work
from corpusops.stages.publish.assembly import assemble
from corpusops.stages.publish.publishing import write_version
from corpusops.store.catalog import find_manifest, read_shards
from corpusops.store.damage import damaged_files
from corpusops.store.liveness import changing, this_process
from corpusops.store.names import new_id, now
from corpusops.store.publications import recipe_of
from corpusops.store.store import Store
from corpusops.tokenizer.pinning import Resolved


def repair(
    store: Store,
    verdict: Verdict,
    workers: int,
    watch: Watch | None = None,
    given: Recipe | None = None,
) -> None:
    """Only shards with a damaged file are read. Files are named by content, so none gets worse.

    `given` is the recipe as it is today. It stands in for a lost record, and finds moved shards.
    """
    version, damaged = verdict.version, {one.path for one in verdict.damaged}
    manifest = find_manifest(store, version)
    with changing(store, new_id(now())):
        if manifest and paths.publication(version) in damaged:
            restore_publication(store, manifest, given)
        if any(path.startswith((f"{paths.DATA}/", f"{paths.VERSIONS}/")) for path in damaged):
            manifest = _rebuild(store, verdict, manifest, workers, watch, given)
            if not store.find_cached(paths.publication(version), Publication):
                restore_publication(store, manifest, given)
        if manifest and paths.origins(version) in damaged:
            restore_origins(store, manifest)
        for path in sorted(damaged):
            if name := "latest" if path == paths.LATEST else paths.name_of(path):
                restore_name(store, name)


def _rebuild(
    store: Store,
    verdict: Verdict,
    manifest: Manifest | None,
    workers: int,
    watch: Watch | None,
    given: Recipe | None,
) -> Manifest:
    version = verdict.version
    if not (recorded := recipe_of(store, version) or given):
        raise DatasetError(
            f"Version {version} has no recipe on record that this corpusops can follow. "
            f"Name its recipe: `corpusops verify RECIPE@{version} --repair`."
        )
    places = Places(store, version, recorded, given)
    recipe = replace(recorded, output=store.root, curate=places.curate())

    def look() -> Survey:
        if manifest and not damaged_files(store, manifest.tokenizer.files):
            tokenizer = Resolved(manifest.tokenizer, "", None)
        else:
            tokenizer = places.tokenizer()
        shards = _planned(store, verdict, manifest, places, recipe, tokenizer.info)
        return Survey(None, tokenizer, shards, {})

    options = Options(workers)
    with cleared(freeze(store, this_process(), recipe, look, options, trial=True)) as planned:
        run_stages(planned, watch, before="publish")
        account, rebuilt, splits, *_ = assemble(planned)
        if rebuilt.version != version:
            shards = planned.read("shards", list[PlannedShard])
            read = [one.shard.entry.location for one in shards if one.segments is None]
            raise InputError(
                f"Version {version} cannot be made again, since the tokenizer or one of these "
                f"has changed:{first_few(read)}\nRestore it, or build a new version."
            )
        store.settle_data()
        write_version(store, rebuilt, account.shards, splits, {})
    return rebuilt


def _planned(
    store: Store,
    verdict: Verdict,
    manifest: Manifest | None,
    places: Places,
    recipe: Recipe,
    info: TokenizerInfo,
) -> list[PlannedShard]:
    listed = None
    with suppress(DatasetError):
        listed = read_shards(store, manifest) if manifest else None
    if manifest and listed and not store.find_cached(paths.origins(verdict.version), Origins):
        restore_origins(store, manifest)
    if not (origins := store.find_cached(paths.origins(verdict.version), Origins)):
        today = list(places.listed.values())
        origins = Origins(today, shard_keys(recipe, info, today))
    shards = list(map(PlannedShard, origins.shards, origins.keys))
    if listed:
        shards = [replace(a, segments=b.segments) for a, b in zip(shards, listed, strict=True)]
        damage = verdict.damaged
    else:
        shards = with_finished_work(store, shards)
        files = (file for one in shards for part in one.segments or [] for file in part.files)
        damage = damaged_files(store, files)
    bad = {one.path for one in damage if one.path.startswith(f"{paths.DATA}/")}

    store.remember(bad, whole=[])
    lacks_columns = _lacking_columns(store, recipe, shards) if recipe.curated else set()

    def again(one: PlannedShard) -> PlannedShard:
        paths_used = {file.path for part in one.segments or [] for file in part.files}
        whole = one.segments is not None and not paths_used & bad
        if whole and one.key not in lacks_columns:
            return one
        shard = places.as_it_is_now(one.shard)
        key = shard_keys(recipe, info, [shard])[0]
        return PlannedShard(shard, key, one.segments if whole else None, redo=not whole)

    return [again(one) for one in shards]


def _lacking_columns(store: Store, recipe: Recipe, shards: list[PlannedShard]) -> set[str]:
    """The keys of the shards that must be read for a column, though their tokens may be whole."""
    from corpusops.stages.curate.columns import COLUMNS, column_jobs
    from corpusops.stages.curate.fields import kept_fields

    fields = kept_fields(recipe)
    jobs = (job for one in shards for job in column_jobs(one, one.segments or [], fields))
    return {job.shard_key for job in COLUMNS.pending(store, jobs)}
