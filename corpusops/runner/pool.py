"""Running a stage's workers as processes that report back and do not outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from corpusops.errors import CorpusOpsError, InputError, TransientError, merge_messages
from corpusops.stages.pipeline import Report

Work = Callable[[int, Report], object]

_REPORT_SECONDS = 0.1
_starting = threading.Lock()
"""Keeps a worker of one thread's build from inheriting the pipe of another's."""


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
            receiver, process = _start(work, worker)
            running[receiver] = worker, process
        while running:
            for receiver in wait(list(running)):
                if isinstance(message := _receive(receiver, running, died), Exception):
                    failures.append(message)
                elif message is not None:
                    report(message)
    finally:
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.join(3)
            process.kill()
    if failures:
        others = (failure for failure in failures if not isinstance(failure, InputError))
        raise next(others, InputError(merge_messages(map(str, failures))))


def _start(work: Work, worker: int) -> tuple[Any, Any]:
    # Forking hands each worker the compiled tokenizer, and needs no __main__ guard.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    parent = multiprocessing.current_process()
    with _starting:
        receiver, sender = context.Pipe(duplex=False)
        # A process of a multiprocessing.Pool is a daemon, which may start no others, lest they be
        # orphaned. Ours end with their parent.
        daemon, parent.daemon = parent.daemon, False
        try:
            process = context.Process(target=_in_worker, args=(work, worker, sender, os.getpid()))
            process.start()
        finally:
            parent.daemon = daemon
            sender.close()
    return receiver, process


def _receive(receiver: Any, running: dict[Any, tuple[int, Any]], died: Callable[[int], str]) -> Any:
    """A worker's report or error, or None once it has ended well."""
    with suppress(EOFError, OSError):
        return receiver.recv()
    worker, process = running.pop(receiver)
    process.join()
    receiver.close()
    if not process.exitcode:
        return None
    why = ", which often means too little memory" * (process.exitcode == -signal.SIGKILL)
    sentences = [f"A worker died with exit code {process.exitcode}{why}.", died(worker)]
    sentences.append("Run again to go on from the checkpoints.")
    return TransientError(" ".join(filter(None, sentences)))


def _in_worker(work: Work, worker: int, sender: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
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
    # A process forked from a pool's thread would wait for that very thread as it exits, and fail.
    os._exit(0)
