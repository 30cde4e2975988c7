"""The last step of dedup: who is kept. One task goes through the groups' links in order.

Whether a document is dropped hangs on whether its twin was, so this cannot fan out. It holds a
batch of links, and a bit for each document of the corpus.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.curation import Verdicts, reason_code
from corpusops.formats.file import File
from corpusops.spans import cell_of, edges_of
from corpusops.stages.dedup.links import Docket, Gathered
from corpusops.stages.dedup.matching import Decisions
from corpusops.stages.dedup.records import LINK, OUTCOME, ROW_MASK, group_of
from corpusops.stages.dedup.spilling import Piles, Spool, join
from corpusops.stages.select.exchange import load_batches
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
    groups = len(job.sizes)
    with Piles(OUTCOME, groups) as drops, Piles(_COUNT, groups) as counts:
        for twins in _twins(store, filter(None, dockets), decisions):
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
        return [_store(store, drops.take(at), counts.take(at)) for at in range(groups)]


def apply_duplicates(store: Store, outcome: File | None, verdicts: Verdicts) -> None:
    """Drop a group's duplicates, and note on each kept twin how many it has."""
    if not outcome:
        return
    # All is checked before any is used, as a damaged row may be out of range.
    for rows in Spool(OUTCOME, load_batches(store, outcome, OUTCOME)):
        dropped = rows.compress(rows["reason"] > 0)
        for name in ("reason", "match_shard", "match_line"):
            verdicts[name][dropped["row"]] = dropped[name]
        verdicts["copies"][dropped["row"]] = 0
        kept = rows.compress(rows["reason"] == 0)
        np.add.at(verdicts["duplicates"], kept["row"], kept["duplicates"])


def _twins(store: Store, dockets: Iterable[Docket], decisions: Decisions) -> Iterator[Array]:
    """A LINK from each dropped document to its kept twin."""
    recent = np.empty(0, LINK)
    for docket in dockets:
        for suspects, links, following in docket.read(store):
            twins = decisions.decide(suspects, links)
            # The followers of one batch's last suspect may go on in the next.
            recent = join([recent[-1:], twins], LINK)
            yield join([twins, _followed(following, recent)], LINK)


def _followed(following: Array, twins: Array) -> Array:
    """The followers' twins: their leader, or where that was dropped, the leader's own twin."""
    following = following.copy()
    places = twins["later"].searchsorted(following["earlier"])
    orphans = np.flatnonzero(np.append(twins["later"], -1)[places] == following["earlier"])
    inherited = twins[places[orphans]]
    inherited["later"] = following["later"][orphans]
    following[orphans] = inherited
    return following


def _store(store: Store, drops: Iterator[Array], counts: Iterator[Array]) -> File | None:
    batches = chain(drops, map(_favoured, counts))
    if (first := next(batches, None)) is None:
        return None
    with store.draft("keys") as draft:
        for rows in chain([first], batches):
            draft.write(rows.view(np.uint8))
        return draft.commit()


def _favoured(counts: Array) -> Array:
    kept, places = np.unique(counts["row"], return_inverse=True)
    favoured = np.zeros(len(kept), OUTCOME)
    favoured["row"], favoured["duplicates"] = kept, np.bincount(places, counts["duplicates"])
    return favoured
