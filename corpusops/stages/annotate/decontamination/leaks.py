"""The signal `leaks`, and from it the verdicts and each set's figures in the manifest."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.formats.curation import EvaluationSet, Verdicts, drop
from corpusops.formats.file import File
from corpusops.reader.table.rows import Rows
from corpusops.signals.batches import StoredTokens
from corpusops.spans import edges_of
from corpusops.stages.annotate.decontamination.sets import index_sets
from corpusops.stages.annotate.decontamination.storing import ItemsFiles
from corpusops.stages.annotate.wanted import leaks_name
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store
from corpusops.tables.arrays import Column

_LEAK = pa.struct(dict.fromkeys(("item", "copies", "file", "line", "start", "stop"), pa.int64()))
LEAKS = pa.large_list(_LEAK)
"""The items that a document holds, in order. Null for none."""


class Contamination(Struct, frozen=True):
    """What one set did to some documents."""

    name: str
    items: dict[int, int]
    """The items that dropped documents hold, each with how often the set has it."""
    dropped: int


def prepare(store: Store, settings: str) -> Callable[[StoredTokens], Column]:
    # These load numba, which a recipe with no evaluation set does not need.
    from corpusops.stages.annotate.decontamination.detector import Detector
    from corpusops.stages.annotate.decontamination.items import load_index

    index, _ = msgspec.json.decode(settings, type=tuple[ItemsFiles, File])
    detector = Detector(*load_index(store, index))

    def leaks(batch: StoredTokens) -> Column:
        documents, items, *span = detector.find(batch).T
        fields = [items, *(detector.rows[one][items] for one in ("copies", "file", "line")), *span]
        held = pa.StructArray.from_arrays(list(map(pa.array, fields)), fields=_LEAK)
        counts = np.bincount(documents, minlength=len(batch.index))
        return Column(
            pa.LargeListArray.from_arrays(edges_of(counts), held, mask=pa.array(counts == 0)), LEAKS
        )

    return leaks


def first_files(planned: Planned) -> dict[str, int]:
    """For each set, the place of its first file among those of all sets."""
    sets = index_sets(planned)
    places = accumulate((len(one.files) for one in sets), initial=0)
    return {one.name: place for one, place in zip(sets, places, strict=False)}


def drop_contaminated(
    rows: Rows, sets: dict[str, int], verdicts: Verdicts, spans: NDArray[np.void]
) -> Iterator[Contamination]:
    """A document is counted for the first set and item that it holds. `spans` gets where."""
    exposed = verdicts["reason"] == 0
    for name, first_file in sets.items():
        leaks = rows.fact(leaks_name(name), LEAKS)
        if (chosen := exposed & np.asarray(leaks.is_valid())).any():
            dropped = drop(verdicts, chosen, "contaminated")
            first = pc.list_element(leaks.filter(dropped), 0)
            verdicts["match_shard"][dropped] = first_file + np.asarray(first.field("file"))
            verdicts["match_line"][dropped] = first.field("line")
            for end in ("start", "stop"):
                spans[end][dropped] = first.field(end)
            held = leaks.filter(chosen).flatten()
            items, places = np.unique(held.field("item"), return_index=True)
            copies = held.field("copies").take(places).to_pylist()
            yield Contamination(
                name, dict(zip(items.tolist(), copies, strict=True)), int(dropped.sum())
            )


def describe_sets(planned: Planned, found: Iterable[Contamination]) -> dict[str, EvaluationSet]:
    sets = index_sets(planned)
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
