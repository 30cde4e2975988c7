"""The job of making one signal's column for one segment, which ingest and `annotate` share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from corpusops.formats.facts import Fact, Signal
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.formats.version import Segment
from corpusops.formats.work import PlannedShard
from corpusops.signals.table import KINDS, needs_records
from corpusops.stages.jobs import Jobs
from corpusops.store.store import Store

if TYPE_CHECKING:
    from corpusops.tables.arrays import Column


class TokenFiles(Struct, frozen=True, gc=False):
    tokens: File | None
    mask: File | None


class FactJob(Struct, frozen=True, gc=False):
    signal: Signal
    documents: File
    origin: tuple[str, int] | TokenFiles
    """The shard's key and the segment's start, or for a signal that needs no records the tokens."""
    sides: tuple[Shard, ...] = ()


FACTS = Jobs(
    "fact",
    1,
    FactJob,
    Fact,
    lambda fact: [fact.file] if fact.file else [],
    about=lambda job: job.documents.path,
)


def fact_job(signal: Signal, shard: PlannedShard, segment: Segment) -> FactJob:
    assert segment.documents
    origin = (
        (shard.key, segment.start)
        if needs_records(signal)
        else TokenFiles(segment.tokens, segment.mask)
    )
    return FactJob(
        signal, segment.documents, origin, tuple(map(shard.sides.__getitem__, signal.sides))
    )


def fact_jobs(
    signals: Iterable[Signal], shard: PlannedShard, segments: Iterable[Segment]
) -> Iterator[FactJob]:
    return (fact_job(one, shard, own) for own in segments if own.documents for one in signals)


class FactWriter:
    """Runs some signals over one segment's batches. Closing `drafts` ends its work."""

    def __init__(
        self, store: Store, drafts: ExitStack, functions: "dict[Signal, Callable[[Any], Column]]"
    ) -> None:
        from corpusops.tables.stored import ColumnWriter

        self._store, self._functions = store, functions
        self._writers = {
            one: ColumnWriter(
                store, drafts, KINDS[one.kind].files, not needs_records(one), KINDS[one.kind].score
            )
            for one in functions
        }

    def add(self, batch: object) -> None:
        for signal, function in self._functions.items():
            self._writers[signal].add(function(batch))

    def commit(self, shard: PlannedShard, segment: Segment) -> list[tuple[FactJob, Fact]]:
        """Store the files. They count only once they are kept as the jobs' results."""
        facts = self._store.each(lambda writer: writer.commit(), self._writers.values())
        jobs = fact_jobs(self._writers, shard, [segment])
        return list(zip(jobs, facts, strict=True))
