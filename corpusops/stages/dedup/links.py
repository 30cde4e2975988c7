"""The middle steps of dedup: comparing the documents of each bucket, and gathering their links."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.stages.dedup.bands import Slots
from corpusops.stages.dedup.entrants import entrants, followers
from corpusops.stages.dedup.matching import links_among
from corpusops.stages.dedup.records import (
    FOLLOWS,
    GROUP_SHIFT,
    KEY,
    LINK,
    ROW_MASK,
    SUSPECT,
    TRAIN,
    SignedGroup,
    group_of,
)
from corpusops.stages.dedup.spilling import Sorter, Spool, firsts, join, raw
from corpusops.stages.select.exchange import load_batches, load_listing, receive_batches, send
from corpusops.store.store import Draft, Store

COMPARE_BYTES = 2**25
"""About how much a compare job gets."""

_LINKS = 16
"""The most links that a document keeps: to an equal text first, and then to the lowest ranks."""
_BYTE = np.dtype(np.uint8)


class CompareJob(Struct, frozen=True):
    slots: Slots
    tolerance: int


class GatherJob(Struct, frozen=True):
    links: File
    """The listing of the compare jobs."""
    number: int
    groups: int
    group: SignedGroup


class Docket(Struct, frozen=True):
    """A group's held-out or train documents that have links, in batches of three arrays.

    They are some suspects, all their links, and links from followers. A follower stands with its
    leader, or in the batches right after it.
    """

    file: File
    batches: list[tuple[int, int, int]]
    """The lengths of the arrays."""

    def read(self, store: Store) -> Iterator[list[Array]]:
        # All is checked before any is used, as the loop that decides has no bounds checks.
        data, at = Spool(_BYTE, load_batches(store, self.file, _BYTE)), 0
        for counts in self.batches:
            arrays = []
            for count, dtype in zip(counts, (SUSPECT, LINK, LINK), strict=True):
                arrays.append(data.read(at, at := at + count * dtype.itemsize).view(dtype))
            yield arrays


class Gathered(Struct, frozen=True):
    held_out: Docket | None
    train: Docket | None


def compare(store: Store, job: CompareJob) -> File:
    """Links among the keys of some slots, sent on by the later document's group."""
    keys = Sorter(KEY, lambda rows: [rows["bucket"], rows["rank"], rows["sketch"][:, -1] != 0])
    groups = 0
    for batches in job.slots.receive(store, KEY):
        for batch in batches:
            own = raw(batch).copy().view(KEY)
            own["rank"] += groups << GROUP_SHIFT
            keys.add(own)
        groups += 1
    links = Sorter(LINK, _link_order)
    for found in links_among(keys, job.tolerance):
        links.add(found)
    return send(store, ((best, group_of(best["later"])) for best in _best(links)), groups)


def gather(store: Store, job: GatherJob) -> Gathered:
    files, shift = load_listing(store, job.links), job.number << GROUP_SHIFT
    links, linked = Sorter(LINK, _link_order), np.zeros(job.group.size, np.bool_)
    for batches in receive_batches(store, files, LINK, job.groups, job.number, job.number + 1):
        for batch in batches:
            links.add(batch)
            # A damaged batch must last until its file's sum is checked.
            linked.put(batch["later"] & ROW_MASK, True, mode="clip")
    # For held-out documents, and for train's.
    suspects = Spool(SUSPECT), Spool(SUSPECT)

    def noting_suspects() -> Iterator[Array]:
        for rows, _ in entrants(store, job.group):
            own = rows.compress(linked[rows["rank"] & ROW_MASK])[["rank", "line", "sketch"]]
            own["rank"] += shift
            for side, spool in enumerate(suspects):
                spool.add(own.compress((own["rank"] >= TRAIN) == side).astype(SUSPECT))
            yield rows

    for following in followers(noting_suspects()):
        following["later"] += shift
        following["earlier"] += shift
        links.add(following)
    return Gathered(*_dockets(store, _best(links), suspects))


def _dockets(
    store: Store, links: Iterable[Array], suspects: tuple[Spool, Spool]
) -> list[Docket | None]:
    """One for each side of train that has links."""
    drafts: dict[int, Draft] = {}
    lengths: list[list[tuple[int, int, int]]] = [[], []]
    done = [0, 0]
    with ExitStack() as stack:
        for batch in links:
            for side, own in enumerate(np.split(batch, [int((batch["later"] < TRAIN).sum())])):
                if not len(own):
                    continue
                if side not in drafts:
                    drafts[side] = stack.enter_context(store.draft("keys"))
                follows = own["equal"] == FOLLOWS
                compared, following = own.compress(~follows), own.compress(follows)
                count = int(firsts(compared["later"]).sum())
                chosen = suspects[side].read(done[side], done[side] + count)
                done[side] += count
                for rows in (chosen, compared, following):
                    drafts[side].write(rows.view(np.uint8))
                lengths[side].append((count, len(compared), len(following)))
        return [
            Docket(drafts[side].commit(), own) if own else None for side, own in enumerate(lengths)
        ]


def _link_order(links: Array) -> list[Array]:
    """By group and rank: a document's links to equal texts, its other links, and its followers'."""
    follows = links["equal"] == FOLLOWS
    ranks = np.where(follows, links["earlier"], links["later"])
    documents = (2 * group_of(ranks) + (ranks >= TRAIN)) << GROUP_SHIFT | ranks & ROW_MASK
    kinds = np.where(follows, FOLLOWS, links["equal"] == 0)
    return [documents << 2 | kinds, links["earlier"]]


def _best(batches: Iterable[Array]) -> Iterator[Array]:
    """Each document's first few distinct links, never divided between two batches."""
    unfinished = np.empty(0, LINK)
    for batch in batches:
        links = join([unfinished, batch], LINK)
        links = links.compress(firsts(links["later"]) | firsts(links["earlier"]))
        places = np.arange(len(links))
        starts = np.maximum.accumulate(places * firsts(links["later"]))
        last = starts[-1]
        yield links[:last].compress((places - starts < _LINKS)[:last])
        unfinished = links[last : last + _LINKS]
    yield unfinished
