"""Keeping builds and `gc` apart, with no lease.

Each first leaves its own mark and then looks for the other's, so at least one of two that start
together sees the other and stops.
"""

import os
import socket
import time

from corpusops.errors import TransientError
from corpusops.formats import paths
from corpusops.formats.store import Store
from corpusops.formats.work import Live

QUIET_SECONDS = 3600
"""A mark whose owner cannot be asked is dead once nothing has been written for this long."""


def this_process() -> Live:
    return Live(socket.gethostname(), os.getpid())


def mark_live(store: Store, plan_id: str, owner: Live) -> None:
    store.write(paths.live(plan_id), owner)
    mark = store.storage.stat(store.location(paths.COLLECTING))
    if mark and is_alive(store.find_cached(paths.COLLECTING, Live), mark.modified):
        mark_ended(store, plan_id)
        raise TransientError(f"`corpusops gc` is running on {store.root}. Build once it has ended.")


def mark_ended(store: Store, plan_id: str) -> None:
    store.delete(paths.live(plan_id))


def is_alive(owner: Live | None, last_write: float) -> bool:
    if owner is None:
        return False
    if owner.pid and owner.host == socket.gethostname():
        import psutil

        try:
            return psutil.Process(owner.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
    return time.time() - last_write < QUIET_SECONDS
