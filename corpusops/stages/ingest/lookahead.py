"""What ingest needs first of a share, fetched while the share before it is being tokenized."""

import datetime
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from corpusops.errors import CorruptReadError, InputError
from corpusops.formats import paths
from corpusops.formats.work import Checkpoint, Seal, Share
from corpusops.inputs.readers.interface import ShardReader
from corpusops.inputs.readers.opening import open_shard
from corpusops.signals.table import fields_read
from corpusops.stages.plan.planned import Planned
from corpusops.storage.concurrency import ahead
from corpusops.storage.locations import is_url
from corpusops.tokenizer.chat.messages import chat_fields

Record = TypeVar("Record", Seal, Checkpoint)

FRESH_SECONDS = 5.0
"""An older look is made again, since a run beside this one may have done the work meanwhile."""


class Access:
    """A share's stored work and its shard. What was fetched ahead serves once."""

    def __init__(self, planned: Planned, share: Share) -> None:
        self.share = share
        self._store, self._plan = planned
        self.ingestion = self._plan.ingestion(share.planned.shard.source)
        self._found: dict[str, Any] = {}
        self._looked_at = time.monotonic()
        if self._store.remote:
            self._look_up()
        self._opened: tuple[ExitStack, ShardReader] | None = None
        if is_url(share.planned.shard.entry.location) and not self._is_sealed():
            # `open` tries again, where a shard's faults are dealt with.
            with suppress(InputError, CorruptReadError):
                self._opened = self._open()

    def seal(self) -> Seal | None:
        return self._recent(paths.seal(self.share.planned.key), Seal)

    def checkpoint(self, number: int) -> Checkpoint | None:
        return self._recent(paths.checkpoint(self.share.planned.key, number), Checkpoint)

    @contextmanager
    def open(self) -> Iterator[ShardReader]:
        opened, self._opened = self._opened, None
        stack, reader = opened or self._open()
        with stack:
            yield reader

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
        if path in self._found and time.monotonic() - self._looked_at < FRESH_SECONDS:
            found: Record | None = self._found.pop(path)
            return found
        return self._find(path, kind)

    def _look_up(self) -> None:
        key = self.share.planned.key
        kinds = {paths.seal(key): Seal, paths.checkpoint(key, min(self.share.turns)): Checkpoint}
        found = self._store.each(lambda path: self._find(path, cast(Any, kinds[path])), kinds)
        self._found = dict(zip(kinds, found, strict=True))

    def _is_sealed(self) -> bool:
        path = paths.seal(self.share.planned.key)
        return bool(self._found[path] if self._found else self._find(path, Seal))

    def _open(self) -> tuple[ExitStack, ShardReader]:
        shard, ingestion, stack = self.share.planned.shard, self.ingestion, ExitStack()
        reading, size, login = ingestion.reading, ingestion.segment_bytes, self._store.login
        fields = chat_fields(reading)
        typed = fields_read(self._plan.signals.get(shard.source, {}).values())
        reader = open_shard(shard, reading, size, fields=fields, typed=typed, login=login)
        return stack, stack.enter_context(reader)


def looking_ahead(
    planned: Planned, shares: Sequence[Share]
) -> AbstractContextManager[Iterator[Access]]:
    """Each share's access in turn. The first starts at once, and every other a share early.

    A shard that was opened and never read is closed when its access is dropped.
    """
    return closing(ahead(partial(Access, planned), shares, threads=1))
