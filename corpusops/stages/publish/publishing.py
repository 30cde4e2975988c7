"""The publish stage: write a version's manifests, and then move the names that point at it."""

import datetime

import msgspec
from msgspec import Struct

from corpusops.errors import DatasetError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Origins, Pointer, Publication
from corpusops.formats.version import Manifest, ShardSegments, SplitManifest, is_manifest_of
from corpusops.formats.work import Account, Curated, Plan, PlannedShard, Stopped
from corpusops.stages.block.indexing import INDEXES
from corpusops.stages.jobs import jobs_of
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.manifests import compose
from corpusops.store.liveness import mark_ended
from corpusops.store.store import Store


class SplitCounts(Struct, frozen=True):
    num_examples: int
    num_documents: int
    num_tokens: int
    num_bytes: int


class BuildResult(Struct, frozen=True):
    name: str
    location: str
    version: str
    date: datetime.date | None
    published: bool
    """Whether the version is new."""
    latest_moved: bool
    """Whether this run's plan is what made `latest` point at the version."""
    trial: bool
    shards: int
    documents: int
    empty: int
    rejected: int
    repaired: int
    tokens: int
    segments_built: int
    segments_reused: int
    splits: dict[str, SplitCounts]
    warnings: list[str]


def publish(planned: Planned) -> BuildResult:
    """Safe to repeat, and to run beside another build of the same output."""
    store, plan = planned
    assembled, origins = store.together(lambda: assemble(planned), lambda: _origins(planned))
    account, manifest, splits = assembled
    stored, before = store.together(
        lambda: store.stat(paths.manifest(manifest.version)),
        lambda: store.find_cached(paths.publication(manifest.version), Publication),
    )
    if new := stored is None:
        _check_files(store, manifest, account.shards)
    # These two are written only where they change, as when the shards were touched or moved.
    if stored is None or origins != store.read_bytes(paths.origins(manifest.version)):
        store.write_bytes(paths.origins(manifest.version), origins)
    publication = Publication(
        published_at=before.published_at if before else datetime.datetime.now(datetime.UTC),
        trial=plan.trial and (before is None or before.trial),
        recipe_json=plan.recipe_json,
        tokenizers_version=plan.tokenizers_version,
    )
    if publication != before:
        store.write(paths.publication(manifest.version), publication)
    if new or plan.redo:
        write_version(store, manifest, account.shards, splits)
    moved = False
    if not plan.trial:
        if plan.date:
            _point(store, paths.date(plan.date), plan, manifest.version)
        moved, stopped = store.together(
            lambda: _point(store, paths.LATEST, plan, manifest.version),
            lambda: store.find_cached(paths.STOPPED, Stopped),
        )
        if stopped and stopped.planned_at < plan.planned_at:
            store.delete(paths.STOPPED)
    result = _result(store, plan, account, manifest, new, moved)
    if plan.recipe.exports:
        planned.write({"result": result})
    else:
        mark_ended(store, plan.id)
    return result


def assemble(planned: Planned) -> tuple[Account, Manifest, list[SplitManifest]]:
    """The version that a plan's finished stages amount to."""
    account, indexes = planned.store.together(
        lambda: planned.read("account", Account), lambda: INDEXES.results(planned)
    )
    curation = planned.read("curated", Curated).curation if planned.plan.recipe.curated else None
    return account, *compose(planned.plan, account.shards, indexes, curation)


def write_version(
    store: Store, manifest: Manifest, shards: list[ShardSegments], splits: list[SplitManifest]
) -> None:
    """The manifest goes last, as it is what makes the version exist."""
    store.settle_data()
    version = manifest.version
    parts: dict[str, object] = {paths.split(version, split.name): split for split in splits}
    parts[paths.shards(version)] = shards
    store.each(lambda path: store.write(path, parts[path]), parts)

    def unless_there(stored: bytes | None) -> bytes | None:
        # One that differs only in its labels is this same version, and stays.
        return None if stored and is_manifest_of(stored, version) else msgspec.json.encode(manifest)

    store.update(paths.manifest(version), unless_there)


def _check_files(store: Store, manifest: Manifest, shards: list[ShardSegments]) -> None:
    stored = store.sizes(paths.DATA)
    files = [file for shard in shards for segment in shard.segments for file in segment.files]
    lost = [
        one.path for one in [manifest.tokenizer.file, *files] if stored.get(one.path) != one.size
    ]
    if lost:
        raise DatasetError(
            f"Files of this build are gone from {store.root}:{first_few(lost)}\n"
            "A new run makes them again."
        )


def _origins(planned: Planned) -> bytes:
    shards = planned.read("shards", list[PlannedShard])
    jobs = [path for own in jobs_of(planned).values() for path in own]
    origins = Origins([one.shard for one in shards], [one.key for one in shards], jobs)
    return msgspec.json.encode(origins)


def _point(store: Store, path: str, plan: Plan, version: str) -> bool:
    """Point at `version` unless a greater run got there first. Returns whether this plan moved it.

    An unchanged version still records the later plan, or a slow earlier run could undo it.
    """
    moved = False

    def order(date: datetime.date | None, planned_at: datetime.datetime) -> tuple[object, ...]:
        return (date or datetime.date.min, planned_at) if plan.recipe.dated else (planned_at,)

    def change(stored: bytes | None) -> bytes | None:
        nonlocal moved
        try:
            now = store.decode(path, stored, Pointer) if stored else None
        except DatasetError:
            now = None
        if now and order(now.date, now.planned_at) >= order(plan.date, plan.planned_at):
            moved = now.moved_by == plan.id
            return None
        mover = now.moved_by if now and now.version == version else plan.id
        moved = mover == plan.id
        return msgspec.json.encode(Pointer(version, plan.date, plan.planned_at, mover))

    store.update(path, change)
    return moved


def _result(
    store: Store, plan: Plan, account: Account, manifest: Manifest, new: bool, moved: bool
) -> BuildResult:
    counts = manifest.counts
    segments = sum(len(shard.segments) for shard in account.shards)
    warnings = [
        f"The split {name} has no documents, and is published empty."
        for name, split in manifest.splits.items()
        if not split.num_documents
    ]
    warnings += [
        f"The source {source.name} gave no documents."
        for source in manifest.sources
        if not source.counts.documents
    ]
    return BuildResult(
        name=plan.recipe.name,
        location=store.root,
        version=manifest.version,
        date=plan.date,
        published=new,
        latest_moved=moved,
        trial=plan.trial,
        shards=len(account.shards),
        documents=counts.documents,
        empty=counts.empty,
        rejected=counts.rejected,
        repaired=counts.repaired,
        tokens=counts.tokens,
        segments_built=account.segments_built,
        segments_reused=segments - account.segments_built,
        splits=msgspec.convert(manifest.splits, dict[str, SplitCounts], from_attributes=True),
        warnings=warnings,
    )
