"""The last step of dedup: who is kept. One task goes through the groups' links in order.

Whether a document is dropped hangs on whether its twin was, so this cannot fan out. It holds one
group's links, and a bit for each document of the corpus.
"""

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.curation import Verdicts, reason_code
from corpusops.formats.file import File
from corpusops.reader.spans import cell_of, edges_of
from corpusops.stages.curate.dedup.links import Gathered
from corpusops.stages.curate.dedup.matching import Decisions
from corpusops.stages.curate.dedup.records import LINK, OUTCOME, ROW_MASK, group_of
from corpusops.stages.curate.exchange import Piles, join
from corpusops.store.store import Store

_COUNT = np.dtype([("row", "<u4"), ("duplicates", "<u4")])


class ResolveJob(Struct, frozen=True):
    gathered: list[Gathered]
    sizes: list[int]
    """The number of documents in each group."""
    segments: list[tuple[int, int, int]]
    """Each segment's number of documents, its shard's number, and its first line."""
    tolerance: int


def resolve(store: Store, job: ResolveJob) -> list[File | None]:
    """For each group, its OUTCOME rows, if it has any."""
    starts = edges_of(job.sizes)
    decisions = Decisions(starts, job.tolerance)
    documents, shards, first_lines = np.array(job.segments, np.int64).reshape(-1, 3).T
    segment_starts = edges_of(documents)
    dockets = [one.held_out for one in job.gathered] + [one.train for one in job.gathered]
    with Piles(OUTCOME) as drops, Piles(_COUNT) as counts:
        for docket in filter(None, dockets):
            suspects, links, following = docket.read(store)
            twins = decisions.decide(suspects, links)
            twins = join([twins, _followed(following, twins)], LINK)
            rows = np.zeros(len(twins), OUTCOME)
            rows["row"] = twins["later"] & ROW_MASK
            reasons = reason_code("duplicate"), reason_code("near_duplicate")
            rows["reason"] = np.where(twins["equal"], *reasons)
            kept, which, times = np.unique(
                twins["earlier"], return_inverse=True, return_counts=True
            )
            segments = cell_of(segment_starts, starts[group_of(kept)] + (kept & ROW_MASK))[which]
            rows["match_shard"] = shards[segments]
            rows["match_line"] = first_lines[segments] + twins["line"]
            drops.add(rows, group_of(twins["later"]))
            favoured = np.empty(len(kept), _COUNT)
            favoured["row"], favoured["duplicates"] = kept & ROW_MASK, times
            counts.add(favoured, group_of(kept))
        return [_store(store, drops.take(at), counts.take(at)) for at in range(len(job.sizes))]


def apply_duplicates(store: Store, outcome: File | None, verdicts: Verdicts) -> None:
    """Drop a group's duplicates, and note on each kept twin how many it has."""
    if outcome:
        rows = np.frombuffer(store.load(outcome), OUTCOME)
        for name in ("reason", "duplicates", "match_shard", "match_line"):
            chosen = rows[rows["reason"] == 0] if name == "duplicates" else rows[rows["reason"] > 0]
            verdicts[name][chosen["row"]] = chosen[name]
        verdicts["copies"][rows["row"][rows["reason"] > 0]] = 0


def _followed(following: Array, twins: Array) -> Array:
    """The followers' twins: their leader, or where that was dropped, the leader's own twin."""
    following = following.copy()
    orphans = np.flatnonzero(np.isin(following["earlier"], twins["later"]))
    inherited = twins[twins["later"].searchsorted(following["earlier"][orphans])]
    inherited["later"] = following["later"][orphans]
    following[orphans] = inherited
    return following


def _store(store: Store, drops: Array, counts: Array) -> File | None:
    kept, places = np.unique(counts["row"], return_inverse=True)
    favoured = np.zeros(len(kept), OUTCOME)
    favoured["row"], favoured["duplicates"] = kept, np.bincount(places, counts["duplicates"])
    data = drops.tobytes() + favoured.tobytes()
    return store.put("keys", data) if data else None
