"""The records of a published version. They hold no location, identity or time.

A new field has a default and is left out while it has that value, so that the same input keeps
giving the same version.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from corpusops.formats.curation import Curation
from corpusops.formats.file import File
from corpusops.recipe.model import Mode
from corpusops.recipe.source import Document

FORMAT = 1
"""Of a manifest that needs no feature. Segments and indexes have numbers of their own."""
FEATURED_FORMAT = 2
"""Of a manifest that lists `features`, which readers of format 1 would not know to look at."""
FEATURES: frozenset[str] = frozenset(
    {
        "curation",
        "loss_mask",
        "typed_columns",
        "duplicates",
        "leak_spans",
        "scores",
        "mix_by",
        "after",
    }
)
"""What this release can read. A version that needs anything else is refused."""


class Counts(Struct, frozen=True, gc=False):
    """What became of every record: records = documents + empty + rejected."""

    records: int = 0
    documents: int = 0
    empty: int = 0
    rejected: int = 0
    repaired: int = 0
    """Documents in which a lone surrogate became U+FFFD."""
    tokens: int = 0
    reasons: dict[str, int] = {}
    """The rejected records, by reason."""

    @property
    def adds_up(self) -> bool:
        return self.records == self.documents + self.empty + self.rejected

    def exceeds(self, max_rejected: float) -> bool:
        return bool(self.rejected) and self.rejected / self.records > max_rejected


def total(parts: Iterable[Counts]) -> Counts:
    parts = list(parts)
    reasons: Counter[str] = Counter()
    for part in parts:
        if part.reasons:
            reasons.update(part.reasons)
    numbers = (name for name in Counts.__struct_fields__ if name != "reasons")
    sums = {name: sum(getattr(part, name) for part in parts) for name in numbers}
    return Counts(**sums, reasons=dict(sorted(reasons.items())))


class Segment(Struct, frozen=True, gc=False, omit_defaults=True):
    """What the records in [start, end) of a shard became: decompressed bytes, or Parquet rows."""

    start: int
    end: int
    lines: int
    """Line ends in that stretch, so the next segment starts this many lines further on."""
    counts: Counts
    tokens: File | None = None
    documents: File | None = None
    rejects: File | None = None
    mask: File | None = None
    """A byte for each token: 1 where it carries loss. Absent where all do."""
    by_prompt: bool = False
    """Whether its documents are conversations whose hashes start with those of their prompts."""
    erased: int = 0
    """How many of the records that count as empty were erased."""

    @property
    def files(self) -> list[File]:
        return [file for file in (self.tokens, self.documents, self.rejects, self.mask) if file]


class ShardSegments(Struct, frozen=True, gc=False):
    """One shard of a version. `name` is relative to its source."""

    source: str
    name: str
    segments: list[Segment]


class PlacedSegment(Struct, frozen=True, gc=False):
    """A segment with its shard, and the number, from 1, of the line that it starts on."""

    source: str
    shard: str
    first_line: int
    segment: Segment


def placed(shards: Iterable[ShardSegments]) -> Iterator[PlacedSegment]:
    """Every segment in order. A segment's number in a version is its position here."""
    for shard in shards:
        line = 1
        for segment in shard.segments:
            yield PlacedSegment(shard.source, shard.name, line, segment)
            line += segment.lines


class TokenizerInfo(Struct, frozen=True, omit_defaults=True):
    """The stored tokenizer, and the ids that were put around each document."""

    name: str
    revision: str | None
    file: File
    vocab_size: int
    """The largest id plus one, added tokens included."""
    dtype: Literal["uint16", "uint32"]
    bos: int | None
    eos: int | None
    pad: int | None
    chat_template: File | None = None
    """All that renders a conversation. Only a recipe with chat has one."""

    @property
    def files(self) -> list[File]:
        return [file for file in (self.file, self.chat_template) if file]

    @property
    def itemsize(self) -> int:
        return 2 if self.dtype == "uint16" else 4

    @property
    def special_tokens(self) -> int:
        """The length of an empty document."""
        return (self.bos is not None) + (self.eos is not None)


