"""The records of a curated version: each document's verdict, its columns, and the totals."""

from typing import Any, Literal, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from corpusops.formats.facts import StoredType
from corpusops.formats.file import File

Reason = Literal[
    "excluded",
    "filtered",
    "too_long",
    "contaminated",
    "duplicate",
    "near_duplicate",
    "not_sampled",
    "seen",
]
REASONS: tuple[Reason, ...] = get_args(Reason)
"""A verdict holds a reason's place here, from 1. Rules apply in this order, but `seen` first."""

VERDICT = np.dtype(
    [
        ("copies", "<u4"),
        ("duplicates", "<u4"),
        ("match_line", "<i8"),
        ("match_shard", "<i4"),
        ("reason", "u1"),
        ("held_out", "?"),
    ]
)
"""What became of one document. `copies` is 0 exactly where `reason` is not.

`match_line` counts from 1, and is 0 where there is no match. `match_shard` is a place in the
version's shards or in their `shard_order`, or for `contaminated` in `Curation.evaluation_files`.
"""
Verdicts = NDArray[np.void]

SPAN = np.dtype([("start", "<u4"), ("stop", "<u4")])
"""The tokens [start, stop) of a contaminated document that hold its match."""

LATER_COPY = np.dtype([("source", "<u4"), ("duplicates", "<u4"), ("document", "<i8")])
"""Duplicates that a document has on later days. They are not in its verdict, which so stays as it
is from day to day. `document` is its number in its source."""


def reason_code(reason: Reason) -> int:
    return REASONS.index(reason) + 1


def drop(verdicts: Verdicts, chosen: NDArray[np.bool_], reason: Reason) -> NDArray[np.bool_]:
    """Drop those of the chosen documents that no earlier rule has. Returns which those were."""
    newly: NDArray[np.bool_] = chosen & (verdicts["reason"] == 0)
    verdicts["reason"][newly], verdicts["copies"][newly] = reason_code(reason), 0
    return newly


def in_train(verdicts: Verdicts) -> NDArray[np.bool_]:
    return np.asarray((verdicts["reason"] == 0) & ~verdicts["held_out"])


def has_twin(verdicts: Verdicts) -> NDArray[np.bool_]:
    """Whether each is a copy: a duplicate, or `seen` for resembling what was trained on."""
    matched = verdicts["match_line"] > 0
    return np.asarray(matched & (verdicts["reason"] != reason_code("contaminated")))


def add_later_copies(verdicts: Verdicts, data: bytes, firsts: list[int]) -> None:
    """`firsts` has the place of each source's first document, which may lie before `verdicts`."""
    rows = np.frombuffer(data, LATER_COPY)
    places = np.array(firsts)[rows["source"]] + rows["document"]
    own = (places >= 0) & (places < len(verdicts))
    np.add.at(verdicts["duplicates"], places[own], rows["duplicates"][own])


class Amount(Struct, frozen=True, gc=False):
    documents: int = 0
    tokens: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.documents + other.documents, self.tokens + other.tokens)


class Tally(Struct, frozen=True):
    """What became of a source's documents: those that ingest read = kept + dropped."""

    kept: Amount = Amount()
    dropped: dict[Reason, Amount] = {}
    """Only the reasons that occur."""
    published: Amount = Amount()
    """What stands in the splits: the kept documents, with their copies."""
    train: Amount = Amount()
    """The part of `published` that is in train."""
    nulls: int = 0
    """The filtered documents for which `where` was null."""

    def __add__(self, other: "Tally") -> "Tally":
        dropped = {
            reason: self.dropped.get(reason, Amount()) + other.dropped.get(reason, Amount())
            for reason in REASONS
            if reason in self.dropped or reason in other.dropped
        }
        published, train = self.published + other.published, self.train + other.train
        return Tally(self.kept + other.kept, dropped, published, train, self.nulls + other.nulls)


class ExclusionList(Struct, frozen=True):
    """One of `curate.exclude`. Its entries are not published."""

    by: str
    sha256: str
    entries: int
    unmatched: int


