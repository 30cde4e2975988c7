"""A share's stored work, and its shard, which is opened while the one before is tokenized."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from corpusops.errors import CorruptReadError, DatasetError, InputError
from corpusops.formats import paths
from corpusops.formats.arrays import document_rows, token_dtype
from corpusops.formats.work import Checkpoint, Seal, Share
from corpusops.inputs.readers.interface import ShardReader, is_outdated
from corpusops.inputs.readers.opening import open_shard
from corpusops.signals.table import fields_read
from corpusops.stages.plan.planned import Planned
from corpusops.storage.locations import is_url
from corpusops.tokenizer.chat.records import chat_fields
from corpusops.tokenizer.documents import Known

Record = TypeVar("Record", Seal, Checkpoint)


class Access:
    """Stored work is looked up when it is asked for, as a run beside this one may have done it."""

    def __init__(self, planned: Planned, share: Share) -> None:
        self.share = share
        self._store, self._plan = planned
        self.ingestion = self._plan.ingestion(share.planned.shard.source)
        self._opened: tuple[ExitStack, ShardReader] | None = None
        if is_url(share.planned.shard.entry.location) and not self.seal():
            # `open` tries again, where a shard's faults are dealt with.
            with suppress(InputError, CorruptReadError):
                self._opened = self._open()

    def seal(self) -> Seal | None:
        return self._find(paths.seal(self.share.planned.key), Seal)

    def checkpoint(self, number: int) -> Checkpoint | None:
        return self._find(paths.checkpoint(self.share.planned.key, number), Checkpoint)

    @cached_property
    def by_text(self) -> dict[int, Checkpoint]:
        """The segments that the second release made of a chat shard, by number."""
        [key] = self.ingestion.keys([replace(self.share.planned.shard, by_text=True)])
        seal = self._find(paths.seal(key), Seal) if key != self.share.planned.key else None
        return {one.number: one for one in seal.checkpoints} if seal else {}

    def known_tokens(self, number: int) -> Known:
        """Those of such a segment. They hold for each conversation that renders as it did."""
        segment = self.by_text[number].segment if number in self.by_text else None
        with suppress(DatasetError):
            if segment and segment.documents and segment.tokens:
                rows = document_rows(self._store.load(segment.documents), segment.counts.documents)
                dtype = token_dtype(self.ingestion.tokenizer)
                tokens = np.frombuffer(self._store.load(segment.tokens), dtype)
                pieces = np.split(tokens, rows["num_tokens"].cumsum()[:-1])
                return dict(zip(rows["hash"].tolist(), pieces, strict=True))
        return {}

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
        checkpoints = found.checkpoints if isinstance(found, Seal) else [found]
        shard, reading = self.share.planned.shard, self.ingestion.reading
        if any(is_outdated(one, shard, reading) for one in checkpoints):
            return None
        files = [file for one in checkpoints for file in one.segment.files]
        return found if all(self._store.each(self._store.has, files)) else None

    def _is_new(self, planned_at: datetime.datetime) -> bool:
        """Of this plan or a later one. A time still to come is from a wrong clock."""
        own = self._plan.planned_at
        return own <= planned_at <= max(own, datetime.datetime.now(datetime.UTC))

    def _open(self) -> tuple[ExitStack, ShardReader]:
        shard, ingestion, stack = self.share.planned.shard, self.ingestion, ExitStack()
        reading, size, login = ingestion.reading, ingestion.segment_bytes, self._store.login
        fields = chat_fields(reading)
        typed = fields_read(self._plan.signals.get(shard.source, {}).values())
        reader = open_shard(shard, reading, size, fields=fields, typed=typed, login=login)
        return stack, stack.enter_context(reader)
