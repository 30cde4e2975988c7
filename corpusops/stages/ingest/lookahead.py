"""What ingest needs first of a share, fetched while the share before it is being tokenized."""

import datetime
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from corpusops.formats import paths
from corpusops.formats.work import Checkpoint, Seal, Share
from corpusops.inputs.readers.formats import FORMATS
from corpusops.inputs.readers.interface import ShardReader
from corpusops.inputs.readers.opening import open_shard
from corpusops.stages.plan.planned import Planned
from corpusops.storage.locations import is_url
from corpusops.tokenizer.chat.messages import chat_fields

Record = TypeVar("Record", Seal, Checkpoint)

FRESH_SECONDS = 5.0
"""An older look is made again, since a run beside this one may have done the work meanwhile."""


class _Look(NamedTuple):
    at: float
    found: dict[str, Any]


class Access:
    """A share's stored work and its shard. What was fetched ahead serves once."""

    def __init__(self, planned: Planned, share: Share, pool: ThreadPoolExecutor) -> None:
        self.share = share
        self._store, self._plan = planned
        self.ingestion = self._plan.ingestion(share.planned.shard.source)
        self.columns = self._plan.columns.get(share.planned.shard.source, [])
        far = is_url(share.planned.shard.entry.location)
        self._look = pool.submit(self._look_up) if self._store.remote else None
        self._opening = pool.submit(self._open_unless_sealed) if far else None

    def seal(self) -> Seal | None:
        return self._recent(paths.seal(self.share.planned.key), Seal)

    def checkpoint(self, number: int) -> Checkpoint | None:
        return self._recent(paths.checkpoint(self.share.planned.key, number), Checkpoint)

    @contextmanager
    def open(self) -> Iterator[ShardReader]:
        opening, self._opening = self._opening, None
        stack, reader = (opening and opening.result()) or self._open()
        with stack:
            yield reader

    def abandon(self) -> None:
        if self._opening and not self._opening.cancel():
            self._opening.add_done_callback(_close)

    def _find(self, path: str, kind: type[Record]) -> Record | None:
        found = self._store.find_cached(path, kind)
        if found is None or (self.share.planned.redo and not self._is_new(found.planned_at)):
            return None
        segments = found.segments if isinstance(found, Seal) else [found.segment]
        files = [file for segment in segments for file in segment.files]
        return found if all(self._store.each(self._store.has, files)) else None

    def _is_new(self, planned_at: datetime.datetime) -> bool:
        """Of this plan or a later one. A time still to come is from a wrong clock."""
        own = self._plan.planned_at
        return own <= planned_at <= max(own, datetime.datetime.now(datetime.UTC))

    def _recent(self, path: str, kind: type[Record]) -> Record | None:
        look = self._look and self._look.result()
        if look and path in look.found and time.monotonic() - look.at < FRESH_SECONDS:
            found: Record | None = look.found.pop(path)
            return found
        return self._find(path, kind)

    def _look_up(self) -> _Look:
        key, at = self.share.planned.key, time.monotonic()
        kinds: dict[str, Any] = {
            paths.seal(key): Seal,
            paths.checkpoint(key, min(self.share.turns)): Checkpoint,
        }
        found = self._store.each(lambda path: self._find(path, kinds[path]), kinds)
        return _Look(at, dict(zip(kinds, found, strict=True)))

    def _open_unless_sealed(self) -> tuple[ExitStack, ShardReader] | None:
        planned = self.share.planned
        # Opening any other format fetches only its head, which is not worth a wait to save.
        if FORMATS[planned.shard.format].ranged and self._find(paths.seal(planned.key), Seal):
            return None
        return self._open()

    def _open(self) -> tuple[ExitStack, ShardReader]:
        shard, ingestion, stack = self.share.planned.shard, self.ingestion, ExitStack()
        reading, size, login = ingestion.reading, ingestion.segment_bytes, self._store.login
        fields = list(dict.fromkeys([*self.columns, *chat_fields(reading)]))
        reader = open_shard(shard, reading, size, fields=fields, login=login)
        return stack, stack.enter_context(reader)


@contextmanager
def looking_ahead(planned: Planned, shares: Sequence[Share]) -> Iterator[Iterator[Access]]:
    """Each share's access in turn. The first starts at once, and every other a share early."""
    pool = ThreadPoolExecutor(4)
    waiting = (Access(planned, share, pool) for share in shares)
    started = deque(islice(waiting, 1))

    def in_turn() -> Iterator[Access]:
        while started:
            started.extend(islice(waiting, 1))
            yield started[0]
            started.popleft().abandon()

    try:
        yield in_turn()
    finally:
        for access in started:
            access.abandon()
        pool.shutdown(wait=False, cancel_futures=True)


def _close(opening: Future[tuple[ExitStack, ShardReader] | None]) -> None:
    if not opening.exception() and (opened := opening.result()):
        opened[0].close()
