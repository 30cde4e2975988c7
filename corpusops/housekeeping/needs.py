"""Which stored files a version, a waiting run or unpublished work stands on."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial

from msgspec import Raw, Struct

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.formats.publication import Origins
from corpusops.formats.version import Segment
from corpusops.formats.work import Account, Checkpoint, Done, Plan, PlannedShard, Seal, Stopped
from corpusops.store.catalog import data_files, read_manifest
from corpusops.store.erasures import read_ledger
from corpusops.store.publications import recipe_of
from corpusops.store.store import Store


class _Published(Struct):
    """What gc reads of a `BuildResult`."""

    to_export: list[str] = []


def with_earlier(store: Store, versions: Iterable[str]) -> set[str]:
    """And those that their `held_out` and `after` name, without which none can be built again."""
    found = list(versions)
    for version in found:
        named = recipe.curate.earlier if (recipe := recipe_of(store, version)) else []
        found += [one for one in named if one not in found and store.stat(paths.manifest(one))]
    return set(found)


def of_versions(store: Store, versions: Iterable[str]) -> set[str]:
    """With the cached work that spares their rebuild. DatasetError if a manifest is damaged."""
    needed = {file.path for one in read_ledger(store).chat_tokenizers for file in one.files}
    for version in versions:
        needed |= _of_version(store, version)
    return _with_results(store, needed)


def of_dropped_versions(store: Store, versions: Iterable[str]) -> set[str]:
    """As far as that can be read: damage must not keep a version from being dropped."""
    needed: set[str] = set()
    for version in versions:
        with suppress(DatasetError):
            needed |= _of_version(store, version)
    return _with_results(store, needed)


def of_unpublished_work(
    store: Store, stored: Collection[str], published: set[str], waiting: list[str]
) -> set[str]:
    """All that waiting runs need, and any finished work with a file that no version has."""

    def is_record(path: str) -> bool:
        if key := paths.key_of(path):
            # A seal says all that its shard's checkpoints do.
            return path == paths.seal(key) or paths.seal(key) not in stored
        return path == paths.STOPPED or _is_result(path)

    needed = set[str]().union(*(_of_plan(store, plan, stored) for plan in waiting))
    records = [p for p in stored if is_record(p) and (p in needed or p not in published)]
    for path, files in zip(records, store.each(partial(_named_by, store), records), strict=True):
        if path in needed or not (files <= published or path.startswith(paths.SCRATCH)):
            needed |= {path, *files}
    return needed


def being_exported(store: Store, plan_id: str) -> list[str]:
    result = store.find_cached(paths.plan(plan_id, "result"), _Published)
    return result.to_export if result else []


def _of_version(store: Store, version: str) -> set[str]:
    manifest = read_manifest(store, version)
    records = (paths.manifest, paths.shards, paths.publication, paths.origins, paths.hold)
    needed = {path(version) for path in records}
    needed.update(paths.split(version, name) for name in manifest.splits)
    needed.update(file.path for file in data_files(store, manifest))
    if origins := store.find_cached(paths.origins(version), Origins):
        needed.update(map(paths.seal, origins.keys), origins.jobs)
    return needed


def _of_plan(store: Store, plan_id: str, stored: Collection[str]) -> set[str]:
    """All that a run needs in order to go on: its plan, and whatever it has made or will reuse."""
    shards = store.find_cached(paths.plan(plan_id, "shards"), list[PlannedShard]) or []
    jobs = store.find_cached(paths.plan(plan_id, "jobs"), dict[str, list[str]]) or {}
    keys, folder = {one.key for one in shards}, f"{paths.plan_folder(plan_id)}/"
    parts = [path for path in stored if path.startswith(folder)]
    needed = {*parts, *(path for path in stored if paths.key_of(path) in keys)}
    needed |= {paths.live(plan_id), *(path for kind in jobs.values() for path in kind)}
    plan = store.find_cached(paths.plan(plan_id), Plan)
    account = store.find_cached(paths.plan(plan_id, "account"), Account) or Account([], 0)
    segments = [one for shard in shards for one in shard.segments or []]
    segments += [one for shard in account.shards for one in shard.segments]
    declared = (path for path in parts if path.startswith(folder + paths.PLAN_FILE))
    files = store.each(lambda path: store.find_cached(path, File), declared)
    files += plan.tokenizer.files if plan else []
    return needed | _files(segments) | {file.path for file in files if file}


def _is_result(path: str) -> bool:
    return path.startswith((f"{paths.JOBS}/", f"{paths.SCRATCH}/")) and path.endswith(".json")


def _with_results(store: Store, needed: set[str]) -> set[str]:
    """A job's result may stand on files that no manifest names."""
    return needed.union(*store.each(partial(_named_by, store), filter(_is_result, needed)))


def _named_by(store: Store, record: str) -> set[str]:
    """The data files of a record of finished work. A damaged one names none."""
    if record == paths.STOPPED:
        if stopped := store.find_cached(record, Stopped):
            return _files(one for shard in stopped.shards for one in shard.segments)
    elif _is_result(record):
        if done := store.find_cached(record, Done[Raw]):
            return {file.path for file in done.files}
    elif record.startswith(f"{paths.SEALS}/"):
        if seal := store.find_cached(record, Seal):
            return _files(seal.segments)
    elif checkpoint := store.find_cached(record, Checkpoint):
        return _files([checkpoint.segment])
    return set()


def _files(segments: Iterable[Segment]) -> set[str]:
    return {file.path for segment in segments for file in segment.files}
