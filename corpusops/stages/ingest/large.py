"""Naming the document that kills a worker.

A process that is killed can say nothing. So a worker leaves a note beside the plan while it handles
a large record, for the runner or the task's next try to find.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile

import numpy as np
from msgspec import Struct

from corpusops.errors import CorpusOpsError, InputError
from corpusops.formats import paths
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.interface import Chunk
from corpusops.inputs.readers.opening import open_shard
from corpusops.stages.plan.planned import Planned
from corpusops.tokenizer.fast import Fast

log = logging.getLogger("corpusops")

LARGE_BYTES = 4 * 2**20
_HUGE_BYTES = 64 * 2**20
"""Parsing a record takes up to seven times its size, so a larger one needs the caches' room."""
_ADVICE = "Give the worker more memory, or divide or remove that document."


class Note(Struct, frozen=True):
    shard: Shard
    segment: int
    line: int
    """From 0 at the segment's start."""
    size: int
    deaths: int = 0
    """How many earlier tries ended on this record."""


class LargeRecords:
    """One try of one worker. Making it raises if two tries have died on the same record."""

    def __init__(self, planned: Planned, worker: int) -> None:
        self._planned, self._path = planned, _path(planned, worker)
        self._limit = LARGE_BYTES
        self._fatal = fatal = planned.store.find_cached(self._path, Note)
        if fatal is None:
            return
        # So that a task which is cleared, perhaps on a larger machine, tries again.
        planned.store.delete(self._path)
        if fatal.deaths:
            raise InputError(f"Two tries died on {_named(planned, fatal)}. {_ADVICE}")
        log.warning("The last try died on %s. Trying it once more.", _named(planned, fatal))

    @contextmanager
    def handling(self, shard: Shard, chunk: Chunk, first_line: int) -> Iterator[None]:
        """`first_line` is the chunk's, counted in its segment."""
        line, size = _largest(chunk)
        if size > _HUGE_BYTES:
            Fast.drop_caches()
        if size <= self._limit:
            yield
            return
        store = self._planned.store
        place = shard, chunk.segment, first_line + line, size
        note = Note(*place, deaths=int(self._fatal == Note(*place)))
        store.cache(self._path, note)
        try:
            yield
        except MemoryError:
            raise InputError(
                f"Memory ran out on {_named(self._planned, note)}. {_ADVICE}"
            ) from None
        finally:
            store.delete(self._path)
        if store.remote:
            # Each note takes two requests, so only a yet larger record gets one.
            self._limit = size


def cause_of_death(planned: Planned, worker: int) -> str:
    """Sentences about a worker that has died, or nothing if it was not on a large record."""
    note = planned.store.find_cached(_path(planned, worker), Note)
    return f"It died on {_named(planned, note)}. {_ADVICE}" if note else ""


def _path(planned: Planned, worker: int) -> str:
    return paths.plan(planned.plan.id, f"large-{worker}")


def _largest(chunk: Chunk) -> tuple[int, int]:
    """The line in the chunk and the size of its largest record, if any might be large."""
    if chunk.table is not None and chunk.table.nbytes > 3 * LARGE_BYTES:
        sizes = [chunk.table.slice(row, 1).nbytes for row in range(chunk.lines)]
        return int(np.argmax(sizes)), max(sizes)
    if len(chunk.data) <= LARGE_BYTES or not len(chunk.ends):
        return 0, 0
    lengths = np.diff(chunk.ends, prepend=0)
    at = lengths.argmax()
    size = int(lengths[at])
    return (chunk.data.count(b"\n", 0, chunk.ends[at] - size) if size > LARGE_BYTES else 0), size


def _named(planned: Planned, note: Note) -> str:
    place = line_named(planned, note.shard, note.segment, note.line)
    return f"a document of {note.size / 1e6:,.0f} MB, in {place}"


def line_named(planned: Planned, shard: Shard, segment: int, line: int) -> str:
    """Other workers may have the earlier segments, so their lines are counted only now."""
    store, plan = planned
    where = f"line {line + 1}"
    if segment:
        where += f" of segment {segment}"
        ingestion = plan.ingestion(shard.source)
        reading, size = ingestion.reading, ingestion.segment_bytes
        with (
            suppress(CorpusOpsError, MemoryError),
            open_shard(shard, reading, size, login=store.login) as reader,
        ):
            earlier = takewhile(lambda chunk: chunk.segment < segment, reader.chunks())
            where = f"line {sum(chunk.lines for chunk in earlier) + line + 1}"
    return f"{shard.entry.location} at {where}"
