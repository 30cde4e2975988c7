"""The first step of dedup: each group sends a key for each of its documents and each band.

Documents that agree in all the bins of some band share a bucket, and only those are compared. One
more band has the hash of the text. The bands are divided into lanes, each a job of its own, so that
one group can use several workers.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.reader.spans import portions
from corpusops.stages.curate.dedup.entrants import ENTRANT, entrants, followers
from corpusops.stages.curate.dedup.records import KEY, ROW_MASK, SignedGroup
from corpusops.stages.curate.dedup.signatures import BAND_BINS
from corpusops.stages.curate.exchange import send
from corpusops.stages.curate.spilling import Spool, batch_rows, join, shared
from corpusops.store.store import Store

BAND_SLOTS = 256
"""A band's keys can be divided among at most so many jobs."""

_HELD_KEYS = 2**20
"""So many are sorted at once, in memory."""
_RAW = np.dtype((np.void, KEY.itemsize))
"""numpy would copy a KEY field by field."""
_EQUAL = -1
"""The band for equal texts."""
_RECALL = 0.9
"""The least chance that a pair right at the threshold shares a bucket."""
_MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class Lane(Struct, frozen=True):
    bands: list[int]
    width: int
    """The bins in a band."""

    @property
    def slots(self) -> int:
        return len(self.bands) * BAND_SLOTS


class KeysJob(Struct, frozen=True):
    group: SignedGroup
    lane: Lane
    alone: bool
    """Whether there is no other group, so that a key which nothing here shares can be left out."""


class Keys(Struct, frozen=True):
    file: File
    count: int


def lanes_of(threshold: float | None, groups: int) -> list[Lane]:
    """For near dedup, the widest bands that still find a pair at the threshold.

    Each lane reads its group again, so there are fewer where groups keep the workers busy.
    """
    if threshold is None:
        return [Lane([_EQUAL], 0)]
    widths = range(4, 33)
    fit = [one for one in widths if (1 - threshold**one) ** (BAND_BINS // one) <= 1 - _RECALL]
    width = max(fit, default=widths[0])
    bands = [_EQUAL, *range(BAND_BINS // width)]
    lanes = 4 if groups == 1 else 2
    return [Lane(bands[lane::lanes], width) for lane in range(lanes)]


def send_keys(store: Store, job: KeysJob) -> Keys:
    bands, count = job.lane.bands, job.group.size
    spool, hashes = Spool(ENTRANT), [Spool(np.dtype(np.uint64)) for _ in bands]
    # By row of the group.
    entered, sketched = np.zeros((2, count), np.bool_)
    for rows, signed in entrants(store, job.group):
        spool.add(rows)
        numbers = rows["rank"] & ROW_MASK
        entered[numbers], sketched[numbers] = True, rows["sketch"][:, -1] != 0
        for band, own in zip(bands, hashes, strict=True):
            own.add(_band_hashes(signed, band, job.lane.width, int(rows["scope"][0])))
    # Equal texts in one group share their fate, so only the first of them is sent.
    leading = entered.copy()
    for links in followers(spool):
        leading[links["later"] & ROW_MASK] = False

    members = [(leading if band == _EQUAL else leading & sketched)[entered] for band in bands]
    counts = []
    for member, own in zip(members, hashes, strict=True):
        if job.alone:
            member[member] = _repeated(own.read(0, len(own))[member])
        counts.append(np.bincount(_slots(own)[member], minlength=BAND_SLOTS))
    parts = chain.from_iterable(map(partial(_by_slot, spool), bands, hashes, members, counts))
    return Keys(send(store, parts, np.concatenate(counts)), int(np.sum(counts)))


def _by_slot(
    spool: Spool, band: int, hashes: Spool, members: Array, counts: Array
) -> Iterator[Array]:
    """The keys of the entrants that are `members` of one band. Slot k has counts[k] of them."""

    def keys_of(wanted: Array) -> Iterator[Array]:
        start = 0
        for rows in spool:
            chosen = np.flatnonzero(wanted[start : start + len(rows)])
            own = hashes.read(start, start := start + len(rows))
            yield _keys(rows.take(chosen), band, own[chosen])

    slots = _slots(hashes)
    for some in portions(counts, _HELD_KEYS):
        wanted = members & (slots >= some.start) & (slots <= some.stop - 1)
        if some.stop - some.start == 1:
            # However crowded it is, one slot needs no sorting.
            yield from keys_of(wanted)
            continue
        held, done = np.empty(counts[some].sum(), KEY), 0
        for keys in keys_of(wanted):
            held.view(_RAW)[done : (done := done + len(keys))] = keys.view(_RAW)
        order, step = slots[wanted].argsort(kind="stable"), batch_rows(KEY)
        yield from (held.take(order[at : at + step]) for at in range(0, done, step))
        del held, order


def _slots(hashes: Spool) -> Array:
    slots = [((own >> _HALF) % BAND_SLOTS).astype(np.uint8) for own in hashes]
    return join(slots, np.dtype(np.uint8))


def _keys(rows: Array, band: int, hashes: Array) -> Array:
    keys = np.zeros(len(rows), KEY)
    keys["bucket"], keys["rank"], keys["line"] = hashes, rows["rank"], rows["line"]
    if band == _EQUAL:
        keys["sketch"][:, 0], keys["sketch"][:, 1] = rows["text"] ^ rows["scope"], rows["tokens"]
    else:
        keys["sketch"] = rows["sketch"]
    return keys


def _repeated(hashes: Array) -> Array:
    """Whether each hash occurs more than once. They are sorted in place."""
    order = hashes.argsort()
    hashes.sort()
    repeated = np.empty(len(hashes), np.bool_)
    repeated[order] = shared(hashes)
    return repeated


def _band_hashes(signed: Array, band: int, width: int, scope: int) -> Array:
    if band == _EQUAL:
        columns = np.stack([signed["text"], signed["tokens"]], axis=1)
    else:
        padded = np.zeros((len(signed), -(-width // 8) * 8), np.uint8)
        padded[:, :width] = signed["bands"][:, band * width : (band + 1) * width]
        columns = padded.view("<u8")
    hashes = np.full(len(signed), (scope + band) % 2**64, np.uint64) * _MULTIPLIER
    for column in (*columns.T, np.uint64(0)):
        hashes = (hashes ^ column) * _MULTIPLIER
        hashes ^= hashes >> _HALF
    return hashes
