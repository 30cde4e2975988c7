"""The documents of some blocks, with their text."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import asdict

from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import Blocks, Traced
from corpusops.reader.index.tokens import Mask
from corpusops.reader.index.version_reader import VersionReader
from corpusops.spans import edges_of, groups


class Passage(Struct, frozen=True):
    """Tokens `block[start:stop]`, of which all carry loss or none does."""

    start: int
    stop: int
    loss: bool
    text: str | None


class Seen(Traced, frozen=True):
    """One document in one row of a batch."""

    step: int | None
    row: int
    dataset: str
    """Its location and version."""
    block: int
    text: str | None
    """Of those of its tokens that are in this block."""
    passages: list[Passage] | None
    """The same tokens, divided by the loss mask. None for a version that has no mask."""
    copies: int = 1
    """How many times it stands in its split."""
    duplicates: int = 0
    """How many documents were dropped in its favour."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The fields that the version keeps beside it."""


def seen_in(
    members: list[Blocks],
    owners: Ints,
    blocks: Ints,
    labels: Sequence[tuple[int | None, int]],
    text: bool = True,
) -> list[Seen]:
    """Block `blocks[k]` of `members[owners[k]]` has the step and row `labels[k]`."""
    found: list[Seen] = []
    for member, at in groups(owners):
        found += _seen(members[member], blocks[at], [labels[one] for one in at.tolist()], text)
    return sorted(found, key=lambda one: (one.step or 0, one.row))


def _seen(
    blocks: Blocks, numbers: Ints, labels: list[tuple[int | None, int]], text: bool
) -> Iterator[Seen]:
    data, batch = blocks.dataset, blocks.read(numbers)

    def decoded(start: int, stop: int) -> str | None:
        return data.decode(batch.tokens[start:stop]) if text else None

    def passages(mask: Mask, base: int, one: Traced) -> list[Passage]:
        changes = np.flatnonzero(np.diff(mask[base + one.start : base + one.stop])) + one.start + 1
        return [
            Passage(start, stop, bool(mask[base + start]), decoded(base + start, base + stop))
            for start, stop in pairwise([one.start, *changes.tolist(), one.stop])
        ]

    bases, traces = edges_of(batch.sizes).tolist(), blocks.trace_many(numbers)
    curated = _curation(data, [one for trace in traces for one in trace])
    for (step, row), number, base, trace in zip(
        labels, numbers.tolist(), bases, traces, strict=False
    ):
        for one in trace:
            yield Seen(
                **asdict(one),
                step=step,
                row=row,
                dataset=data.address,
                block=number,
                text=decoded(base + one.start, base + one.stop),
                passages=None if batch.mask is None else passages(batch.mask, base, one),
                **curated.get((one.split, one.document), {}),
            )


def _curation(data: VersionReader, traced: list[Traced]) -> dict[tuple[str, int], dict[str, Any]]:
    """`Seen`'s last fields, by split and document. Only a curated version imports pyarrow."""
    if not data.manifest.curation:
        return {}
    from corpusops.reader.table.documents import DocumentTable
    from corpusops.tables.arrays import rows_of

    table, found = DocumentTable(data), {}
    for split in {one.split for one in traced}:
        numbers = sorted({one.document for one in traced if one.split == split})
        rows = table.look_up(*data.rows(split, numbers), ["copies", "duplicates", *table.fields])
        for number, row in zip(numbers, rows_of(rows), strict=True):
            counts = {name: row.pop(name) for name in ("copies", "duplicates")}
            found[split, number] = counts | {"columns": row}
    return found
