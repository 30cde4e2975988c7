"""Making a version's damaged files again, from the sources that its publication records."""

from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from corpusops.errors import DatasetError, InputError, first_few
from corpusops.formats import paths
from corpusops.formats.curation import CurationFiles
from corpusops.formats.publication import Origins, Publication
from corpusops.formats.version import Manifest, TokenizerInfo
from corpusops.formats.work import Curated, Done, PlannedShard
from corpusops.housekeeping.places import Places
from corpusops.housekeeping.records import restore_name, restore_origins, restore_publication
from corpusops.housekeeping.verify import Findings
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.model import Recipe
from corpusops.runner.build import Watch, cleared, run_stage, run_stages
from corpusops.stages.pipeline import stages_of
from corpusops.stages.plan.freezing import Options, freeze
from corpusops.stages.plan.planned import Planned
from corpusops.stages.plan.survey import Survey, shard_keys, with_finished_work
from corpusops.stages.publish.assembly import assemble
from corpusops.stages.publish.publishing import write_version
from corpusops.stages.select.exclusion import lists_used
from corpusops.store.building import BuildStore
from corpusops.store.catalog import find_manifest, read_shards
from corpusops.store.damage import damaged_files
from corpusops.store.liveness import changing, this_process
from corpusops.store.names import new_id, now
from corpusops.store.publications import recipe_of
from corpusops.store.store import Store
from corpusops.tokenizer.pinning import Resolved


def repair(
    store: Store,
    findings: Findings,
    workers: int,
    watch: Watch | None = None,
    given: Recipe | None = None,
) -> None:
    """Only shards with a damaged file are read. Files are named by content, so none gets worse.

    `given` is the recipe as it is today. It stands in for a lost record, and finds moved shards.
    """
    version, damaged = findings.version, {one.path for one in findings.damaged}
    manifest = find_manifest(store, version)
    with changing(store, new_id(now())):
        if manifest and paths.publication(version) in damaged:
            restore_publication(store, manifest, given)
        if any(path.startswith((f"{paths.DATA}/", f"{paths.VERSIONS}/")) for path in damaged):
            manifest = _rebuild(store, findings, manifest, workers, watch, given)
            if not store.find_cached(paths.publication(version), Publication):
                restore_publication(store, manifest, given)
        if manifest and paths.origins(version) in damaged:
            restore_origins(store, manifest)
        for path in sorted(damaged):
            if name := "latest" if path == paths.LATEST else paths.name_of(path):
                restore_name(store, name)


def _rebuild(
    store: Store,
    findings: Findings,
    manifest: Manifest | None,
    workers: int,
    watch: Watch | None,
    given: Recipe | None,
) -> Manifest:
    version = findings.version
    if not (recorded := recipe_of(store, version) or given):
        raise DatasetError(
            f"Version {version} has no recipe on record that this corpusops can follow. "
            f"Name its recipe: `corpusops verify RECIPE@{version} --repair`."
        )
    store = BuildStore(store.root, store.login, plan_parts={})
    places = Places(store, version, recorded, given)
    recipe = replace(recorded, output=store.root, curate=places.curate())

    def look() -> Survey:
        if manifest and not damaged_files(store, manifest.tokenizer.files):
            tokenizer = Resolved(manifest.tokenizer, "", None)
        else:
            tokenizer = places.tokenizer()
        shards = _planned(store, findings, manifest, places, recipe, tokenizer.info)
        return Survey(None, tokenizer, shards, {})

    options = Options(workers)
    with cleared(freeze(store, this_process(), recipe, look, options, trial=True)) as planned:
        _run_stages(planned, findings, manifest, watch)
        account, rebuilt, splits, *_ = assemble(planned)
        if rebuilt.version != version:
            shards = planned.read("shards", list[PlannedShard])
            read = [one.shard.entry.location for one in shards if one.segments is None]
            suspects = ["the tokenizer", *read]
            if recipe.curate.exclusions or recipe.curate.decontaminate:
                suspects.insert(0, "an exclusion list or evaluation set")
            raise InputError(
                f"Version {version} cannot be made again, since one of these has changed:"
                f"{first_few(suspects)}\nRestore it, or build a new version."
            )
        store.settle_data()
        write_version(store, rebuilt, account.shards, splits, {})
    return rebuilt


def _run_stages(
    planned: Planned, findings: Findings, manifest: Manifest | None, watch: Watch | None
) -> None:
    """Exclusion lists grow, so a version's verdicts, or else its lists, are taken as they were."""
    store, curation = planned.store, manifest.curation if manifest else None
    origins = store.find_cached(paths.origins(findings.version), Origins)
    _check_results(store, results := origins.jobs if origins else [])
    deciding = paths.data_folder("verdicts"), paths.data_folder("curation")
    if not curation or any(one.path.startswith(deciding) for one in findings.damaged):
        planned.write({"lists": lists_used(store, results)})
        run_stages(planned, watch, before="publish")
        return
    files = store.read(curation.files.path, CurationFiles, curation.files.sha256)
    planned.write({"curated": Curated(curation, files.verdicts)})
    if watch:
        watch(planned.plan)
    for stage in stages_of(planned.plan.recipe):
        if stage.name in ("ingest", "account", "columns", "block"):
            run_stage(planned, stage, watch)


def _check_results(store: Store, results: list[str]) -> None:
    """`verify` does not read the files of cached jobs, and a damaged one would stop the repair."""
    found = store.each(lambda path: store.find_cached(path, Done[Raw]), results)
    files = {file for done in found if done for file in done.files}
    store.remember((one.path for one in damaged_files(store, files)), whole=[])


def _planned(
    store: Store,
    findings: Findings,
    manifest: Manifest | None,
    places: Places,
    recipe: Recipe,
    info: TokenizerInfo,
) -> list[PlannedShard]:
    listed = None
    with suppress(DatasetError):
        listed = read_shards(store, manifest) if manifest else None
    if manifest and listed and not store.find_cached(paths.origins(findings.version), Origins):
        restore_origins(store, manifest)
    if not (origins := store.find_cached(paths.origins(findings.version), Origins)):
        today = list(places.listed.values())
        origins = Origins(today, shard_keys(recipe, info, today))
    shards = list(map(PlannedShard, origins.shards, origins.keys))
    if listed:
        shards = [replace(a, segments=b.segments) for a, b in zip(shards, listed, strict=True)]
        damage = findings.damaged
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
        if shard.format == "parquet" and one.segments:
            reading, size = recipe.sources[shard.source].reading, recipe.segment_bytes
            with open_shard(shard, reading, size, peek=True, login=store.login) as reader:
                shard = replace(shard, undivided=reader.segments != len(one.segments))
        key = shard_keys(recipe, info, [shard])[0]
        return PlannedShard(shard, key, one.segments if whole else None, redo=not whole)

    return [again(one) for one in shards]


def _lacking_columns(store: Store, recipe: Recipe, shards: list[PlannedShard]) -> set[str]:
    """The keys of the shards that must be read for a column, though their tokens may be whole."""
    from corpusops.stages.annotate.columns import COLUMNS, column_jobs
    from corpusops.stages.annotate.fields import kept_fields

    fields = kept_fields(recipe)
    jobs = (job for one in shards for job in column_jobs(one, one.segments or [], fields))
    return {job.shard_key for job in COLUMNS.pending(store, jobs)}
