"""Running a recipe's template or expression in a process that the system holds to limits.

Nothing inside a process can stop one long step, such as `10 ** 10 ** 10`, and DuckDB's memory limit
and interrupt do not reach into a function. So each process starts one child for all such calls.
"""

import gc
import os
import pickle
import resource
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from socket import socket
from typing import Any, TypeVar

import psutil

from corpusops.children import forks, start_child
from corpusops.errors import CorpusOpsError, RecipeError, TransientError
from corpusops.storage.process import PerProcess

T = TypeVar("T")

SECONDS, SECONDS_PER_MIB = 10.0, 5.0
"""Of the child's own computing, so a busy machine changes nothing."""
MEMORY, MEMORY_PER_BYTE = 2**30, 64
_IDLE_SECONDS = 2.0
"""A forked child that has no work ends, since it keeps alive what its parent held."""
_OUT_OF_MEMORY = 3


def limited(label: str, function: Callable[..., T], *arguments: Any, trusted: bool = False) -> T:
    """`function(*arguments)`, with time and memory in proportion to the arguments' size.

    The call and its result or error are pickled. Past a limit, RecipeError names `label`.
    `trusted` code has no limit, and a child of its own.
    """
    call = pickle.dumps(arguments, protocol=5)
    seconds = SECONDS + SECONDS_PER_MIB * len(call) / 2**20
    memory = MEMORY + MEMORY_PER_BYTE * len(call)
    try:
        result: T
        child, limits = (_Child(), (0, 2**60)) if trusted else (_child(), (seconds, memory))
        result, error = child.run(pickle.dumps((function, *limits)), call)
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
        self._running: tuple[psutil.Process, socket] | None = None

    def run(self, head: bytes, arguments: bytes) -> Any:
        with self._lock:
            while True:
                process, pipe = self._running = self._running or start_child(_serve)
                try:
                    pipe.sendall(head)
                    pipe.sendall(arguments)
                    with pipe.makefile("rb") as answer:
                        return pickle.load(answer)
                except (EOFError, ConnectionError, pickle.UnpicklingError):
                    # With 0, it ended for want of work, and never saw this call.
                    if exit_code := self._wait(process, pipe):
                        raise _Ended(exit_code) from None
                except BaseException:
                    process.kill()
                    self._wait(process, pipe)
                    raise

    def _wait(self, process: psutil.Process, pipe: socket) -> int:
        self._running = None
        pipe.close()
        code = process.wait()
        return 1 if code is None else int(code)


_child = PerProcess(_Child)


def _serve(pipe: socket) -> None:
    if forks():
        _leave_parent(pipe.fileno())
    try:
        with suppress(EOFError, ConnectionError), pipe.makefile("rb") as calls:
            while wait([pipe], _IDLE_SECONDS if forks() else None):
                # The function comes first, so that its imports do not count.
                function, seconds, memory = pickle.load(calls)
                _set_limits(seconds, memory)
                pipe.sendall(pickle.dumps(_answer(function, pickle.load(calls)), protocol=5))
    except MemoryError:
        sys.exit(_OUT_OF_MEMORY)


def _leave_parent(pipe: int) -> None:
    """Run none of the parent's finalizers and handlers, and hold none of its locks and sockets."""
    gc.freeze()
    signal.set_wakeup_fd(-1)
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
    # macOS may refuse this limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (allowed, most))


def _answer(function: Callable[..., T], arguments: Any) -> tuple[T | None, Exception | None]:
    try:
        return function(*arguments), None
    except MemoryError:
        raise
    except Exception as error:
        return None, error
