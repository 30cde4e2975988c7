"""Which documents are compared: those that agree in all the bins of some band share a bucket.

One more band has the hash of the text. The bands are divided into lanes, each a job of its own, so
that one group can use two workers.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.stages.dedup.signatures import BAND_BINS
from corpusops.stages.dedup.spilling import Spool, join
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exchange import (
    bytes_sent,
    load_listing,
    receive_batches,
    store_listing,
)
from corpusops.store.store import Store

BAND_SLOTS = 64
"""A band's buckets can be divided among at most so many jobs. More would mean more requests."""
EQUAL = -1
"""The band for equal texts."""

_LANES = 2
"""Each reads its group again."""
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


class Slots(Struct, frozen=True):
    """The slots [first, stop) of a lane, which has `of` in all."""

    listing: File
    """Of what each group sent for the lane."""
    of: int
    first: int
    stop: int

    def receive(self, store: Store, dtype: np.dtype[Any]) -> Iterator[Iterator[Array]]:
        """Each group's rows, in batches."""
        files = load_listing(store, self.listing)
        return receive_batches(store, files, dtype, self.of, self.first, self.stop)


def lanes_of(threshold: float | None) -> list[Lane]:
    """For near dedup, the widest bands that still find a pair at the threshold."""
    if threshold is None:
        return [Lane([EQUAL], 0)]
    widths = range(4, 33)
    fit = [one for one in widths if (1 - threshold**one) ** (BAND_BINS // one) <= 1 - _RECALL]
    width = max(fit, default=widths[0])
    bands = [EQUAL, *range(BAND_BINS // width)]
    return [Lane(bands[lane::_LANES], width) for lane in range(_LANES)]


def divide_slots(planned: Planned, lane: Lane, sent: Sequence[File], job_bytes: int) -> list[Slots]:
    """Among jobs that each get about so many bytes, as long as there are slots enough."""
    listing, slots = store_listing(planned, sent), lane.slots
    jobs = min(-(-sum(bytes_sent(one, slots) for one in sent) // job_bytes), slots)
    return [
        Slots(listing, slots, slots * at // jobs, slots * (at + 1) // jobs) for at in range(jobs)
    ]


class BandHashes:
    """For each band of a lane, a hash of each entrant. Its lower half is the bucket."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._spools = [Spool(np.dtype(np.uint64)) for _ in lane.bands]

    def __iter__(self) -> Iterator[tuple[int, Spool, np.uint16]]:
        """Each band, its hashes, and the first of its slots in the lane."""
        firsts = np.arange(0, self._lane.slots, BAND_SLOTS, dtype=np.uint16)
        return zip(self._lane.bands, self._spools, firsts, strict=True)

    def add(self, signed: Array, scope: int) -> None:
        for band, spool, _ in self:
            spool.add(_hashes(signed, band, self._lane.width, scope))


def slots_of(hashes: Spool) -> Array:
    slots = [((own >> _HALF) % BAND_SLOTS).astype(np.uint8) for own in hashes]
    return join(slots, np.dtype(np.uint8))


def _hashes(signed: Array, band: int, width: int, scope: int) -> Array:
    if band == EQUAL:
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
