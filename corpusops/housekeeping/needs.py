"""Which stored files a version, a waiting run or unpublished work stands on."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Raw, Struct

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.publication import Origins
from corpusops.formats.version import Segment
from corpusops.formats.work import Checkpoint, Done, Plan, PlannedShard, Seal, Stopped
from corpusops.store.catalog import data_files, read_manifest
from corpusops.store.store import Store


class _Published(Struct):
    """What gc reads of a `BuildResult`."""

    to_export: list[str] = []


def of_version(store: Store, version: str) -> set[str]:
    """With the cached work that spares its rebuild. DatasetError if its manifests are damaged."""
    manifest = read_manifest(store, version)
    records = (paths.manifest, paths.shards, paths.publication, paths.origins, paths.hold)
    needed = {path(version) for path in records}
    needed.update(paths.split(version, name) for name in manifest.splits)
    needed.update(file.path for file in data_files(store, manifest))
    if origins := store.find_cached(paths.origins(version), Origins):
        needed.update(map(paths.seal, origins.keys), origins.jobs)
    return needed


def of_dropped_version(store: Store, version: str) -> set[str]:
    with suppress(DatasetError):
        return of_version(store, version)
    return set()


def being_exported(store: Store, plan_id: str) -> list[str]:
    result = store.find_cached(paths.plan(plan_id, "result"), _Published)
    return result.to_export if result else []


def of_plan(store: Store, plan_id: str, stored: Iterable[str]) -> set[str]:
    """All that a run needs in order to go on: its plan, and whatever it has made or will reuse."""
    plan = store.find_cached(paths.plan(plan_id), Plan)
    shards = store.find_cached(paths.plan(plan_id, "shards"), list[PlannedShard]) or []
    jobs = store.find_cached(paths.plan(plan_id, "jobs"), dict[str, list[str]]) or {}
    keys, folder = {one.key for one in shards}, f"{paths.plan_folder(plan_id)}/"
    needed = {path for path in stored if path.startswith(folder) or paths.key_of(path) in keys}
    needed |= {paths.live(plan_id), *(path for kind in jobs.values() for path in kind)}
    needed |= _files(segment for one in shards for segment in one.segments or [])
    return needed | {file.path for file in (plan.tokenizer.files if plan else [])}


def of_work(store: Store, stored: Iterable[str]) -> dict[str, set[str]]:
    """Each readable record of finished work, with the data files that it names."""
    stored = set(stored)

    def read(path: str) -> set[str] | None:
        if path == paths.STOPPED:
            if stopped := store.find_cached(path, Stopped):
                return _files(one for shard in stopped.shards for one in shard.segments)
        elif path.startswith(f"{paths.JOBS}/"):
            if done := store.find_cached(path, Done[Raw]):
                return {file.path for file in done.files}
        elif path.startswith(f"{paths.SEALS}/"):
            if seal := store.find_cached(path, Seal):
                return _files(seal.segments)
        elif checkpoint := store.find_cached(path, Checkpoint):
            return _files([checkpoint.segment])
        return None

    def is_record(path: str) -> bool:
        if key := paths.key_of(path):
            # A seal says all that its shard's checkpoints do.
            return path == paths.seal(key) or paths.seal(key) not in stored
        return path == paths.STOPPED or (
            path.startswith(f"{paths.JOBS}/") and path.endswith(".json")
        )

    records = list(filter(is_record, stored))
    found = zip(records, store.each(read, records), strict=True)
    return {path: files for path, files in found if files is not None}


def _files(segments: Iterable[Segment]) -> set[str]:
    return {file.path for segment in segments for file in segment.files}
