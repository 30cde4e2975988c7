"""The records that pass between the stages of a build, and between one build and the next."""

import datetime
from typing import Generic, TypeVar

from msgspec import Struct, field

from corpusops.formats.curation import Curation
from corpusops.formats.facts import Signal
from corpusops.formats.file import File
from corpusops.formats.ingestion import Ingestion, ingestion_of
from corpusops.formats.publication import Pointer, Shard, WithRecipe
from corpusops.formats.version import (
    BlockStats,
    Counts,
    IndexShard,
    Segment,
    ShardSegments,
    TokenizerInfo,
)
from corpusops.recipe.model import Mode

R = TypeVar("R")


class Plan(WithRecipe, frozen=True):
    """One build, frozen. The shard list and each worker's shares lie beside it."""

    id: str
    planned_at: datetime.datetime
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
    workers: int = 1
    """How many tasks a stage may fan out to."""
    signals: dict[str, dict[str, Signal]] = field(default_factory=dict)
    """By source and name, those that need the records."""
    accept: bool = False
    """Whether to publish a version that fails a check."""
    passed_over: int = 0
    """Files among the shards that were not taken for data."""
    seen: dict[str, Pointer] = field(default_factory=dict)
    """What `latest` and the plan's date stood for when it was made."""
    overrides: dict[str, str] = field(default_factory=dict)
    written: WithRecipe | None = None
    """These two are as in a `Publication`."""
    tag: str | None = None

    def ingestion(self, source: str) -> Ingestion:
        return ingestion_of(self.recipe, source, self.tokenizer, self.tokenizers_version)


class PlannedShard(Struct, frozen=True, gc=False):
    shard: Shard
    key: str
    """A digest of all that decides the shard's segments."""
    segments: list[Segment] | None = None
    """The segments, where an earlier build finished them."""
    redo: bool = False
    """Whether earlier checkpoints are unusable."""
    sides: dict[str, Shard] = {}
    """Its side files, by SOURCE.SCORE."""


class Share(Struct, frozen=True, gc=False):
    """The segments of one shard that one worker handles: all of them, or every nth.

    A segment belongs to it if its number modulo `period` is in `turns`.
    """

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
    readers: int = 0
    """The edition of the readers that made it."""


class Seal(Struct, frozen=True, gc=False):
    """A shard's checkpoints, each confirmed by a pass that reached a clean end at `length`."""

    location: str
    length: int
    checkpoints: list[Checkpoint]
    planned_at: datetime.datetime

    @property
    def segments(self) -> list[Segment]:
        return [checkpoint.segment for checkpoint in self.checkpoints]


class IndexedSegment(Struct, frozen=True, gc=False, omit_defaults=True):
    """What `block` reads of one segment."""

    documents: File | None
    num_documents: int
    weights: dict[str, float]
    """The splits that its documents are divided among."""
    mask: File | None = None


class IndexJob(Struct, frozen=True, omit_defaults=True):
    """All that decides one index shard."""

    segments: list[IndexedSegment]
    mode: Mode
    block_size: int
    """0 in mode `none`, whose blocks are arithmetic: its index serves every size."""
    special_tokens: int
    verdicts: File | None = None
    held_out: dict[str, File] = {}
    """For each split that a source fixes, the sorted hashes of its texts."""


class SplitIndex(Struct, frozen=True):
    """One split's part of an index shard. Segment numbers are relative to the job."""

    shard: IndexShard
    segments: list[int]
    stats: BlockStats
    length_histogram: list[int]
    masked_tokens: int = 0


class Indexed(Struct, frozen=True):
    """One index shard: how many segments it covers, and its part of each split."""

    segments: int
    splits: dict[str, SplitIndex]
    leaks: dict[str, int] = {}
    """How many of its train documents have a text of each held-out split."""


class Account(Struct, frozen=True):
    """Everything that ingest made for a plan."""

    shards: list[ShardSegments]
    segments_built: int


class Curated(Struct, frozen=True):
    curation: Curation
    verdicts: list[File]
    """Of each index shard."""
    features: list[str]


class Done(Struct, Generic[R], frozen=True, omit_defaults=True):
    """What a cached job gave, and the data files that it stands on."""

    files: list[File]
    result: R
    about: str = ""
    """Of a fact: the path of its segment's document index."""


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
    started: int | None = None
    """When the process began, which tells it from a later one with the same id."""
