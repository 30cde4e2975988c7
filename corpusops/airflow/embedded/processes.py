"""Ending the embedded Airflow's processes, which all belong to one session of their own."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

_GRACE_SECONDS = 2


def members(session: int) -> list[psutil.Process]:
    """The living processes of a session, but for this one. Orphans keep their session."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and pid != os.getpid():
                process = psutil.Process(pid)
                found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def end_session(session: int, spared: Callable[[], list[psutil.Process]] = list) -> None:
    """Returns once no process is left but those that `spared` lists.

    The services keep their state in SQLite and are killed outright, where asking them would wait
    for the tasks. Each task leads a group of its own, and gets a moment to drop its scratch files.
    """
    deadline = time.monotonic() + _GRACE_SECONDS
    warned = set()
    while left := set(members(session)) - set(spared()):
        for process in left:
            with suppress(OSError, psutil.Error):
                if os.getpgid(process.pid) == session or time.monotonic() > deadline:
                    process.kill()
                elif process not in warned:
                    warned.add(process)
                    process.send_signal(signal.SIGTERM)
        time.sleep(0.02)
