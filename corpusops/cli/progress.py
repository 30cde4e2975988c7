"""Showing long work on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from typing import Self

from rich import console, progress

from corpusops.cli.output import one_line
from corpusops.errors import printable
from corpusops.formats.work import Plan
from corpusops.stages.ingest.progress import Place, Progress

_LOG_SECONDS = 10


class Meter:
    """Bytes done of a total, with throughput and time left. It starts no thread: workers fork."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._bar = progress.Progress(
            label,
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("")
        self._start = time.monotonic()
        self._due = self._start + (0 if sys.stderr.isatty() else _LOG_SECONDS / 5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def update(self, done: int, total: int, detail: str = "") -> None:
        now = time.monotonic()
        if now < self._due or not done:
            return
        seconds = now - self._start
        left = round(seconds * (total - done) / done)
        status = f"{done / seconds / 1e6:,.1f} MB/s, {detail}{left // 60}:{left % 60:02} left"
        if sys.stderr.isatty():
            self._bar.update(self._task, completed=done, total=total, description=status)
            self._bar.start()
            self._bar.refresh()
            self._due = now + 0.1
        else:
            self.note(f"{self._label}: {done / total:.0%}, {status}")
            self._due = now + _LOG_SECONDS


class BuildMeter(Meter):
    """Adds up the workers of a build. Pass `watch` to the runner."""

    def __init__(self) -> None:
        super().__init__("Tokenizing")
        self._total = 0
        self._workers: dict[int, Progress] = {}
        self._told: set[Place] = set()

    def watch(self, event: Plan | Progress) -> None:
        if isinstance(event, Plan):
            self._total, self._start = sum(event.loads), time.monotonic()
            return
        self._workers[event.worker] = event
        for place in event.resumed:
            if place not in self._told:
                self._told.add(place)
                self.note(f"Resumed {one_line(place.shard)} at offset {place.offset:,}.")
        tokens = sum(worker.tokens for worker in self._workers.values())
        speed = tokens / (time.monotonic() - self._start) / 1e6
        done = sum(worker.bytes_done for worker in self._workers.values())
        self.update(done, self._total, f"{speed:,.1f}M tokens/s, ")
