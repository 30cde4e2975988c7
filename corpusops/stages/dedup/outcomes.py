"""What became of a part's documents: storing it, and writing it into their verdicts."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.formats.curation import LATER_COPY, Verdicts, reason_code
from corpusops.formats.file import File
from corpusops.spans import cell_of, edges_of
from corpusops.stages.dedup.order import Order
from corpusops.stages.exchange import Inbox
from corpusops.store.store import Store

_ROW = np.dtype(
    [
        ("row", "<u4"),
        ("duplicates", "<u4"),
        ("match_line", "<i8"),
        ("match_shard", "<i4"),
        ("reason", "u1"),
        ("similarity", "<f8"),
    ]
)
"""Of a duplicate, or of a document that has some. That may stand several times, which add up."""


class Outcome(Struct, frozen=True):
    file: File
    later_copies: File | None
    """The documents of earlier days that it has duplicates of."""
    lost_to: dict[str, int]
    """The tokens of its duplicates, by the source of their twins."""


def decide(store: Store, order: Order, verified: Inbox, number: int) -> Outcome:
    part, edges = order.parts[number], order.edges
    segments = [segment for one in order.parts for segment in one.segments]
    segment_edges, shards = (
        edges_of([one.count for one in segments]),
        np.array([one.shard for one in segments]),
    )
    day_start = edges[next(at for at, one in enumerate(order.parts) if one.day == part.day)]
    earlier, lost = [np.empty(0, np.int64)], np.zeros(len(order.parts), np.int64)
    are_seen = np.array([one.only == "seen" for one in order.parts])
    with store.draft("duplicates") as draft:
        for batch in verified.rows(number):
            twins = np.asarray(batch["twin"])
            own, counts = np.unique(twins[cell_of(edges, twins) == number], return_counts=True)
            kept = np.zeros(len(own), _ROW)
            kept["row"], kept["duplicates"] = own - edges[number], counts
            batch = batch.filter(cell_of(edges, np.asarray(batch["rank"])) == number)
            twins, dropped = np.asarray(batch["twin"]), np.zeros(len(batch), _ROW)
            dropped["row"] = np.asarray(batch["rank"]) - edges[number]
            dropped["match_line"], dropped["similarity"] = batch["twin_line"], batch["similarity"]
            dropped["match_shard"] = shards[cell_of(segment_edges, twins)]
            codes = reason_code("duplicate"), reason_code("near_duplicate")
            dropped["reason"] = np.where(batch["is_equal"], *codes)
            # Such a twin is not kept, so its copy is no duplicate.
            seen = are_seen[cell_of(edges, twins)]
            dropped["reason"][seen] = reason_code("seen")
            draft.write(np.concatenate([kept, dropped]).tobytes())
            earlier.append(twins[(twins < day_start) & ~seen])
            np.add.at(lost, cell_of(edges, twins), np.asarray(batch["num_tokens"]) * ~seen)
        file = draft.commit()
    lost_to: Counter[str] = Counter()
    for other, tokens in zip(order.parts, lost.tolist(), strict=True):
        # No order of sources would win back a copy of what an earlier version held out.
        lost_to[part.source if other.only == "held_out" else other.source] += tokens
    return Outcome(file, _later_copies(store, order, np.concatenate(earlier)), dict(+lost_to))


def _later_copies(store: Store, order: Order, twins: NDArray[np.int64]) -> File | None:
    ranks, counts = np.unique(twins, return_counts=True)
    rows, owners = np.zeros(len(ranks), LATER_COPY), cell_of(order.edges, ranks)
    sources, firsts = np.array([(one.source_number, one.first) for one in order.parts])[owners].T
    rows["source"], rows["document"] = sources, firsts + ranks - order.edges[owners]
    rows["duplicates"] = counts
    return store.put("duplicates", rows.tobytes()) if len(rows) else None


def kept_in(store: Store, outcome: File | None, count: int) -> NDArray[np.bool_]:
    """Which of a part's documents are not known to be duplicates."""
    kept = np.ones(count, np.bool_)
    for rows in _rows(store, outcome, count) if outcome else ():
        kept[rows["row"][rows["reason"] != 0]] = False
    return kept


def apply_outcomes(
    store: Store, outcomes: list[tuple[int, File]], verdicts: Verdicts
) -> File | None:
    """To a group's verdicts, from the place of each part's first. Returns its similarities."""
    similarities = np.zeros(len(verdicts))
    for start, file in outcomes:
        for rows in _rows(store, file, len(verdicts) - start):
            np.add.at(verdicts["duplicates"][start:], rows["row"], rows["duplicates"])
            dropped = rows[rows["reason"] != 0]
            for name in ("match_line", "match_shard", "reason"):
                verdicts[name][start:][dropped["row"]] = dropped[name]
            verdicts["copies"][start:][dropped["row"]] = 0
            similarities[start:][dropped["row"]] = dropped["similarity"]
    near = similarities[verdicts["reason"] == reason_code("near_duplicate")]
    return store.put("duplicates", near.astype("<f8").tobytes()) if len(near) else None


def _rows(store: Store, file: File, count: int) -> Iterator[NDArray[np.void]]:
    for piece in store.load_pieces(file, 2**16 * _ROW.itemsize):
        # The digest is checked only after the last piece.
        if ((rows := np.frombuffer(piece, _ROW))["row"] >= count).any():
            raise store.damage(file)
        yield rows