class Settings(Struct, frozen=True):
    """The recipe's settings that shape the index."""

    block_size: int
    mode: Mode
    weights: dict[str, float]
    """Each hashed split's share, in the order that divides the range of hashes."""
    segment_bytes: int
    index_documents: int


class SourceInfo(Struct, frozen=True, omit_defaults=True):
    name: str
    text: str
    id: str | None
    document: Document | None
    split: str | None
    keep_empty: bool
    shards: int
    counts: Counts
    reading: dict[str, Any] = {}
    """Those of the source's other `Reading` settings that are not at their default."""
    weights: dict[str, float] = {}
    """Its own `splits`, as `Settings.weights` has the recipe's."""

    @property
    def chat(self) -> bool:
        return "messages" in self.reading or "prompt" in self.reading


class BlockStats(Struct, frozen=True):
    """How well documents fitted their blocks. Every field adds up across index shards."""

    unused_tokens: int = 0
    """Room left in blocks that are shorter than the block size."""
    cut_documents: int | None = 0
    """Documents that lie in several blocks. None in mode `none`, which does not count them."""
    oversize_blocks: int = 0
    separators: int = 0
    """Empty documents that `complete_doc` put in no block."""


class IndexShard(Struct, frozen=True, omit_defaults=True):
    """The arrays that locate one split's documents and blocks in a run of segments."""

    first_segment: int
    num_documents: int
    num_tokens: int
    runs: File
    ends: File
    num_blocks: int = 0
    """0 in mode `none`, whose blocks run across index shards and need no arrays."""
    pieces: File | None = None
    """PIECE rows, block after block. Absent where there are no blocks."""
    blocks: File | None = None
    """0, and then the running count of pieces. Absent where each block is one piece."""

    @property
    def files(self) -> list[File]:
        return [file for file in (self.runs, self.ends, self.pieces, self.blocks) if file]


class SplitManifest(Struct, frozen=True):
    name: str
    num_examples: int
    num_documents: int
    num_tokens: int
    num_bytes: int
    shard_lengths: list[int]
    """How many blocks start in each index shard."""
    files: list[File]
    """The split's index arrays, then the token arrays that they point into."""
    index_shards: list[IndexShard]


class SplitSummary(Struct, frozen=True, omit_defaults=True):
    """All that a report needs of a split, and the digest of its manifest."""

    num_examples: int
    num_documents: int
    num_tokens: int
    num_bytes: int
    fill: float
    """The share of the blocks' room that holds tokens."""
    stats: BlockStats
    length_histogram: list[int]
    """Entry k counts the documents whose number of tokens has k binary digits."""
    sha256: str
    loss_tokens: int | None = None
    """How many tokens carry loss. None in a version with no mask, where all do."""


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: int
    version: str
    name: str
    tokenizer: TokenizerInfo
    settings: Settings
    counts: Counts
    sources: list[SourceInfo]
    splits: dict[str, SplitSummary]
    shards_sha256: str
    features: list[str] = []
    """What a reader would get wrong by passing over it."""
    curation: Curation | None = None

    def weights_of(self, source: SourceInfo) -> dict[str, float]:
        """The splits of a source's documents, in the order that divides the range of hashes."""
        return {source.split: 1.0} if source.split else source.weights or self.settings.weights


def version_of(stored: bytes) -> str:
    """The digest of a manifest's bytes with its labels blanked. ValueError if it is no manifest.

    It covers every file through their digests, and fields that this release does not know.
    """
    fields = msgspec.json.decode(stored, type=dict[str, msgspec.Raw])
    tokenizer = msgspec.json.decode(fields.get("tokenizer", b""), type=dict[str, msgspec.Raw])
    blanks = {"version": "", "name": "", "tokenizer": tokenizer | {"name": "", "revision": None}}
    return digest(fields | blanks)[:16]


def is_manifest_of(stored: bytes, version: str) -> bool:
    try:
        return msgspec.json.decode(stored, type=Manifest).version == version == version_of(stored)
    except ValueError:
        return False


def digest(record: object) -> str:
    """The sha256 of a record as it is stored."""
    return hashlib.sha256(msgspec.json.encode(record)).hexdigest()
