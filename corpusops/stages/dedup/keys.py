"""Sending a key, which has the document's sketch, to each bucket that it shares with another."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.spans import portions
from corpusops.stages.dedup.bands import EQUAL, BandHashes, Lane, slots_of
from corpusops.stages.dedup.entrants import ENTRANT, entrants
from corpusops.stages.dedup.marks import shared_buckets
from corpusops.stages.dedup.records import KEY, SignedGroup
from corpusops.stages.dedup.spilling import Spool, batch_rows, raw
from corpusops.stages.select.exchange import send
from corpusops.store.store import Store

_HELD_KEYS = 2**20
"""So many are sorted at once, in memory."""


class KeysJob(Struct, frozen=True):
    group: SignedGroup
    lane: Lane
    sifted: File
    """The listing of the lane's sift jobs."""
    number: int
    groups: int


def send_keys(store: Store, job: KeysJob) -> File:
    shape = len(job.lane.bands), job.group.size
    shared = shared_buckets(store, job.sifted, job.number, job.groups, shape)
    sharing: Array = np.logical_or.reduce(shared)
    spool, hashes = Spool(ENTRANT), BandHashes(job.lane)
    for rows, signed in entrants(store, job.group, sharing) if sharing.any() else ():
        spool.add(rows)
        hashes.add(signed, int(rows["scope"][0]))
    parts = (
        (keys, slots + first_slot)
        for members, (band, own, first_slot) in zip(shared, hashes, strict=True)
        for keys, slots in _by_slot(spool, band, own, members[sharing])
    )
    return send(store, parts, job.lane.slots)


def _by_slot(
    spool: Spool, band: int, hashes: Spool, members: Array
) -> Iterator[tuple[Array, Array]]:
    """The keys of the entrants that are `members` of one band, with their slots."""

    def keys_of(wanted: Array) -> Iterator[Array]:
        start = 0
        for rows in spool:
            chosen = np.flatnonzero(wanted[start : start + len(rows)])
            own = hashes.read(start, start := start + len(rows))
            yield _keys(rows.take(chosen), band, own[chosen])

    slots = slots_of(hashes)
    counts = np.bincount(slots[members])
    for some in portions(counts, _HELD_KEYS):
        wanted = members & (slots >= some.start) & (slots < some.stop)
        if some.stop - some.start == 1:
            # However crowded it is, one slot needs no sorting.
            yield from ((keys, np.full(len(keys), some.start)) for keys in keys_of(wanted))
            continue
        held, done = np.empty(counts[some].sum(), KEY), 0
        for keys in keys_of(wanted):
            raw(held)[done : (done := done + len(keys))] = raw(keys)
        own, step = slots[wanted], batch_rows(KEY)
        order = own.argsort(kind="stable")
        for at in range(0, done, step):
            yield held.take(order[at : at + step]), own[order[at : at + step]]
        del held, order


def _keys(rows: Array, band: int, hashes: Array) -> Array:
    keys = np.zeros(len(rows), KEY)
    keys["bucket"], keys["rank"], keys["line"] = hashes, rows["rank"], rows["line"]
    if band == EQUAL:
        keys["sketch"][:, 0], keys["sketch"][:, 1] = rows["text"] ^ rows["scope"], rows["tokens"]
    else:
        keys["sketch"] = rows["sketch"]
    return keys
