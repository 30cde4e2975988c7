"""`gc`: finding, and deleting, what no kept version needs."""

import datetime
import re
from contextlib import nullcontext

from msgspec import Raw, Struct

from corpusops.errors import DatasetError, UsageError
from corpusops.formats import paths
from corpusops.formats.publication import Origins, Pointer
from corpusops.formats.work import Done
from corpusops.housekeeping.history import VersionInfo, dated, versions
from corpusops.store.catalog import read_manifest, read_shards, read_split
from corpusops.store.liveness import collecting, refuse_if_building
from corpusops.store.store import Store

_BATCH = 10_000
"""Files deleted between renewals of the mark, which would lapse during a very long gc."""


class Garbage(Struct, frozen=True):
    kept: list[str]
    dropped: list[str]
    files: list[str]
    bytes: int
    deleted: bool


def collect(store: Store, keep: int, *, drop_dated: bool = False, delete: bool = False) -> Garbage:
    """Keep `latest`, the `keep` newest versions and, unless `drop_dated`, every dated one."""
    if keep < 0:
        raise UsageError(f"--keep cannot be {keep}.")
    if not any(store.entries(folder) for folder in (paths.VERSIONS, paths.WORK)):
        raise DatasetError(f"Nothing was ever built at {store.root}.")
    with collecting(store) if delete else nullcontext(lambda: None) as renew:
        refuse_if_building(store)
        stored = {path: one for f in paths.FOLDERS for path, one in store.entries(f).items()}
        infos = versions(store)
        kept = [
            info
            for place, info in enumerate(infos)
            if place < keep or info.latest or (info.dates and not drop_dated)
        ]
        dropped = [info for info in infos if info not in kept]
        days = _days_to_drop(store, {info.version for info in kept}, drop_dated)
        needed = _needed(store, kept)
        # Names first and data last, so that a gc that dies leaves only whole versions in sight.
        steps = [
            [paths.date(day) for day in days],
            [paths.manifest(info.version) for info in dropped],
        ]
        needed.update(*steps)
        rest = [path for path in stored if path not in needed and paths.is_disposable(path)]
        steps += [[path for path in rest if path.startswith(f"{one}/")] for one in paths.FOLDERS]
        for step in steps if delete else []:
            for start in range(0, len(step), _BATCH):
                renew()
                store.each(store.delete, step[start : start + _BATCH])
        emptied = {re.match(paths.OWN_FOLDER, path) for path in rest} if delete else set()
        for folder in {match[0] for match in emptied if match}:
            if not any(folder.endswith(info.version) for info in kept):
                store.delete_folder(folder)
    files = [path for step in steps for path in step]
    size = sum(stored[path].size for path in files)
    return Garbage([i.version for i in kept], [i.version for i in dropped], files, size, delete)


def _days_to_drop(store: Store, kept: set[str], drop_dated: bool) -> list[datetime.date]:
    """Refuses where a name that stays has lost its manifest, as its data would pass for garbage."""
    days = {day: one for day, one in dated(store).items() if one.version not in kept}
    for pointer in [store.find(paths.LATEST, Pointer), *([] if drop_dated else days.values())]:
        if pointer and pointer.version not in kept:
            raise DatasetError(
                f"{store.location(paths.manifest(pointer.version))} is missing, and `latest` or a "
                f"date points at it. Run `corpusops verify --repair` on @{pointer.version} first."
            )
    return list(days)


def _needed(store: Store, kept: list[VersionInfo]) -> set[str]:
    needed, jobs = {paths.COLLECTING}, set[str]()
    for info in kept:
        version = info.version
        manifest = read_manifest(store, version)
        shards = read_shards(store, manifest)
        needed |= {paths.manifest(version), paths.shards(version), manifest.tokenizer.file.path}
        needed |= {paths.publication(version), paths.origins(version)}
        needed.update(f.path for shard in shards for one in shard.segments for f in one.files)
        origins = store.read(paths.origins(version), Origins)
        needed.update(map(paths.seal, origins.keys))
        jobs.update(origins.jobs)
        for name in manifest.splits:
            needed.add(paths.split(version, name))
            needed.update(file.path for file in read_split(store, manifest, name).files)
    results = store.each(lambda path: store.find_cached(path, Done[Raw]), jobs)
    return needed | jobs | {file.path for done in results if done for file in done.files}
