"""Running the signals that need the records while a shard passes, which saves reading it again."""

from contextlib import ExitStack
from functools import cache, partial

from corpusops.errors import InputError, RecipeError
from corpusops.formats.arrays import Ints
from corpusops.formats.version import Segment
from corpusops.formats.work import PlannedShard
from corpusops.inputs.readers.interface import Texts
from corpusops.signals.table import KINDS, prepare
from corpusops.stages.facts import FACTS, FactWriter
from corpusops.stages.plan.planned import Planned
from corpusops.tokenizer.documents import Encoded


class PassingSignals:
    """One worker's. After a failure it makes no more: `annotate` then meets the same failure, with
    every line numbered and the tokens safe.
    """

    def __init__(self, planned: Planned) -> None:
        self.store, self._wanted = planned.store, planned.plan.signals
        self._prepare = cache(partial(prepare, planned.store))
        self.sources = planned.plan.recipe.sources
        self.failed = False

    def needs_texts(self, source: str) -> bool:
        return any(KINDS[one.kind].score for one in self._wanted.get(source, {}).values())

    def writer(self, drafts: ExitStack, source: str) -> FactWriter | None:
        signals = self._wanted.get(source, {}).values()
        functions = {one: self._prepare(one) for one in signals if KINDS[one.kind].passing}
        return FactWriter(self.store, drafts, functions) if functions else None


class SegmentFacts:
    def __init__(self, signals: PassingSignals, drafts: ExitStack, shard: PlannedShard) -> None:
        self._signals, self._shard = signals, shard
        self._writer = signals.writer(drafts, shard.shard.source)

    def add(self, parsed: Texts, encoded: Encoded, lines: Ints) -> None:
        if self._writer and not self._signals.failed:
            from corpusops.signals.batches import Records

            shard, sides = self._shard.shard, self._shard.sides
            reading = self._signals.sources[shard.source]
            try:
                batch = Records(shard, reading, parsed, encoded.kept, encoded.lengths, lines, sides)
                self._writer.add(batch)
            except (RecipeError, InputError):
                self._signals.failed = True

    def commit(self, segment: Segment) -> None:
        if self._writer and segment.documents and not self._signals.failed:
            for job, fact in self._writer.commit(self._shard, segment):
                FACTS.keep(self._signals.store, job, fact)
