"""Keeping builds and `gc` apart, with no lease.

Each first leaves its own mark and then looks for the other's, so at least one of two that start
together sees the other and stops.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from corpusops.errors import TransientError
from corpusops.formats import paths
from corpusops.formats.work import Live
from corpusops.store.store import Store

QUIET_SECONDS = 3600
"""A mark whose owner cannot be asked is dead once nothing has been written for this long."""
_PERIOD_SECONDS = 600
"""Every task of a run writes its mark, and a bucket takes one change a second to an object."""


def this_process() -> Live:
    return Live(socket.gethostname(), os.getpid())


def mark_live(store: Store, plan_id: str, owner: Live) -> None:
    """The mark stays even if this refuses, as the run's other tasks may be writing under it."""
    store.write(paths.live(plan_id), _as_of_now(owner))
    _refuse_if_collecting(store)


def mark_ended(store: Store, plan_id: str) -> None:
    store.delete(paths.live(plan_id))


@contextmanager
def collecting(store: Store) -> Iterator[Callable[[], None]]:
    """Keep builds out, and any other gc too: the first to end would take the mark of both.

    Gives a function that renews the mark, for builds on other machines to see.
    """

    def claim(_: bytes | None) -> bytes:
        _refuse_if_collecting(store)
        return msgspec.json.encode(_as_of_now(this_process()))

    store.update(paths.COLLECTING, claim)
    try:
        yield lambda: store.write(paths.COLLECTING, _as_of_now(this_process()))
    finally:
        store.delete(paths.COLLECTING)


def refuse_if_building(store: Store) -> None:
    marks = store.entries(paths.LIVE)
    if not marks:
        return
    work = store.entries(paths.WORK) | marks
    last_write = max(one.modified for path, one in work.items() if paths.is_disposable(path))
    for path in marks:
        if _is_alive(store.find_cached(path, Live), last_write):
            raise _under_way(store, "A build is under way at", path)


def _as_of_now(owner: Live) -> Live:
    return replace(owner, period=int(time.time()) // _PERIOD_SECONDS)


def _refuse_if_collecting(store: Store) -> None:
    mark = store.stat(paths.COLLECTING)
    if mark and _is_alive(store.find_cached(paths.COLLECTING, Live), mark.modified):
        raise _under_way(store, "`corpusops gc` is running on", paths.COLLECTING)


def _under_way(store: Store, what: str, mark: str) -> TransientError:
    return TransientError(
        f"{what} {store.root}. Try again once it has ended. If it died on another machine, wait "
        f"{QUIET_SECONDS // 60} minutes from its last write, or delete {store.location(mark)}."
    )


def _is_alive(owner: Live | None, last_write: float) -> bool:
    if owner is None:
        return False
    if owner.pid and owner.host == socket.gethostname():
        import psutil

        try:
            return psutil.Process(owner.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
    return time.time() - last_write < QUIET_SECONDS
