"""What tasks leave in XCom, for each other and for people. Every value stays under 16 kB."""

import json
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import CorpusOpsError, counted, printable
from corpusops.stages.ingest.progress import Progress

if TYPE_CHECKING:
    from corpusops.stages.publish.result import BuildResult

log = logging.getLogger("corpusops")

RUN = "run"
"""Of `plan`: a `Run`."""
CHECKPOINTS = "checkpoints"
"""Of each `ingest`: its `Progress`."""
RESULT = "return_value"
"""Of `publish`: a `BuildResult`, `shortened`. Of `finish_exports`: a list of `ExportResult`."""
WHOLE_RESULT = "whole-result"
"""Not a key, but a record beside the plan: the result, where XCom has only a part of it."""
ERROR = "error"
"""Of any task whose try failed: the message, as text."""

_NAME_BYTES = 600
_LISTED, _LISTED_BYTES = 8, 300
_MESSAGE_BYTES = 15_000
_PUSH_SECONDS = 1, 10
_LOG_SECONDS = 10
_WORK_PER_PUSH = 40
"""A worker waits this many times as long as its last push took, within `_PUSH_SECONDS`."""


class Run(Struct, frozen=True):
    """All that the tasks after `plan` go by, so that none depends on the recipe's file."""

    plan: str
    """The plan's location."""
    gcs_conn_id: str | None
    earlier_plans: list[str] = []
    """The locations of the plans that this run had before it was cleared."""
    recipe: str | None = None
    """A digest of the recipe as `plan` read it."""
    trial: list[str] = []
    """What a trial changed, in words."""


def message_of(error: BaseException) -> str:
    text = str(error) if isinstance(error, CorpusOpsError) else f"{type(error).__name__}: {error}"
    return clipped(printable("\n".join([text, *getattr(error, "__notes__", [])])), _MESSAGE_BYTES)


def progress_value(progress: Progress) -> dict[str, Any]:
    value: dict[str, Any] = msgspec.to_builtins(progress)
    for record in (value, *value["resumed"], *value["checkpoints"]):
        record["shard"] = record["shard"] and clipped(record["shard"], _NAME_BYTES)
    return value


def shortened(result: "BuildResult") -> "BuildResult":
    """With each long list cut to its first entries, and a last one that counts the rest."""

    def cut(entries: list[str]) -> list[str]:
        more = [f"and {len(entries) - _LISTED:,} more"] * (len(entries) > _LISTED)
        return [clipped(one, _LISTED_BYTES) for one in entries[:_LISTED]] + more

    lists = ("shards_new", "shards_changed", "shards_gone", "warnings", "accepted")
    return replace(result, **{name: cut(getattr(result, name)) for name in lists})


class ProgressPusher:
    """Keeps one XCom value and the log current, without letting the pushes slow the work."""

    def __init__(self, push: Callable[[dict[str, Any]], object]) -> None:
        self._push = push
        self._progress: Progress | None = None
        self._due = self._log_due = 0.0
        self._begun = False, False

    def report(self, progress: Progress) -> None:
        self._progress = progress
        # The first resumption and the first checkpoint are news, and do not wait.
        begun = bool(progress.resumed), bool(progress.checkpoints)
        if begun != self._begun or time.monotonic() >= self._due:
            self._begun = begun
            self.flush()
        if progress.shard and time.monotonic() >= self._log_due:
            self._log_due = time.monotonic() + _LOG_SECONDS
            log.info("%s", _in_words(progress))

    def flush(self) -> None:
        if self._progress:
            start = time.monotonic()
            self._push(progress_value(self._progress))
            now, (least, most) = time.monotonic(), _PUSH_SECONDS
            self._due = now + min(max(least, _WORK_PER_PUSH * (now - start)), most)


def _in_words(progress: Progress) -> str:
    return (
        f"Read {progress.bytes_done / max(progress.bytes_total, 1):.0%}: "
        f"{progress.shards_done:,} of {counted(progress.shards_total, 'shard')}, "
        f"{counted(progress.documents, 'document')}, {counted(progress.tokens, 'token')}. "
        f"Now in {printable(progress.shard or '')}"
    )


def clipped(text: str, limit: int) -> str:
    """Without its middle, where its JSON would be longer than `limit`."""
    keep, short = min(len(text), limit) // 2, text
    while len(json.dumps(short)) > limit:
        keep = keep * 9 // 10
        short = f"{text[:keep]} ... {text[-keep:]}"
    return short