class EvaluationSet(Struct, frozen=True):
    """One of `curate.decontaminate`. Its text is not published."""

    sha256: str
    files: list[str]
    items: int
    unprotected: int
    """Items that cannot be looked for, as they are short, or only numbers or shared wording."""
    found: int
    """Items that some dropped document holds."""
    dropped: int


class Stratum(Struct, frozen=True, omit_defaults=True):
    """What a mix gives a share to: a source, or the documents with one value of `by`."""

    share: float
    """Of the budget, from 0 to 1."""
    wanted: int
    available: int
    """Its train tokens before the mix, after `repeat`."""
    sources: dict[str, int] = {}
    """The same by source. Only under `by`, as is `made`."""
    made: int = 0


class Curation(Struct, frozen=True, omit_defaults=True):
    rules: dict[str, Any]
    """The recipe's own, by dotted name. Lists and evaluation sets stand as their digests."""
    sources: dict[str, Tally]
    columns: dict[str, dict[str, str]]
    """By source and field, the name of the column's type."""
    files: File
    """A `CurationFiles`."""
    exclusions: list[ExclusionList] = []
    evaluations: dict[str, EvaluationSet] = {}
    mix: dict[str, Stratum] = {}
    """The empty name stands for null too."""
    lost_to: dict[str, dict[str, int]] = {}
    """For each source, the tokens of its duplicates, by the other source that has their twin."""
    unscored: dict[str, int] = {}
    """By SOURCE.SCORE, the documents that have no value, such as for want of a side file's row."""

    @property
    def total(self) -> Tally:
        return sum(self.sources.values(), Tally())

    @property
    def mixed(self) -> list[tuple[str, Stratum]]:
        """As they are shown: each with a name, and with the train tokens that it made."""
        made = {name: tally.train.tokens for name, tally in self.sources.items()}
        return [
            (name or "(null)", one if one.sources else replace(one, made=made[name]))
            for name, one in self.mix.items()
        ]

    @property
    def evaluation_files(self) -> list[tuple[str, str]]:
        """Every set's files in order, each with the set's name."""
        return [(name, file) for name, one in self.evaluations.items() for file in one.files]


class CurationFiles(Struct, frozen=True, omit_defaults=True):
    verdicts: list[File]
    """A VERDICT for each document of the version, in order. No segment spans two files."""
    columns: list[dict[str, File | None]]
    """For each segment, by field, a value for each document. None where all are null."""
    types: dict[str, dict[str, StoredType]] = {}
    """By source and field. A version without them has JSON arrays for its columns."""
    similarities: list[File | None] = []
    """For each file of verdicts, a float64 for each of its near duplicates."""
    later_copies: list[File] = []
    """LATER_COPY rows."""
    shard_order: list[int] = []
    """The places of the shards that twins are numbered by. Empty for the version's own order."""
    leak_spans: list[File | None] = []
    """For each file of verdicts, a SPAN for each of its contaminated documents."""
    scores: dict[str, dict[str, StoredType]] = {}
    """By source, the `columns` that are scores. One file holds all the members of a group."""

    def columns_of(self, source: str, segments: slice) -> list[dict[str, File | None]]:
        """With its score's file for each member."""
        roots = {name: name.partition(".")[0] for name in self.types.get(source, ())}
        shared = {name: root for name, root in roots.items() if root in self.scores.get(source, ())}
        return [
            own | {name: own.get(root) for name, root in shared.items()}
            for own in self.columns[segments]
        ]

    @property
    def files(self) -> list[File]:
        columns = (file for own in self.columns for file in own.values())
        optional = *columns, *self.similarities, *self.leak_spans
        return [*self.verdicts, *filter(None, optional), *self.later_copies]

    @property
    def features(self) -> list[str]:
        """What a reader must know beyond `curation`."""
        proven = any(self.similarities) or bool(self.later_copies or self.shard_order)
        used = {"typed_columns": self.types, "duplicates": proven, "leak_spans": self.leak_spans}
        return [name for name, value in (used | {"scores": self.scores}).items() if value]
