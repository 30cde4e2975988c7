"""Running a stage's workers as processes that report back and do not outlive their parent."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from socket import socket
from typing import Any

import psutil

from corpusops.children import start_child
from corpusops.errors import CorpusOpsError, InputError, TransientError, merge_messages
from corpusops.stages.pipeline import Report

Work = Callable[[int, Report], object]

_REPORT_SECONDS = 0.1


def run_workers(
    work: Work,
    workers: int,
    report: Report,
    died: Callable[[int], str] = lambda _: "",
    apart: bool = False,
) -> None:
    """Run `work(worker, report)` for each worker, and raise what went wrong once all have ended.

    `died` may add to the error of a worker that was killed. A single worker runs in this process
    unless it is to be `apart`, so that its death can be told.
    """
    if workers == 1 and not apart:
        work(0, report)
        return
    running: dict[Any, tuple[int, Any]] = {}
    failures: list[Exception] = []
    try:
        for worker in range(workers):
            process, pipe = start_child(partial(_in_worker, work, worker, os.getpid()))
            running[Connection(pipe.detach())] = worker, process
        while running:
            for receiver in wait(list(running)):
                if isinstance(message := _receive(receiver, running, died), Exception):
                    failures.append(message)
                elif message is not None:
                    report(message)
    finally:
        for _, process in running.values():
            process.terminate()
        for process in psutil.wait_procs([one for _, one in running.values()], 3)[1]:
            process.kill()
    if failures:
        others = (failure for failure in failures if not isinstance(failure, InputError))
        raise next(others, InputError(merge_messages(map(str, failures))))


def _receive(receiver: Any, running: dict[Any, tuple[int, Any]], died: Callable[[int], str]) -> Any:
    """A worker's report or error, or None once it has ended well."""
    with suppress(EOFError, OSError):
        return receiver.recv()
    worker, process = running.pop(receiver)
    exit_code = process.wait()
    receiver.close()
    if not exit_code:
        return None
    why = ", which often means too little memory" * (exit_code == -signal.SIGKILL)
    sentences = [f"A worker died with exit code {exit_code}{why}.", died(worker)]
    sentences.append("Run again to go on from the checkpoints.")
    return TransientError(" ".join(filter(None, sentences)))


def _in_worker(work: Work, worker: int, parent: int, pipe: socket) -> None:
    sender = Connection(pipe.detach())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    due, latest = 0.0, None

    def report(message: Any) -> None:
        nonlocal due, latest
        latest = message
        if os.getppid() != parent:
            sys.exit(1)
        if time.monotonic() >= due:
            due = time.monotonic() + _REPORT_SECONDS
            sender.send(message)

    try:
        work(worker, report)
        sender.send(latest)
    except CorpusOpsError as error:
        sender.send(error)
