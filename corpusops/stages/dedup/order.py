"""The one order that says who is kept, cut into parts, and how much of it is decided already.

Sources with a fixed held-out split come first. Then the day decides, with undated sources first,
then the recipe's order, the shard and the line. A document's rank is its place in that order. What
becomes of it depends only on lower ranks, so a later day changes nothing that was decided.

With `held_out` or `after`, the documents that an earlier version settled come before them all.
"""

import datetime
import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from corpusops.formats.arrays import Ints, token_dtype
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN
from corpusops.formats.version import digest
from corpusops.formats.work import Account, PlannedShard
from corpusops.recipe.curate import EARLIER
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.spans import edges_of, portions
from corpusops.stages.annotate.wanted import SIGNATURE, field_name
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.filtering import FILTER
from corpusops.stages.select.groups import Grouped

BUCKET_SIZE = 64
"""The kept documents that a bucket holds for each pool. The shortest stay: where pages share a
template, those are the most like any other."""
SPAN_DOCUMENTS = 2**29
"""The most that are connected at once, at 16 bytes of disk for each."""


class Comparison(Struct, frozen=True):
    """The settings that decide which documents are duplicates."""

    within: str | None
    """None without dedup, where documents are only kept from both sides of train."""
    threshold: float | None
    bands: int
    tokenizer: File
    dtype: str
    empty: int
    """The number of tokens in an empty document."""

    @property
    def sketch_bits(self) -> int:
        """Documents whose sketches differ in more are not compared. Of the pairs at the threshold,
        about one in a thousand is passed over, as an unequal bin differs in its bit half the time.
        """
        chance = (1 - (self.threshold or 1)) / 2
        return math.ceil(128 * chance + 3.2 * math.sqrt(128 * chance * (1 - chance)))


class PartSegment(Struct, frozen=True, gc=False):
    documents: File
    tokens: File | None
    signatures: File
    scopes: File | None
    """The column that `within` names."""
    count: int
    shard: int
    """Its number in `shard_order`."""
    first_line: int


class Part(Struct, frozen=True, omit_defaults=True):
    """The documents of one group that have one source and one day."""

    source: str
    source_number: int
    first: int
    """The number of its first document in its source."""
    day: datetime.date
    split: str | None
    """The one that the recipe fixed."""
    trains: bool
    """False where the recipe gives train nothing of the source, so none of that can be a twin."""
    verdicts: File
    start: int
    """The place of its first document in `verdicts`."""
    segments: list[PartSegment]
    only: Literal["held_out", "seen", "train"] | None = None
    """Which of its documents take part. The first two kinds are twins, and never duplicates."""

    @property
    def count(self) -> int:
        return sum(one.count for one in self.segments)

    @property
    def is_fixed_held_out(self) -> bool:
        return self.split not in (None, TRAIN)


class Order(Struct, frozen=True):
    comparison: Comparison
    parts: list[Part]
    groups: list[int]
    """Each part's."""
    keys: list[str]
    """For each part, a digest of all that bears on it: its own day, and every earlier one."""
    decided: list[File] = []
    """The outcomes of the first parts, as far as whole days have them."""

    @property
    def edges(self) -> Ints:
        """The rank of each part's first document, and then the number of all."""
        return edges_of([part.count for part in self.parts])

    @property
    def spans(self) -> Ints:
        """As `edges`, for runs of parts."""
        edges = self.edges
        return edges[[0, *(one.stop for one in portions(np.diff(edges), SPAN_DOCUMENTS))]]


def order_of(planned: Planned) -> Order:
    plan, dedup = planned.plan, planned.plan.recipe.curate.dedup
    comparison = Comparison(
        dedup.within if dedup else None,
        dedup.threshold if dedup and dedup.mode == "near" else None,
        dedup.bands if dedup else 0,
        plan.tokenizer.file,
        token_dtype(plan.tokenizer).str,
        plan.tokenizer.special_tokens,
    )
    placed = list(_parts(planned))
    if plan.recipe.curate.earlier:
        placed = [(group, one) for group, part in placed for one in _divided(plan.recipe, part)]
    placed.sort(key=lambda one: (one[1].day, not one[1].is_fixed_held_out))
    parts, keys, chain = [part for _, part in placed], list[str](), digest(comparison)
    for _, own in groupby(parts, lambda part: part.day):
        chain = digest([chain, day := list(own)])
        keys += [digest([chain, at]) for at in range(len(day))]
    return Order(comparison, parts, [group for group, _ in placed], keys)


def shard_order(planned: Planned) -> list[int]:
    """The places of the version's shards, by day. A new day leaves the others' numbers here."""
    sources, listed = planned.plan.recipe.sources, planned.read("shards", list[PlannedShard])
    days = [_day(sources[one.shard.source], one) for one in listed]
    return sorted(range(len(days)), key=days.__getitem__)


def _divided(recipe: Recipe, part: Part) -> Iterator[Part]:
    """What is settled has a day of its own, before any other."""
    weights, first = recipe.weights_of(recipe.sources[part.source]), datetime.date.min
    if set(weights) != {TRAIN}:
        yield replace(part, only="held_out", day=first)
    if recipe.curate.stages and recipe.curate.near:
        yield replace(part, only="seen", day=first)
    if TRAIN in weights and not part.source.endswith(EARLIER):
        yield replace(part, only="train", day=max(part.day, first + datetime.timedelta(1)))


def _day(source: Source, listed: PlannedShard) -> datetime.date:
    return (source.split in (None, TRAIN) and listed.shard.day) or datetime.date.min


def _parts(planned: Planned) -> Iterator[tuple[int, Part]]:
    """In the version's order, each with its group."""
    recipe, listed = planned.plan.recipe, planned.read("shards", list[PlannedShard])
    mix, scope = recipe.curate.mix, recipe.curate.dedup and recipe.curate.dedup.column
    numbers = {place: number for number, place in enumerate(shard_order(planned))}
    shards = planned.read("account", Account).shards
    places = iter([at for at, shard in enumerate(shards) for _ in shard.segments])
    read: Counter[str] = Counter()
    groups = zip(planned.read("groups", Grouped).groups, FILTER.results(planned), strict=True)
    for number, (group, filtered) in enumerate(groups):
        by_day: list[tuple[tuple[str, datetime.date], PartSegment]] = []
        for one, facts, at in zip(group.segments, group.facts, places, strict=False):
            if (segment := one.segment).documents and (signatures := facts[SIGNATURE]):
                files = segment.documents, segment.tokens, signatures
                scopes, count = (
                    facts.get(field_name(scope)) if scope else None,
                    segment.counts.documents,
                )
                own = PartSegment(*files, scopes, count, numbers[at], one.first_line)
                by_day.append(((one.source, _day(recipe.sources[one.source], listed[at])), own))
        start = 0
        for (name, day), pairs in groupby(by_day, lambda pair: pair[0]):
            source = recipe.sources[name]
            part = Part(
                source=name,
                source_number=list(recipe.sources).index(name),
                first=read[name],
                day=day,
                split=source.split,
                trains=source.repeat != 0 and (not mix or mix.may_take(name)),
                verdicts=filtered.verdicts,
                start=start,
                segments=[segment for _, segment in pairs],
            )
            start, read[name] = start + part.count, read[name] + part.count
            yield number, part
