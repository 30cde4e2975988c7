"""The ingest stage: one worker turns its shares of shards into segments and checkpoints."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np
from xxhash import xxh3_128

from corpusops.errors import CorpusOpsError, CorruptReadError, InputError, RecipeError, counted
from corpusops.formats import paths
from corpusops.formats.work import Checkpoint, Seal, Share
from corpusops.inputs.editing import edited
from corpusops.inputs.readers.interface import READERS, Chunk, ShardReader
from corpusops.stages.ingest.backlog import Backlog
from corpusops.stages.ingest.encoders import Encoders
from corpusops.stages.ingest.erased import Erased
from corpusops.stages.ingest.large import LargeRecords, line_named
from corpusops.stages.ingest.lookahead import Access
from corpusops.stages.ingest.passing import PassingSignals, SegmentFacts
from corpusops.stages.ingest.progress import LATEST, Place, Progress, Reached
from corpusops.stages.ingest.segment import SegmentWriter
from corpusops.stages.plan.planned import Planned
from corpusops.storage.concurrency import ahead
from corpusops.tokenizer.documents import Known
from corpusops.tokenizer.engine import Mismatch
from corpusops.tokenizer.library import Unencodable, library_version, one_thread

log = logging.getLogger("corpusops")

_PASSES = 8
"""How often a shard is read before bytes that keep arriving differently are given up on."""


def count_workers(planned: Planned) -> int:
    """The plan has dealt the shards already."""
    return len(planned.plan.loads)


def ingest(planned: Planned, worker: int, report: Callable[[Progress], None]) -> Progress:
    """Finish one worker's shares, going on from whatever checkpoints there are.

    `report` is called on this thread after every batch, so it should be cheap. A damaged shard
    does not stop the others: the InputError at the end has a line for each.
    """
    store, plan = planned
    if library_version() != plan.tokenizers_version:
        raise CorpusOpsError(
            f"This worker has tokenizers {library_version()}, and the plan was made with "
            f"{plan.tokenizers_version}. Install one version everywhere, and start a new run."
        )
    shares = planned.read(f"ingest-{worker}", list[Share])
    encoders = Encoders(store, store.load(plan.tokenizer.file), speaks=worker == 0)
    signals, large = PassingSignals(planned), LargeRecords(planned, worker)
    _keep_freed_memory()
    progress = Progress(worker, len(shares), plan.loads[worker])
    problems = []
    backlog = Backlog(overlap=store.remote)
    state = _Worker(planned, encoders, Erased(store), signals, large, progress, report, backlog)
    # A shard that was opened early and never read is closed when its access is dropped.
    accesses = ahead(partial(Access, planned), shares, threads=1)
    with one_thread(), closing(backlog), closing(accesses):
        for access in accesses:
            done = progress.bytes_done + access.share.load
            try:
                _ShardWork(state, access).finish()
            except InputError as error:
                problems.append(str(error))
                progress.unreadable = [*progress.unreadable, progress.shards_done][:LATEST]
            progress.shards_done += 1
            progress.bytes_done = done
            report(progress)
        backlog.wait()
    progress.shard = None
    report(progress)
    if problems:
        raise InputError("\n".join(["These shards cannot be read:", *problems]))
    return progress


def _keep_freed_memory() -> None:
    """glibc gives large blocks back to the system until it has seen a larger one freed.

    Every batch would then fault its buffers in again, page by page.
    """
    np.empty(31 * 2**20, np.uint8)
    # These come from the heap, for which numpy then asks for huge pages. That halves the faults.
    [np.empty(30 * 2**20, np.uint8) for _ in range(2)]


@dataclass
class _Worker:
    """What lasts from one shard to the next."""

    planned: Planned
    encoders: Encoders
    erased: Erased
    signals: PassingSignals
    large: LargeRecords
    progress: Progress
    report: Callable[[Progress], None]
    backlog: Backlog
    skipped: bool = False
    """Whether stored work was passed over since the last segment that was built."""

    def reused(self, segments: int) -> None:
        self.progress.segments_reused += segments
        self.skipped = True

    def building(self, place: Place) -> None:
        if self.skipped:
            log.info(
                "Resuming %s at offset %d, segment %d", place.shard, place.offset, place.segment
            )
            self.progress.resumed = [*self.progress.resumed, place][:LATEST]
            self.skipped = False

    def reached(self, shard: str, checkpoint: Checkpoint) -> None:
        one, counts = checkpoint.segment, checkpoint.segment.counts
        reached = Reached(
            shard, checkpoint.number, one.start, one.end, one.lines, counts.documents, counts.tokens
        )
        self.progress.checkpoints = [*self.progress.checkpoints, reached][-LATEST:]
        self.progress.segments_built += 1


class _ShardWork:
    """One share of one shard, up to its seal."""

    def __init__(self, worker: _Worker, access: Access) -> None:
        self._worker = worker
        self._access = access
        self._store, self._plan = worker.planned
        self._share = share = access.share
        self._shard, self._key = share.planned.shard, share.planned.key
        self._name = f"{self._shard.source}/{self._shard.name}"
        self._bytes_before = worker.progress.bytes_done
        self._checkpoints: dict[int, Checkpoint] = {}
        self._stale: set[int] = set()
        """Segments whose checkpoint came from other bytes than a clean pass saw."""

    def finish(self) -> None:
        self._worker.progress.shard = self._name
        if seal := self._access.seal():
            self._worker.reused(sum(self._share.owns(one.number) for one in seal.checkpoints))
            # Of the workers that share a shard, one counts it.
            self._worker.progress.shards_reused += self._share.owns(0)
            return
        for attempt in range(_PASSES):
            if attempt:
                # So that this pass finds the checkpoints of the last.
                self._worker.backlog.wait()
            try:
                digests, length = self._read()
            except CorruptReadError as error:
                log.warning("%s Reading it again.", error)
                continue
            except Mismatch:
                log.warning(
                    "gigatoken and tokenizers disagree on a text in %s. This worker makes the "
                    "segment again, and goes on with tokenizers alone.",
                    self._shard.entry.location,
                )
                continue
            except Unencodable as error:
                raise RecipeError(
                    f"The tokenizer {self._plan.tokenizer.name} cannot encode a text in "
                    f"{self._shard.entry.location}: {error}"
                ) from error
            if self._confirm(digests):
                self._worker.backlog.submit(partial(self._seal, digests, length))
                return
        raise CorruptReadError(f"{self._shard.entry.location} reads differently each time.")

    def _read(self) -> tuple[dict[int, str], int]:
        """One pass. Returns each segment's input digest, and where the shard ends."""
        self._checkpoints = {}
        with self._access.open() as reader:
            if reader.segments is not None:
                # With no checksum to wait for, what is skipped need not be read.
                for number in range(reader.segments):
                    if self._is_due(number):
                        self._build(reader, number, reader.segment(number), lambda: reader.layout)
                return dict.fromkeys(range(reader.segments), reader.layout), reader.length
            digests, length = {}, 0
            for number, own in groupby(reader.chunks(), attrgetter("segment")):
                hashed = _Hashed(own)
                if self._is_due(number):
                    self._build(reader, number, hashed, hashed.digest)
                for _ in hashed:
                    self._report(reader)
                digests[number], length = hashed.digest(), hashed.end
            return digests, length

    def _is_due(self, number: int) -> bool:
        """Looked up just before the work, since a run beside this one may have done it."""
        if number in self._stale:
            return True
        if not self._share.owns(number):
            return False
        if found := self._access.checkpoint(number):
            self._checkpoints[number] = found
            self._worker.reused(1)
        return found is None

    def _build(
        self, reader: ShardReader, number: int, chunks: Iterable[Chunk], digest: Callable[[], str]
    ) -> None:
        worker = self._worker
        with ExitStack() as stack:
            drafts = stack.enter_context(ExitStack())
            facts = SegmentFacts(worker.signals, drafts, self._share.planned)
            by_prompt = self._access.ingestion.by_prompt(self._shard)
            writer = SegmentWriter(self._store, drafts, facts, by_prompt)
            known = self._access.known_tokens(number)
            for chunk in chunks:
                worker.building(Place(self._name, number, chunk.offset))
                with worker.large.handling(self._shard, chunk, writer.lines):
                    self._add(reader, chunk, writer, known)
                self._report(reader)
            worker.backlog.wait()
            worker.backlog.submit(partial(self._commit, stack.pop_all(), writer, number, digest()))
        self._stale.discard(number)
        self._report(reader)

    def _add(self, reader: ShardReader, chunk: Chunk, writer: SegmentWriter, known: Known) -> None:
        encoder = self._worker.encoders.of(self._access.ingestion)
        line = partial(line_named, self._worker.planned, self._shard, chunk.segment)
        reading, code = self._access.ingestion.reading, self._store.code
        parsed, erased = reader.texts(chunk), self._worker.erased
        gone = erased.before_edit(self._shard, self._access.ingestion, parsed, chunk.table)
        parsed = edited(parsed, reading, code, lambda at: line(writer.lines + at))
        # The encoder empties its list of texts.
        shared = self._worker.signals.needs_texts(self._shard.source)
        own = parsed._replace(texts=parsed.texts[:]) if shared else parsed
        encoded = erased.without(encoder.encode(own, chunk.table, known), gone)
        writer.add(chunk, parsed, encoded)
        self._worker.progress.documents += len(encoded.lengths)
        self._worker.progress.tokens += len(encoded.tokens)

    def _commit(self, drafts: ExitStack, writer: SegmentWriter, number: int, digest: str) -> None:
        with drafts:
            self._worker.erased.confirm()
            segment = writer.commit()
        # A segment counts as built by the plan that made its tokens.
        old = self._access.by_text.get(number)
        plan = old.plan if old and old.segment.tokens == segment.tokens else self._plan.id
        checkpoint = Checkpoint(number, segment, digest, plan, self._plan.planned_at, READERS)
        self._store.cache(paths.checkpoint(self._key, number), checkpoint)
        self._checkpoints[number] = checkpoint
        self._worker.reached(self._name, checkpoint)

    def _confirm(self, digests: dict[int, str]) -> bool:
        """After a clean pass: whether every checkpoint came from the bytes that it saw."""
        if self._share.period > 1:
            # Each sharer stores its own before it looks, so the last to finish finds them all.
            self._worker.backlog.wait()
            others = [number for number in digests if number not in self._checkpoints]
            self._checkpoints |= {
                one.number: one for one in self._store.each(self._access.checkpoint, others) if one
            }
        known = dict(self._checkpoints)
        self._stale = {n for n in digests if n in known and known[n].input_digest != digests[n]}
        if self._stale:
            log.warning(
                "%s had %s from a bad read", self._name, counted(len(self._stale), "segment")
            )
        return not self._stale

    def _seal(self, digests: dict[int, str], length: int) -> None:
        if all(number in self._checkpoints for number in digests):
            found = [self._checkpoints[number] for number in digests]
            stretches = [one for one in found if one.segment.end > one.segment.start]
            seal = Seal(self._shard.entry.location, length, stretches, self._plan.planned_at)
            self._store.cache(paths.seal(self._key), seal)

    def _report(self, reader: ShardReader) -> None:
        read = reader.file.tell() / max(self._shard.entry.size, 1)
        done = self._bytes_before + int(self._share.load * min(read, 1))
        self._worker.progress.bytes_done = done
        self._worker.report(self._worker.progress)


class _Hashed:
    """One segment's chunks, hashed as they pass."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = chunks
        self._hash = xxh3_128()
        self.end = 0

    def __iter__(self) -> Iterator[Chunk]:
        for chunk in self._chunks:
            self._hash.update(chunk.data)
            self.end = chunk.end
            yield chunk

    def digest(self) -> str:
        return f"{self._hash.hexdigest()}:{self.end}"
