"""The documents of one index shard with their columns: the unit that gets one array of verdicts."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import InputError
from corpusops.formats.arrays import document_rows
from corpusops.formats.columns import common_type
from corpusops.formats.curation import REASONS, VERDICT, Amount, ColumnType, Tally, Verdicts
from corpusops.formats.file import File
from corpusops.formats.version import PlacedSegment, placed
from corpusops.formats.work import Account, PlannedShard
from corpusops.reader.table.rows import Rows, batches_of
from corpusops.stages.annotate.columns import COLUMNS, Column
from corpusops.stages.annotate.fields import absent_field, no_such_field, sample
from corpusops.stages.block.dividing import divide
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exchange import load_batches
from corpusops.store.store import Store

Types = dict[str, dict[str, ColumnType]]


class Group(Struct, frozen=True):
    segments: list[PlacedSegment]
    columns: list[dict[str, File]]
    """Of each segment, by field."""

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(one.source for one in self.segments))

    def keeping(self, fields: Iterable[str]) -> "Group":
        """With only the columns that a job reads, so that no other changes its key."""
        wanted = set(fields)
        return Group(
            self.segments, [{k: v for k, v in one.items() if k in wanted} for one in self.columns]
        )

    def batches(self, store: Store) -> Iterator[tuple[Rows, slice]]:
        """Its documents, some of one source at a time, with their places in its verdicts."""
        for own, documents in batches_of(self.segments):
            yield Rows(store, self.segments[own], self.columns[own]), documents


class Grouped(Struct, frozen=True):
    """The part of a plan that every stage of curation starts from."""

    groups: list[Group]
    types: Types
    """By source and field."""


class Decided(Struct, frozen=True):
    """A group's verdicts, as far as some stage has taken them."""

    verdicts: File
    tallies: dict[str, Tally]


def make_groups(planned: Planned) -> Grouped:
    """Once the columns are stored. Raises for a field that no record has, or that has two types."""
    store, plan = planned
    shards = planned.read("account", Account).shards
    segments = list(placed(shards))
    results = iter(COLUMNS.results(planned))
    columns = [
        {field: next(results) for field in plan.columns[one.source] if one.segment.documents}
        for one in segments
    ]
    listed = [one.shard for one in planned.read("shards", list[PlannedShard])]
    locations = {(one.source, one.name): one.entry.location for one in listed}
    types = _types(store, plan.columns, segments, columns, locations)
    empty = set(types) - {one.source for one in segments if one.segment.documents}
    if absent := absent_field(plan.recipe, types, empty):
        field, sources = absent
        samples = (
            sample(
                plan.recipe.sources[name],
                [s for s in listed if s.source == name],
                [field],
                store.login,
            )
            for name in sources
        )
        raise no_such_field(field, sources, [name for one in samples for name in one.names])
    files = [{field: column.file for field, column in own.items()} for own in columns]
    return Grouped([Group(segments[own], files[own]) for own in divide(planned, shards)], types)


def load_verdicts(store: Store, file: File) -> Verdicts:
    """To be changed. In batches, since a copy of the whole would double the memory."""
    data, done = np.empty(file.size, np.uint8), 0
    for batch in load_batches(store, file, data.dtype):
        data[done : (done := done + len(batch))] = batch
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


def _types(
    store: Store,
    fields: dict[str, list[str]],
    segments: list[PlacedSegment],
    columns: list[dict[str, Column]],
    locations: dict[tuple[str, str], str],
) -> Types:
    firsts: dict[tuple[str, str], dict[ColumnType, tuple[PlacedSegment, int]]] = {
        (source, field): {} for source, own in fields.items() for field in own
    }

    def place(segment: PlacedSegment, row: int) -> str:
        assert segment.segment.documents
        line = int(document_rows(store.load(segment.segment.documents), row + 1)["line"][row])
        return f"{locations[segment.source, segment.shard]}, line {segment.first_line + line}"

    for segment, own in zip(segments, columns, strict=True):
        for field, column in own.items():
            seen = firsts[segment.source, field]
            for kind, row in sorted(column.types.items(), key=lambda pair: pair[1]):
                if other := next((one for one in seen if not common_type([one, kind])), None):
                    raise InputError(
                        f"The field {field} is {other} in {place(*seen[other])}, and {kind} in "
                        f"{place(segment, row)}. A column has one type. Fix these files, or put "
                        "them in two sources."
                    )
                seen.setdefault(kind, (segment, row))
    return {
        source: {field: common_type(firsts[source, field]) or "json" for field in own}
        for source, own in fields.items()
    }
