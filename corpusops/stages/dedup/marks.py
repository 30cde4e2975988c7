"""The first steps of dedup: finding the documents that share a bucket with some other.

Most share none. So each group first sends only a mark for each document and band, which has an
eighth of a key's size, and is told which of its marks have an equal.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from corpusops.errors import RecipeError
from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.spans import cell_of
from corpusops.stages.dedup.bands import EQUAL, BandHashes, Lane, Slots, slots_of
from corpusops.stages.dedup.entrants import entrants, followers
from corpusops.stages.dedup.records import ROW_MASK, SignedGroup
from corpusops.stages.dedup.spilling import Sorter, Spool, batches, join, shared
from corpusops.stages.select.exchange import load_listing, receive_batches, send
from corpusops.store.store import Store

SIFT_BYTES = 2**23
"""About how much a sift job gets."""

_MARK = np.dtype(np.uint64)
"""A bucket in the upper half. The lower has the band's place in its lane, times the size of the
group, plus the document's row."""
_HALF, _LOWER = np.uint64(32), np.uint64(2**32 - 1)


class MarksJob(Struct, frozen=True):
    group: SignedGroup
    lane: Lane


def send_marks(store: Store, job: MarksJob) -> File:
    size = job.group.size
    if size > (limit := 2**32 // len(job.lane.bands)):
        raise RecipeError(
            f"An index shard has {size:,} documents, and dedup takes at most {limit:,}. "
            "Lower `segment_bytes`, since an index shard holds whole segments."
        )
    hashes = BandHashes(job.lane)
    # By row of the group.
    entered, sketched = np.zeros((2, size), np.bool_)

    def noting_hashes() -> Iterator[Array]:
        for rows, signed in entrants(store, job.group):
            numbers = rows["rank"] & ROW_MASK
            entered[numbers], sketched[numbers] = True, rows["sketch"][:, -1] != 0
            hashes.add(signed, int(rows["scope"][0]))
            yield rows

    # Equal texts in one group share their fate, so only the first of them is sent.
    leading = np.ones(size, np.bool_)
    for links in followers(noting_hashes()):
        leading[links["later"] & ROW_MASK] = False
    numbers = np.flatnonzero(entered).astype(np.uint32)

    def by_slot() -> Iterator[tuple[Array, Array]]:
        for place, (band, own, first_slot) in enumerate(hashes):
            members = (leading if band == EQUAL else leading & sketched)[entered]
            marks, slots = own.read(0, len(own)) << _HALF, slots_of(own)
            marks += numbers + np.uint32(place * size)
            order = slots.argsort(kind="stable")
            for some in batches(order):
                chosen = some[members[some]]
                yield marks[chosen], slots[chosen] + first_slot
            del marks, order

    return send(store, by_slot(), job.lane.slots)


def sift(store: Store, slots: Slots) -> File:
    """Send each group those of its marks whose bucket holds another."""
    # In `numbered`, the lower half is a mark's place in `received`.
    received, numbered, edges = Spool(_MARK), Sorter(_MARK, lambda rows: [rows]), [0]
    for own in slots.receive(store, _MARK):
        for marks in own:
            numbers = np.arange(len(received), len(received) + len(marks), dtype=np.uint64)
            numbered.add(marks & ~_LOWER | numbers)
            received.add(marks)
        edges.append(len(received))
    repeated, last = np.zeros(len(received) // 8 + 1, np.uint8), np.empty(0, _MARK)
    for batch in numbered:
        rows = join([last, batch], _MARK)
        numbers = (rows[shared(rows >> _HALF)] & _LOWER).view(np.int64)
        np.bitwise_or.at(repeated, numbers >> 3, (128 >> (numbers & 7)).astype(np.uint8))
        last = rows[-1:]

    def by_group() -> Iterator[tuple[Array, Array]]:
        start, starts = 0, np.array(edges)
        for marks in received:
            bits = np.unpackbits(repeated[start // 8 :], count=start % 8 + len(marks))
            chosen = np.flatnonzero(bits[start % 8 :].view(np.bool_))
            yield marks[chosen], cell_of(starts, chosen + start)
            start += len(marks)

    return send(store, by_group(), len(edges) - 1)


def shared_buckets(
    store: Store, sifted: File, group: int, groups: int, shape: tuple[int, int]
) -> Array:
    """For each band of a lane and each row of a group, whether its bucket holds another.

    The lower half of a mark is its place in this table.
    """
    found = np.zeros(shape, np.bool_)
    for own in receive_batches(store, load_listing(store, sifted), _MARK, groups, group, group + 1):
        for marks in own:
            # A damaged batch must last until its file's sum is checked.
            found.put((marks & _LOWER).view(np.int64), True, mode="clip")
    return found
