"""Running a recipe's template or expression in a process that the system holds to limits.

Nothing inside a process can stop one long step, such as `10 ** 10 ** 10`, and DuckDB's memory limit
and interrupt do not reach into a function. So each process forks one child for all such calls.
"""

import gc
import os
import pickle
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from socket import socket, socketpair
from typing import Any, NoReturn, TypeVar

import psutil

from corpusops.errors import CorpusOpsError, RecipeError, TransientError
from corpusops.storage.process import PerProcess

T = TypeVar("T")

SECONDS, SECONDS_PER_MIB = 10.0, 5.0
"""Of the child's own computing, so a busy machine changes nothing."""
MEMORY, MEMORY_PER_BYTE = 2**30, 64
_IDLE_SECONDS = 2.0
"""A child that has no work ends, since it keeps alive what its parent held when it was forked."""
_OUT_OF_MEMORY = 3


def limited(label: str, function: Callable[..., T], *arguments: Any, trusted: bool = False) -> T:
    """`function(*arguments)`, with time and memory in proportion to the arguments' size.

    The call and its result or error are pickled. Past a limit, RecipeError names `label`.
    `trusted` code has no limit, and a child of its own.
    """
    call = pickle.dumps((function, arguments), protocol=5)
    seconds = SECONDS + SECONDS_PER_MIB * len(call) / 2**20
    memory = MEMORY + MEMORY_PER_BYTE * len(call)
    try:
        result: T
        child, limits = (_Child(), (0, 2**60)) if trusted else (_child(), (seconds, memory))
        result, error = child.run(call, *limits)
    except _Ended as ended:
        raise _error_for(label, ended.args[0], seconds, memory) from None
    if error:
        raise error
    return result


def _error_for(label: str, exit_code: int, seconds: float, memory: int) -> CorpusOpsError:
    if exit_code == -signal.SIGVTALRM:
        return RecipeError(
            f"{label} was stopped after {seconds:,.0f} seconds of computing, which is its limit. "
            "Look in it for a loop or a number that is far too large."
        )
    if exit_code == _OUT_OF_MEMORY:
        return RecipeError(
            f"{label} was stopped for needing over {memory / 2**30:,.1f} GiB of memory, which is "
            "its limit. Look in it for a text or a list that grows far too long."
        )
    if exit_code in (-signal.SIGKILL, -signal.SIGTERM):
        return TransientError(f"{label} was killed as it ran, which often means too little memory.")
    return RecipeError(f"{label} crashed the process that ran it, with exit code {exit_code}.")


class _Ended(Exception):
    """The child ended without an answer. Holds its exit code."""


class _Child:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pid = 0

    def run(self, call: bytes, seconds: float, memory: int) -> Any:
        with self._lock:
            while True:
                if not self._pid:
                    self._start()
                try:
                    self._pipe.sendall(pickle.dumps((seconds, memory)))
                    self._pipe.sendall(call)
                    with self._pipe.makefile("rb") as answer:
                        return pickle.load(answer)
                except (EOFError, ConnectionError, pickle.UnpicklingError):
                    # With 0, it ended for want of work, and never saw this call.
                    if exit_code := self._wait():
                        raise _Ended(exit_code) from None
                except BaseException:
                    os.kill(self._pid, signal.SIGKILL)
                    self._wait()
                    raise

    def _start(self) -> None:
        # multiprocessing would refuse a child to a daemon, as an Airflow task is.
        self._pipe, theirs = socketpair()
        self._pipe.setblocking(True)
        theirs.setblocking(True)
        with theirs:
            self._pid = os.fork()
            if not self._pid:
                _serve(theirs)

    def _wait(self) -> int:
        pid, self._pid = self._pid, 0
        self._pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


_child = PerProcess(_Child)


def _serve(pipe: socket) -> NoReturn:
    exit_code = 1
    try:
        _leave_parent(pipe.fileno())
        with suppress(EOFError), pipe.makefile("rb") as calls:
            while wait([pipe], _IDLE_SECONDS):
                _set_limits(*pickle.load(calls))
                pipe.sendall(pickle.dumps(_answer(*pickle.load(calls)), protocol=5))
        exit_code = 0
    except MemoryError:
        exit_code = _OUT_OF_MEMORY
    finally:
        os._exit(exit_code)


def _leave_parent(pipe: int) -> None:
    """Run none of the parent's finalizers and handlers, and hold none of its locks and sockets."""
    gc.freeze()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
    # Their numbers stay taken, since Arrow aborts at the next fork if it cannot close its own.
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, pipe, nothing}:
        os.dup2(nothing, number, inheritable=False)


def _set_limits(seconds: float, memory: int) -> None:
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    wanted = psutil.Process().memory_info().vms + memory
    _, most = resource.getrlimit(resource.RLIMIT_AS)
    allowed = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
    resource.setrlimit(resource.RLIMIT_AS, (allowed, most))


def _answer(function: Callable[..., T], arguments: Any) -> tuple[T | None, Exception | None]:
    try:
        return function(*arguments), None
    except MemoryError:
        raise
    except Exception as error:
        return None, error
