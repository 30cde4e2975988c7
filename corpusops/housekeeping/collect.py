"""`gc`: finding, and deleting, what no kept version and no unpublished work needs."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import DatasetError, TransientError, UsageError
from corpusops.formats import paths
from corpusops.formats.publication import Pointer
from corpusops.housekeeping import needs
from corpusops.housekeeping.history import versions
from corpusops.store.catalog import lost_name
from corpusops.store.liveness import collecting, refuse_if_building, refuse_if_collecting
from corpusops.store.names import current, dated, lost_names, record_dropped
from corpusops.store.store import Store, command
from corpusops.store.tags import list_tags, lost_tag

_BATCH = 10_000
"""Files deleted between renewals of the mark, which would lapse during a very long gc."""


class Garbage(Struct, frozen=True):
    kept: list[str]
    dropped: list[str]
    files: list[str]
    bytes: int
    deleted: bool
    unpublished_bytes: int
    """What stays only for held versions, runs that have not ended and builds that failed."""


class _Sweep(NamedTuple):
    garbage: Garbage
    steps: list[list[str]]
    """Names first and data last, so that a gc that dies leaves only whole versions in sight."""
    days: dict[str, Pointer]


def collect(
    store: Store,
    keep: int,
    *,
    drop_dated: bool = False,
    drop_unpublished: bool = False,
    delete: bool = False,
) -> Garbage:
    """Keep `latest`, tags, the `keep` newest, and unless told, dated and unpublished work."""
    if keep < 0:
        raise UsageError(f"--keep cannot be {keep}.")
    if not any(store.entries(folder) for folder in (paths.VERSIONS, paths.WORK)):
        raise DatasetError(f"Nothing was ever built at {store.root}.")

    def look() -> _Sweep:
        return _sweep(store, keep, drop_dated, drop_unpublished)

    if not delete:
        return look().garbage
    with ExitStack() as stack:
        sweeps = []
        if not (renew := _claim(store, stack)):
            sweeps.append(look())
            renew = _make_room(store, sweeps[0], stack)
        if renew:
            sweeps.append(look())
            _delete(store, sweeps[-1], renew)
        for sweep in sweeps:
            _tidy(store, sweep)
    return replace(sweeps[0].garbage, deleted=True)


def _sweep(store: Store, keep: int, drop_dated: bool, drop_unpublished: bool) -> _Sweep:
    waiting = refuse_if_building(store)
    stored = {path: one for f in paths.FOLDERS for path, one in store.entries(f).items()}
    infos = versions(store)
    newest = [info.version for info in infos if not (info.held or info.superseded)][:keep]
    wanted = {*newest, *(i.version for i in infos if i.latest or (i.dates and not drop_dated))}
    for name, version in list_tags(store).items():
        if not version or paths.manifest(version) not in stored:
            raise lost_tag(store, name)
        wanted.add(version)
    wanted = needs.with_earlier(store, wanted)
    staying = set(wanted)
    if not drop_unpublished:
        staying.update(info.version for info in infos if info.held)
        staying.update(one for plan in waiting for one in needs.being_exported(store, plan))
    kept = [info.version for info in infos if info.version in staying]
    dropped = [info.version for info in infos if info.version not in staying]
    days = _days_to_drop(store, set(kept), drop_dated)
    published, spared = needs.of_versions(store, wanted), set[str]()
    if not drop_unpublished:
        spared = needs.of_versions(store, set(kept) - wanted)
        known = published | spared | needs.of_dropped_versions(store, dropped)
        spared |= needs.of_unpublished_work(store, stored.keys(), known, waiting)
        spared -= published
    manifests = [paths.manifest(version) for version in dropped]
    needed = published | spared | set(manifests)
    rest = [path for path in stored if path not in needed and paths.is_disposable(path)]
    steps = [[paths.pointer(day) for day in days]]
    for folder in paths.FOLDERS:
        # Cached work goes before the manifests, without which it would pass for unpublished.
        steps += [manifests] * (folder == paths.VERSIONS)
        steps.append([path for path in rest if path.startswith(f"{folder}/")])
    files = [path for step in steps for path in step]
    size, spared_size = (sum(stored[p].size for p in one if p in stored) for one in (files, spared))
    return _Sweep(Garbage(kept, dropped, files, size, False, spared_size), steps, days)


def _days_to_drop(store: Store, kept: set[str], drop_dated: bool) -> dict[str, Pointer]:
    """Refuses where a name or its manifest is lost, as its data would pass for garbage."""
    latest = current(store, "latest")
    lost = ["latest"] if latest and not store.stat(paths.LATEST) else lost_names(store)
    if lost := [name for name in lost if name == "latest" or not drop_dated]:
        raise lost_name(store, lost[0])
    days = {day: one for day, one in dated(store).items() if one.version not in kept}
    for pointer in [latest, *([] if drop_dated else days.values())]:
        if pointer and pointer.version not in kept:
            raise DatasetError(
                f"{store.location(paths.manifest(pointer.version))} is missing, and `latest` or a "
                f"date points at it. Run {command('verify', store, pointer.version, '--repair')}."
            )
    return days


def _claim(store: Store, stack: ExitStack) -> Callable[[], None] | None:
    """Leave gc's mark until `stack` ends. None if the disk has no room for it."""
    with _unless_full():
        return stack.enter_context(collecting(store))
    refuse_if_collecting(store)
    return None


def _make_room(store: Store, sweep: _Sweep, stack: ExitStack) -> Callable[[], None] | None:
    """Delete file by file until the mark fits. Till then no build can leave its own, or start."""
    for path in sweep.garbage.files:
        if renew := _claim(store, stack):
            return renew
        store.delete(path)
    return None


def _delete(store: Store, sweep: _Sweep, renew: Callable[[], None]) -> None:
    for step in sweep.steps:
        for start in range(0, len(step), _BATCH):
            with _unless_full():
                renew()
            store.each(store.delete, step[start : start + _BATCH])


def _tidy(store: Store, sweep: _Sweep) -> None:
    """Remove the folders of dropped versions and plans, and record the dates that went."""
    matches = (re.match(paths.OWN_FOLDER, path) for path in sweep.garbage.files)
    for folder in {match[0] for match in matches if match}:
        if not (store.stat(f"{folder}/manifest.json") or store.stat(f"{folder}/plan.json")):
            store.delete_folder(folder)
    for day, pointer in sweep.days.items():
        with _unless_full():
            record_dropped(store, day, pointer)


@contextmanager
def _unless_full() -> Iterator[None]:
    try:
        yield
    except TransientError as error:
        if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            raise
