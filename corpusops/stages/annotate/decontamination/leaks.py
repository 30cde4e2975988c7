"""From what the scan found to verdicts, and to each set's figures in the manifest."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from corpusops.formats.curation import EvaluationSet, Verdicts, drop, reason_code
from corpusops.formats.file import File
from corpusops.stages.annotate.decontamination.sets import SETS
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

LEAK = np.dtype(
    [("row", "<i8"), ("item", "<i8"), ("copies", "<i8"), ("file", "<i8"), ("line", "<i8")]
)
"""A document of a segment, and an item that it holds. They come by row, and then by item."""


class Leaks(Struct, frozen=True, gc=False):
    """The LEAK rows of one segment and one set."""

    name: str
    first_file: int
    """The place of the set's first file among those of all sets."""
    first_row: int
    """The place of the segment's first document in its group."""
    file: File


class Found(Struct, frozen=True):
    """What one set did to some documents."""

    name: str
    items: dict[int, int]
    """The items that dropped documents hold, each with how often the set has it."""
    dropped: int


def drop_contaminated(store: Store, leaks: Sequence[Leaks], verdicts: Verdicts) -> list[Found]:
    """In a group's verdicts. A document is counted for the first set and item that it holds."""
    found = []
    for one in leaks:
        rows = np.frombuffer(store.load(one.file), LEAK)
        own = verdicts[one.first_row : one.first_row + rows["row"][-1] + 1]
        exposed = np.isin(own["reason"], (0, reason_code("contaminated"))) & ~own["held_out"]
        rows = rows[exposed[rows["row"]]]
        chosen = np.zeros(len(own), np.bool_)
        chosen[rows["row"]] = True
        dropped = np.flatnonzero(drop(own, chosen, "contaminated"))
        first = rows[rows["row"].searchsorted(dropped)]
        own["match_shard"][dropped] = one.first_file + first["file"]
        own["match_line"][dropped] = first["line"]
        items = rows[np.unique(rows["item"], return_index=True)[1]]
        found.append(Found(one.name, dict(items[["item", "copies"]].tolist()), len(dropped)))
    return found


def describe_sets(planned: Planned, found: Iterable[Found]) -> dict[str, EvaluationSet]:
    sets = SETS.results(planned) if planned.plan.recipe.curate.decontaminate else []
    items: dict[str, dict[int, int]] = {one.name: {} for one in sets}
    dropped = dict.fromkeys(items, 0)
    for part in found:
        items[part.name] |= part.items
        dropped[part.name] += part.dropped
    return {
        one.name: EvaluationSet(
            one.sha256,
            one.files,
            one.items,
            one.unprotected,
            sum(items[one.name].values()),
            dropped[one.name],
        )
        for one in sets
    }
