"""Running a stage's workers as processes that report back and do not outlive their parent."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from corpusops.errors import CorpusOpsError, InputError, TransientError, merge_messages
from corpusops.stages.pipeline import Report

Task = Callable[[int, Report], object]

_REPORT_SECONDS = 0.1


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run_workers(task: Task, workers: int, report: Report) -> None:
    """Run `task(worker, report)` for each worker, and raise what went wrong once all have ended."""
    if workers == 1:
        task(0, report)
        return
    # Forking hands each worker the compiled tokenizer, and needs no __main__ guard.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    running: dict[Any, Any] = {}
    failures: list[Exception] = []
    try:
        for worker in range(workers):
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(task, worker, sender, os.getpid()))
            process.start()
            sender.close()
            running[receiver] = process
        while running:
            for receiver in wait(list(running)):
                if isinstance(message := _receive(receiver, running), Exception):
                    failures.append(message)
                elif message is not None:
                    report(message)
    finally:
        for process in running.values():
            process.terminate()
        for process in running.values():
            process.join(3)
            process.kill()
    if failures:
        others = (failure for failure in failures if not isinstance(failure, InputError))
        raise next(others, InputError(merge_messages(map(str, failures))))


def _receive(receiver: Any, running: dict[Any, Any]) -> Any:
    """A worker's report or error, or None once it has ended well."""
    with suppress(EOFError, OSError):
        return receiver.recv()
    process = running.pop(receiver)
    process.join()
    receiver.close()
    if not process.exitcode:
        return None
    return TransientError(
        f"A worker died with exit code {process.exitcode}, where -9 often means too "
        "little memory. Run again to go on from the checkpoints."
    )


def _work(task: Task, worker: int, sender: Connection, parent: int) -> None:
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
        task(worker, report)
        sender.send(latest)
    except CorpusOpsError as error:
        sender.send(error)
