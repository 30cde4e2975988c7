"""Starting a child process, with a socket to it.

Not multiprocessing, which refuses a child to a daemon, as an Airflow task is, and which without a
fork runs the user's script again in each child.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from socket import socket, socketpair
from typing import NoReturn

import psutil

from corpusops.storage.process import PerProcess

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from corpusops.children import boot; boot()"
_starting = PerProcess(threading.Lock)
"""Keeps one thread's child from inheriting the socket of another's, and so hiding its end."""


def forks() -> bool:
    """A fork hands over all that is loaded, but the system libraries of macOS crash after one."""
    return sys.platform == "linux" and not os.environ.get("CORPUSOPS_SPAWN")


def start_child(body: Callable[[socket], object]) -> tuple[psutil.Process, socket]:
    """Run `body(its end of the socket)`. It is pickled unless this system `forks`."""
    # Or what is still buffered would be printed by both.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()
    with _starting():
        ours, theirs = socketpair()
        ours.setblocking(True)
        child = _fork() if forks() else _spawn(pickle.dumps(body), theirs.fileno())
        (theirs if child else ours).close()
    if child is None:
        _run(body, theirs)
    return child, ours


def _fork() -> psutil.Process | None:
    """None in the child."""
    return psutil.Process(pid) if (pid := os.fork()) else None


def _spawn(body: bytes, number: int) -> psutil.Process:
    command = [sys.executable, "-c", _BOOT, str(number), *map(str, sys.path)]
    child = psutil.Popen(command, stdin=subprocess.PIPE, pass_fds=[number])
    with child.stdin:
        child.stdin.write(body)
    return child


def boot() -> NoReturn:
    body = sys.stdin.buffer.read()
    _run(lambda pipe: pickle.loads(body)(pipe), socket(fileno=int(sys.argv[1])))


def _run(body: Callable[[socket], object], pipe: socket) -> NoReturn:
    """Never returns into the parent's code, nor waits for the parent's threads."""
    exit_code = 1
    try:
        # Ctrl-C reaches the whole group, and the parent decides what becomes of its children.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        pipe.setblocking(True)
        pipe.set_inheritable(False)
        body(pipe)
        exit_code = 0
    except SystemExit as stop:
        exit_code = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)
