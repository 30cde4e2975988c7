"""The records that pass between the stages of a build, and between one build and the next."""

import datetime

from msgspec import Struct

from corpusops.formats.publication import Shard
from corpusops.formats.version import (
    BlockStats,
    Counts,
    IndexShard,
    Segment,
    ShardSegments,
    TokenizerInfo,
)
from corpusops.recipe.model import Recipe


class Plan(Struct, frozen=True):
    """One build, frozen. The shard list and each worker's shares lie beside it."""

    id: str
    planned_at: datetime.datetime
    recipe: Recipe
    tokenizer: TokenizerInfo
    tokenizers_version: str
    date: datetime.date | None
    redo: bool
    """Whether to ignore all work that is older than this plan."""
    trial: bool
    """Whether the run overrode the recipe, so that it moves neither `latest` nor a date."""
    shards: int
    shards_reused: int
    loads: list[int]
    """For each ingest worker, the stored bytes that it was dealt."""


class PlannedShard(Struct, frozen=True, gc=False):
    shard: Shard
    key: str
    """A digest of all that decides the shard's segments."""
    segments: list[Segment] | None = None
    """The segments, where an earlier build finished them."""
    redo: bool = False
    """Whether earlier checkpoints are unusable."""


class Share(Struct, frozen=True, gc=False):
    """One worker's part of a shard: the segments whose number modulo `period` is in `turns`."""

    planned: PlannedShard
    turns: tuple[int, ...] = (0,)
    period: int = 1

    def owns(self, segment: int) -> bool:
        return segment % self.period in self.turns

    @property
    def load(self) -> int:
        return self.planned.shard.entry.size * len(self.turns) // self.period


class Checkpoint(Struct, frozen=True, gc=False):
    """The record that a segment's files are whole. It counts once it is in a seal."""

    number: int
    segment: Segment
    input_digest: str
    plan: str
    planned_at: datetime.datetime


class Seal(Struct, frozen=True, gc=False):
    """A shard's checkpoints, each confirmed by a pass that reached a clean end at `length`."""

    location: str
    length: int
    checkpoints: list[Checkpoint]
    planned_at: datetime.datetime

    @property
    def segments(self) -> list[Segment]:
        return [checkpoint.segment for checkpoint in self.checkpoints]


class IndexJob(Struct, frozen=True):
    """The segments of one index shard, each with the split that its source fixes, if any."""

    key: str
    segments: list[Segment]
    splits: list[str | None]


class SplitIndex(Struct, frozen=True):
    """One split's part of an index shard. Segment numbers are relative to the job."""

    shard: IndexShard
    segments: list[int]
    stats: BlockStats
    length_histogram: list[int]


class Account(Struct, frozen=True):
    """Everything that ingest made for a plan, and its division into index shards."""

    shards: list[ShardSegments]
    segments_built: int
    indexes: list[tuple[int, str]]
    """The first segment and the key of each index shard."""


class Reject(Struct, frozen=True, gc=False):
    source: str
    shard: str
    line: int
    offset: int
    reason: str


class Stopped(Struct, frozen=True):
    """The last build that `max_rejected` kept from publishing."""

    plan: str
    planned_at: datetime.datetime
    max_rejected: float
    counts: Counts
    shards: list[ShardSegments]
    """The shards that have rejected records."""


class Live(Struct, frozen=True):
    """Marks a build or a gc as under way. One process owns it, unless Airflow runs it."""

    host: str | None = None
    pid: int | None = None
    period: int = 0
    """Counts up with time, since a bucket keeps the old date of an object that is written alike."""
