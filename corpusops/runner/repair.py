"""Making a version's damaged files again, from the sources that its publication records."""

from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from corpusops.errors import DatasetError, InputError, first_few
from corpusops.formats import paths
from corpusops.formats.curation import Curation, CurationFiles
from corpusops.formats.publication import Origins, Publication
from corpusops.formats.version import Manifest, TokenizerInfo
from corpusops.formats.work import Curated, Done, PlannedShard
from corpusops.housekeeping.places import Places
from corpusops.housekeeping.records import restore_name, restore_origins, restore_publication
from corpusops.housekeeping.verify import Findings
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.model import Recipe
from corpusops.runner.build import Watch, cleared, run_stage
from corpusops.runner.json_columns import restore_json_columns
from corpusops.stages.annotate.decontamination.sets import SETS
from corpusops.stages.pipeline import Stage, deciding, stages_of
from corpusops.stages.plan.freezing import Options, freeze
from corpusops.stages.plan.planned import Planned
from corpusops.stages.plan.survey import Survey, shard_keys, with_finished_work, with_sides
from corpusops.stages.publish.assembly import assemble
from corpusops.stages.publish.publishing import write_version
from corpusops.stages.select.exclusion import LISTS
from corpusops.stages.select.forecast import missing_columns
from corpusops.store.building import BuildStore
from corpusops.store.catalog import find_manifest, read_shards
from corpusops.store.damage import damaged_files
from corpusops.store.erasures import read_ledger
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
    store = BuildStore(store.root, store.login, given.code if given else ())
    places = Places(store, version, recorded, given)
    recipe = replace(places.recipe(), output=store.root)

    def look() -> Survey:
        if manifest and not damaged_files(store, manifest.tokenizer.files):
            tokenizer = Resolved(manifest.tokenizer, "", None)
        else:
            tokenizer = places.tokenizer()
        shards = _planned(store, findings, manifest, places, recipe, tokenizer.info)
        return Survey(None, tokenizer, shards, {})

    options = Options(workers, trial=True)
    with cleared(freeze(store, this_process(), recipe, look, options)) as planned:
        _run_stages(planned, findings, manifest, watch)
        account, rebuilt, splits, *_ = assemble(planned)
        if rebuilt.version != version:
            raise _changed(planned, version)
        store.settle_data()
        write_version(store, rebuilt, account.shards, splits, {})
    return rebuilt


def _stages(recipe: Recipe, findings: Findings, manifest: Manifest | None) -> list[Stage]:
    """Lists and evaluation sets grow, so verdicts that are whole are taken as they were."""
    stages = stages_of(recipe, before="publish")

    def is_damaged(stage: Stage) -> bool:
        folders = tuple(map(paths.data_folder, stage.makes))
        return any(one.path.startswith(folders) for one in findings.damaged)

    if not (manifest and manifest.curation) or any(map(is_damaged, deciding(stages))):
        return stages
    return [
        one._replace(dealer="annotate.stage:deal_columns") if one.name == "annotate" else one
        for one in stages
        if one not in deciding(stages) and (one.group != "filters" or is_damaged(one))
    ]


def _run_stages(
    planned: Planned, findings: Findings, manifest: Manifest | None, watch: Watch | None
) -> None:
    store = planned.store
    origins = store.find_cached(paths.origins(findings.version), Origins)
    _check_results(store, results := origins.jobs if origins else [])
    planned.write({"lists": LISTS.used(store, results), "sets": SETS.used(store, results)})
    if watch:
        watch(planned.plan)
    *earlier, block = _stages(planned.plan.recipe, findings, manifest)
    for stage in earlier:
        run_stage(planned, stage, watch)
    if manifest and manifest.curation:
        _take_curation(planned, findings, manifest.curation)
    run_stage(planned, block, watch)


def _take_curation(planned: Planned, findings: Findings, curation: Curation) -> None:
    """The version's own record, once all of its files are there again."""
    store = planned.store
    if store.problem_of(curation.files):
        raise _changed(planned, findings.version)
    files = store.read(curation.files.path, CurationFiles, curation.files.sha256)
    damaged = {one.path for one in findings.damaged}
    if not files.types:
        restore_json_columns(planned, files, damaged)
    if damaged_files(store, [one for one in files.files if one.path in damaged]):
        raise _changed(planned, findings.version)
    planned.write({"curated": [Curated(curation, files.verdicts, files.features)]})


def _changed(planned: Planned, version: str) -> InputError:
    shards, recipe = planned.read("shards", list[PlannedShard]), planned.plan.recipe
    suspects = [
        "the tokenizer",
        *(one.shard.entry.location for one in shards if one.segments is None),
    ]
    if recipe.curated:
        suspects.insert(0, "the way that corpusops applies its rules (see the changelog)")
    if recipe.curate.exclusions or recipe.curate.decontaminate:
        suspects.insert(0, "an exclusion list or evaluation set")
    if recipe.curated and version in read_ledger(planned.store).successors.values():
        suspects.insert(0, "its documents: its rules decided before an erase took some out")
    return InputError(
        f"Version {version} cannot be made again, since one of these has changed:"
        f"{first_few(suspects)}\nRestore it, or build a new version."
    )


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
        shards = with_finished_work(store, recipe, shards)
        files = (file for one in shards for part in one.segments or [] for file in part.files)
        damage = damaged_files(store, files)
    bad = {one.path for one in damage if one.path.startswith(f"{paths.DATA}/")}

    store.remember(bad, whole=[])
    annotated = recipe.curated and any(
        one.name == "annotate" for one in _stages(recipe, findings, manifest)
    )
    shards = with_sides(recipe, shards, store.login) if annotated else shards
    lacks_columns = (
        {one.key for one in missing_columns(store, recipe, shards)[1]} if annotated else set()
    )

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
        if recipe.sources[shard.source].chat:
            earlier = shard_keys(recipe, info, [replace(one.shard, by_text=True)]) == [one.key]
            by_text = not one.segments[0].by_prompt if one.segments else earlier
            shard = replace(shard, by_text=by_text)
        key = shard_keys(recipe, info, [shard])[0]
        return PlannedShard(shard, key, one.segments if whole else None, not whole, one.sides)

    return [again(one) for one in shards]
