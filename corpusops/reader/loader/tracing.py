"""The documents of some blocks, with their text."""

from msgspec.structs import asdict

from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import Blocks, Traced
from corpusops.reader.spans import groups


class Seen(Traced, frozen=True):
    """One document in one row of a batch."""

    row: int
    dataset: str
    """Its location and version."""
    block: int
    text: str | None
    """Of those of its tokens that are in this block."""


def seen_in(members: list[Blocks], datasets: Ints, blocks: Ints, text: bool = True) -> list[Seen]:
    """Row k holds block `blocks[k]` of `members[datasets[k]]`."""
    found = []
    for member, rows in groups(datasets):
        data, numbers = members[member].dataset, blocks[rows].tolist()
        traces, tokens = members[member].trace_many(numbers), members[member].__getitems__(numbers)
        for row, number, trace, block in zip(rows.tolist(), numbers, traces, tokens, strict=True):
            for one in trace:
                decoded = data.decode(block[one.start : one.stop]) if text else None
                found.append(
                    Seen(**asdict(one), row=row, dataset=data.address, block=number, text=decoded)
                )
    return sorted(found, key=lambda one: one.row)
