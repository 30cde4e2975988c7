"""Keeping builds and `gc` apart, with no lease.

Each first leaves its own mark and then looks for the other's, so at least one of two that start
together sees the other and stops.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
import psutil
from msgspec.structs import replace

from corpusops.errors import CorpusOpsError, TransientError
from corpusops.formats import paths
from corpusops.formats.work import Checkpoint, Live
from corpusops.storage.base import Entry
from corpusops.store.erasures import refuse_if_erasing
from corpusops.store.store import Store

QUIET_SECONDS = 3600
"""A run whose owner cannot be asked keeps `gc` away until it has been quiet for this long."""
_PERIOD_SECONDS = 600
"""Every task of a run writes its mark, and a bucket takes one change a second to an object."""


def this_process() -> Live:
    return Live(socket.gethostname(), os.getpid(), started=_started(os.getpid()))


def mark_live(store: Store, plan_id: str, owner: Live) -> None:
    """The mark stays even if this refuses, as the run's other tasks may be writing under it."""
    store.write(paths.live(plan_id), _as_of_now(owner))
    refuse_if_collecting(store)
    refuse_if_erasing(store)


def mark_ended(store: Store, plan_id: str) -> None:
    store.delete(paths.live(plan_id))


@contextmanager
def changing(store: Store, own_id: str) -> Iterator[None]:
    """Keep `gc` away from a command that changes an output with no plan."""
    try:
        mark_live(store, own_id, this_process())
        yield
    finally:
        with suppress(CorpusOpsError):
            mark_ended(store, own_id)


@contextmanager
def collecting(store: Store) -> Iterator[Callable[[], None]]:
    """Keep builds out, and any other gc too: the first to end would take the mark of both.

    Gives a function that renews the mark, for builds on other machines to see.
    """

    def claim(_: bytes | None) -> bytes:
        refuse_if_collecting(store)
        return msgspec.json.encode(_as_of_now(this_process()))

    store.update(paths.COLLECTING, claim)
    try:
        yield lambda: store.write(paths.COLLECTING, _as_of_now(this_process()))
    finally:
        store.delete(paths.COLLECTING)


def refuse_if_collecting(store: Store) -> None:
    mark = store.stat(paths.COLLECTING)
    owner = store.find_cached(paths.COLLECTING, Live) if mark else None
    if mark and owner and (_is_running(owner) if _is_here(owner) else _is_recent(mark)):
        raise _under_way(
            store, "`corpusops erase` or `corpusops gc` is running on", paths.COLLECTING
        )


def refuse_if_building(store: Store) -> list[str]:
    """Returns the plans of quiet runs that have not ended, which may be waiting for a pool."""
    waiting = []
    for path, mark in store.entries(paths.LIVE).items():
        if not (owner := store.find_cached(path, Live)) or not path.endswith(".json"):
            continue
        plan_id = path.removeprefix(f"{paths.LIVE}/").removesuffix(".json")
        if _is_running(owner) if _is_here(owner) else _is_recent(mark) or _wrote(store, plan_id):
            raise _under_way(store, "A build is under way at", path)
        if not _is_here(owner):
            waiting.append(plan_id)
    return waiting


def _wrote(store: Store, plan_id: str) -> bool:
    """Whether this very run has written lately. What other runs write says nothing of it."""
    jobs = store.find_cached(paths.plan(plan_id, "jobs"), dict[str, list[str]]) or {}
    own = {path for kind in jobs.values() for path in kind}
    recent = [path for path, entry in store.entries(paths.WORK).items() if _is_recent(entry)]
    if any(path in own or path.startswith(f"{paths.plan_folder(plan_id)}/") for path in recent):
        return True
    checkpoints = [path for path in recent if path.startswith(f"{paths.CHECKPOINTS}/")]
    found = store.each(lambda path: store.find_cached(path, Checkpoint), checkpoints)
    return any(one and one.plan == plan_id for one in found)


def _as_of_now(owner: Live) -> Live:
    return replace(owner, period=int(time.time()) // _PERIOD_SECONDS)


def _under_way(store: Store, what: str, mark: str) -> TransientError:
    return TransientError(
        f"{what} {store.root}. Try again once it has ended. If it died on another machine, wait "
        f"{QUIET_SECONDS // 60} minutes from its last write, or delete {store.location(mark)}."
    )


def _is_recent(entry: Entry) -> bool:
    # A time far ahead is from a wrong clock, and must not count until it comes.
    return abs(time.time() - entry.modified) < QUIET_SECONDS


def _is_here(owner: Live) -> bool:
    return bool(owner.pid) and owner.host == socket.gethostname()


def _is_running(owner: Live) -> bool:
    """A process id is used again, so the process must also be the one that left the mark."""
    try:
        process = psutil.Process(owner.pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        if owner.started and (started := _started(process.pid)):
            return owner.started == started
        return process.create_time() < (owner.period + 1) * _PERIOD_SECONDS
    except psutil.NoSuchProcess:
        return False


def _started(pid: int) -> int | None:
    """In ticks since Linux booted, which no change of the clock moves. None elsewhere."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[19])
    return None
