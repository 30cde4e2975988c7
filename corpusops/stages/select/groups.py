"""The documents of one index shard with their columns: the unit that gets one array of verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import InputError, RecipeError
from corpusops.formats.curation import REASONS, VERDICT, Amount, Tally, Verdicts
from corpusops.formats.facts import Fact, Sort, StoredType
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.formats.version import PlacedSegment, placed
from corpusops.formats.work import Account, PlannedShard
from corpusops.reader.table.rows import Rows, batches_of
from corpusops.recipe.source import Source
from corpusops.stages.annotate.checking import absent_field, no_such_field, sample
from corpusops.stages.annotate.stage import facts_of
from corpusops.stages.annotate.wanted import field_name, kept_fields
from corpusops.stages.block.dividing import divide
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store
from corpusops.tables.members import members
from corpusops.tables.stored import Typing, member_fact
from corpusops.tables.types import arrow_type, stored_type


class Group(Struct, frozen=True):
    segments: list[PlacedSegment]
    facts: list[dict[str, File | None]]
    """Of each segment, by name."""

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(one.source for one in self.segments if one.segment.documents))

    def keeping(self, names: Iterable[str]) -> "Group":
        """With only the facts that a job reads, so that no other changes its key."""
        wanted = set(names)
        return Group(
            self.segments, [{k: v for k, v in one.items() if k in wanted} for one in self.facts]
        )

    def batches(self, store: Store) -> Iterator[tuple[Rows, slice]]:
        """Its documents, some of one source at a time, with their places in its verdicts."""
        for own, documents in batches_of(self.segments):
            yield Rows(store, self.segments[own], self.facts[own]), documents


class Grouped(Struct, frozen=True):
    """The part of a plan that every stage of curation starts from."""

    groups: list[Group]
    types: dict[str, dict[str, tuple[StoredType, list[Sort]]]]
    """Of the facts of each source that has documents, by name."""
    unscored: dict[str, int] = {}

    def typings(self, source: str) -> dict[str, Typing]:
        own = self.types.get(source, {}).items()
        return {name: Typing(arrow_type(kind), frozenset(sorts)) for name, (kind, sorts) in own}


class Decided(Struct, frozen=True):
    """A group's verdicts, as far as some stage has taken them."""

    verdicts: File
    tallies: dict[str, Tally]


def make_groups(planned: Planned) -> Grouped:
    """Once the facts are stored. Raises for a field that no record has, or that has two types."""
    store, plan = planned
    shards, facts = planned.read("account", Account).shards, facts_of(planned)
    segments = list(placed(shards))
    listed = [one.shard for one in planned.read("shards", list[PlannedShard])]
    typings: dict[str, dict[str, Typing]] = defaultdict(lambda: defaultdict(Typing))
    unscored: Counter[str] = Counter()
    named = {name: kept_fields(plan.recipe, name) for name in plan.recipe.sources}
    for place, own in zip(segments, facts, strict=True):
        own |= _member_facts(store, plan.recipe.sources[place.source], named[place.source], own)
        for name, fact in own.items():
            typings[place.source][name] += Typing.of_fact(fact)
            if fact.nulls:
                unscored[f"{place.source}.{name.partition(':')[2]}"] += fact.nulls
            if typings[place.source][name].is_mixed:
                raise _two_sorts(
                    store, name, place.source, zip(segments, facts, strict=True), listed
                )
    types = {
        source: {name: (stored_type(one.common), sorted(one.sorts)) for name, one in own.items()}
        for source, own in typings.items()
    }
    filled = {one.source for one in segments if one.segment.documents}
    if absent := absent_field(
        plan.recipe, lambda s, field: s not in filled or bool(typings[s][field_name(field)].sorts)
    ):
        field, sources = absent
        if key := plan.recipe.sources[sources[0]].score_of(field):
            if not (whole := typings[sources[0]][field_name(key)]).sorts:
                raise RecipeError(f"{key} is null for every document. Check its `by` or `where`.")
            raise no_such_field(field, sources, list(members(key, whole.type)))
        own_shards = ([one for one in listed if one.source == name] for name in sources)
        recipes = (plan.recipe.sources[name] for name in sources)
        samples = (
            sample(*pair, [field], store.login) for pair in zip(recipes, own_shards, strict=True)
        )
        raise no_such_field(field, sources, [name for one in samples for name in one.names])
    files = [{name: fact.file for name, fact in own.items()} for own in facts]
    groups = [Group(segments[own], files[own]) for own in divide(planned, shards)]
    return Grouped(groups, types, dict(unscored))


def _member_facts(
    store: Store, source: Source, named: list[str], facts: dict[str, Fact]
) -> dict[str, Fact]:
    """Those that the rules name, and all of a function's, each of which must keep one type."""
    found: dict[str, Fact] = {}
    for key, score in source.scores.items() if facts else ():
        whole = facts[field_name(key)]
        own = [*named, *members(key, arrow_type(whole.type))] if score.code else named
        names = [field_name(one) for one in own if one.startswith(f"{key}.")]
        found |= {name: member_fact(store, whole, name) for name in names}
    return found


def load_verdicts(store: Store, file: File) -> Verdicts:
    """To be changed. In batches, since a copy of the whole would double the memory."""
    data, done = np.empty(file.size, np.uint8), 0
    for piece in store.load_pieces(file, 2**22):
        data[done : (done := done + len(piece))] = np.frombuffer(piece, np.uint8)
    return data.view(VERDICT)


def store_verdicts(store: Store, verdicts: Verdicts) -> File:
    with store.draft("verdicts") as draft:
        draft.write(verdicts.view(np.uint8))
        return draft.commit()


def count(tallies: dict[str, Tally], rows: Rows, verdicts: Verdicts, nulls: int = 0) -> None:
    """Add a batch to its source's tally."""
    lengths, copies = rows.index["num_tokens"].astype(np.int64), verdicts["copies"].astype(np.int64)
    reasons, in_train = verdicts["reason"], copies * ~verdicts["held_out"]

    def amount(times: NDArray[Any]) -> Amount:
        return Amount(int(times.sum()), int(lengths @ times))

    codes = np.flatnonzero(np.bincount(reasons)[1:]).tolist()
    dropped = {REASONS[code]: amount(reasons == code + 1) for code in codes}
    own = Tally(amount(reasons == 0), dropped, amount(copies), amount(in_train), nulls)
    tallies[rows.source] = tallies.get(rows.source, Tally()) + own


def _two_sorts(
    store: Store,
    name: str,
    source: str,
    segments: Iterable[tuple[PlacedSegment, dict[str, Fact]]],
    shards: list[Shard],
) -> InputError:
    locations = {one.name: one.entry.location for one in shards if one.source == source}
    firsts: dict[Sort, str] = {}
    for place, facts in segments:
        if place.source != source or not (fact := facts.get(name)):
            continue
        sorts = (member_fact(store, fact, name, exact=True) if fact.stored else fact).sorts
        for sort in sorted(set(sorts) - set(firsts), key=sorts.__getitem__):
            line = Rows(store, [place]).lines[sorts[sort]]
            firsts[sort] = f"{sort} in {locations[place.shard]}, line {line}"
    return InputError(
        f"The {name.replace(':', ' ', 1)} is {', and '.join(firsts.values())}. A column has one "
        "type. Fix these files or what scores them, or put them in two sources."
    )
