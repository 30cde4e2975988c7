"""The middle steps of dedup: comparing the documents of each bucket, and gathering their links."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.stages.curate.dedup.keys import Lane, entrants, followers
from corpusops.stages.curate.dedup.matching import links_among
from corpusops.stages.curate.dedup.records import (
    GROUP_SHIFT,
    KEY,
    LINK,
    ROW_MASK,
    SUSPECT,
    TRAIN,
    SignedGroup,
    firsts,
    group_of,
)
from corpusops.stages.curate.exchange import Piles, join, receive, send
from corpusops.store.store import Store

PILE_KEYS = 2**19
"""About how many keys are compared at once."""

_LINKS = 16
"""The most links that a document keeps: to an equal text first, and then to the lowest ranks."""
_LOOSE_LINKS = 2**19


class CompareJob(Struct, frozen=True):
    keys: File
    """A JSON list of the groups' files. It stands apart, as every job of a lane has the same."""
    slots: int
    first: int
    stop: int
    piles: int
    tolerance: int


class GatherJob(Struct, frozen=True):
    links: File
    """A JSON list of the compare jobs' files."""
    number: int
    groups: int
    group: SignedGroup


class Docket(Struct, frozen=True):
    """A group's held-out or train documents that have links: three arrays in one file.

    They are the suspects, their links, and a link from each follower to the text that it equals.
    """

    file: File
    suspects: int
    links: int

    def read(self, store: Store) -> tuple[Array, Array, Array]:
        data = store.load(self.file)
        links = np.frombuffer(data, LINK, offset=self.suspects * SUSPECT.itemsize)
        return np.frombuffer(data, SUSPECT, self.suspects), links[: self.links], links[self.links :]


class Gathered(Struct, frozen=True):
    held_out: Docket | None
    train: Docket | None


def compare(store: Store, job: CompareJob) -> File:
    """Links among the keys of some slots, sent on by the later document's group."""
    files = _listed(store, job.keys)
    with Piles(KEY) as keys, Piles(LINK) as links:
        for group, own in enumerate(receive(store, files, KEY, job.slots, job.first, job.stop)):
            if group:
                own = own.view(np.uint8).copy().view(KEY)
                own["rank"] += group << GROUP_SHIFT
            keys.add(own, own["bucket"] % job.piles)
        counts = np.zeros(len(files), np.int64)
        for pile in range(job.piles):
            found = _best(links_among(keys.take(pile), job.tolerance))
            links.add(found, receivers := group_of(found["later"]))
            counts += np.bincount(receivers, minlength=len(files))
        return send(store, map(links.take, range(len(files))), counts)


def gather(store: Store, job: GatherJob) -> Gathered:
    files = _listed(store, job.links)
    links = _merged(receive(store, files, LINK, job.groups, job.number, job.number + 1))
    rows, sketches, _ = entrants(store, job.group, Lane([], 0))
    following = followers(rows)
    for name in ("later", "earlier"):
        following[name] += job.number << GROUP_SHIFT
    suspects = np.zeros(np.count_nonzero(heads := firsts(links["later"])), SUSPECT)
    suspects["rank"] = links["later"][heads]
    places = (rows["rank"] & ROW_MASK).searchsorted(suspects["rank"] & ROW_MASK)
    suspects["line"] = rows["line"][places]
    suspects["sketch"][:, : sketches.shape[1]] = sketches[places]

    def dockets() -> Iterator[Docket | None]:
        for train in (False, True):
            own = [one[(one["later"] >= TRAIN) == train] for one in (links, following)]
            chosen = suspects[(suspects["rank"] >= TRAIN) == train]
            data = b"".join(one.tobytes() for one in (chosen, *own))
            yield Docket(store.put("keys", data), len(chosen), len(own[0])) if data else None

    return Gathered(*dockets())


def _listed(store: Store, listing: File) -> list[File]:
    return msgspec.json.decode(store.load(listing), type=list[File])


def _merged(parts: Iterable[Array]) -> Array:
    """Most pairs meet in many bands, so the repeats are dropped along the way."""
    held: list[Array] = []
    count = _LOOSE_LINKS
    for part in parts:
        held.append(part)
        if (count := count - len(part)) < 0:
            held = [_best(join(held, LINK))]
            count = max(_LOOSE_LINKS, len(held[0]) // 2)
    return _best(join(held, LINK))


def _best(links: Array) -> Array:
    """Each document's first few distinct links, in the order of the ranks."""
    links = links.take(np.lexsort((links["earlier"], links["equal"] == 0, links["later"])))
    links = links[firsts(links["later"]) | firsts(links["earlier"])]
    places = np.arange(len(links))
    return links[places - np.maximum.accumulate(places * firsts(links["later"])) < _LINKS]
