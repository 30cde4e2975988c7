"""The first step of dedup: each group sends a key for each of its documents and each band.

Documents that agree in all the bins of some band share a bucket, and only those are compared. One
more band has the hash of the text. The bands are divided into lanes, each a job of its own, so that
one group can use several workers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import Array
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.reader.spans import stretches
from corpusops.stages.curate.dedup.records import KEY, LINK, TRAIN, SignedGroup, firsts
from corpusops.stages.curate.dedup.signatures import BAND_BINS, EXACT, NEAR, SKETCH_WORDS
from corpusops.stages.curate.exchange import join, send
from corpusops.store.store import Store

BAND_SLOTS = 256
"""A band's keys can be divided among at most so many jobs."""

_LANES = 4
_EQUAL = -1
"""The band for equal texts."""
_RECALL = 0.9
"""The least chance that a pair right at the threshold shares a bucket."""
_STEP = 2**14
_MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)

_ENTRANT = np.dtype(
    [("rank", "<i8"), ("line", "<u4"), ("scope", "<u8"), ("text", "<u8"), ("tokens", "<u8")]
)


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


class Entrants(NamedTuple):
    """The documents of a group that take part, in its order."""

    rows: Array
    sketches: Array
    hashes: Array
    """A column for each band that was asked for."""


def lanes_of(threshold: float | None) -> list[Lane]:
    """For near dedup, the widest bands that still find a pair at the threshold."""
    if threshold is None:
        return [Lane([_EQUAL], 0)]
    widths = range(4, 33)
    fit = [one for one in widths if (1 - threshold**one) ** (BAND_BINS // one) <= 1 - _RECALL]
    width = max(fit, default=widths[0])
    bands = [_EQUAL, *range(BAND_BINS // width)]
    return [Lane(bands[lane::_LANES], width) for lane in range(_LANES)]


def send_keys(store: Store, job: KeysJob) -> Keys:
    rows, sketches, hashes = entrants(store, job.group, job.lane)
    # Equal texts in one group share their fate, so only the first of them is sent.
    leading = ~np.isin(rows["rank"], followers(rows)["later"])
    members = [
        np.flatnonzero(leading if band == _EQUAL else leading & (sketches[:, -1] != 0))
        for band in job.lane.bands
    ]
    if job.alone:
        members = [own[_repeated(hashes[own, at])] for at, own in enumerate(members)]
    slots = [
        ((hashes[own, at] >> _HALF) % BAND_SLOTS).astype("u1") for at, own in enumerate(members)
    ]
    counts = np.concatenate([np.bincount(one, minlength=BAND_SLOTS) for one in slots])
    ranks, lines = rows["rank"].copy(), rows["line"].copy()

    def parts() -> Iterator[Array]:
        for at, band in enumerate(job.lane.bands):
            order = members[at][slots[at].argsort(kind="stable")]
            for places in map(order.take, stretches(0, len(order), _STEP)):
                keys = np.zeros(len(places), KEY)
                keys["bucket"] = hashes[places, at].astype(np.uint32)
                keys["rank"], keys["line"] = ranks[places], lines[places]
                if band == _EQUAL:
                    own = rows.take(places)
                    keys["sketch"][:, 0] = own["text"] ^ own["scope"]
                    keys["sketch"][:, 1] = own["tokens"]
                else:
                    keys["sketch"] = sketches.take(places, axis=0)
                yield keys

    return Keys(send(store, parts(), counts), int(counts.sum()))


def entrants(store: Store, group: SignedGroup, lane: Lane) -> Entrants:
    """A document takes part unless it is dropped already, is sure to be, or is a separator."""
    verdicts = np.frombuffer(store.load(group.verdicts), VERDICT)
    size = np.count_nonzero(verdicts["reason"] == 0)
    sketches = np.zeros((size, SKETCH_WORDS if group.near else 0), np.uint64)
    hashes = np.empty((size, len(lane.bands)), np.uint64)
    parts, first, done = [], 0, 0
    for segment in group.segments:
        signed = np.frombuffer(store.load(segment.signatures), NEAR if group.near else EXACT)
        so_far = verdicts[first : first + len(signed)]
        kept = (so_far["reason"] == 0) & (so_far["held_out"] | segment.trains)
        chosen = np.flatnonzero(kept & (signed["length"] > group.empty))
        numbers, first = chosen + first, first + len(signed)
        signed = signed if len(chosen) == len(signed) else signed.take(chosen)
        own = np.empty(len(signed), _ENTRANT)
        own["rank"] = np.where(verdicts["held_out"][numbers], numbers, numbers + TRAIN)
        own["scope"] = scope = xxh3_64_intdigest(segment.scope.encode())
        for name in ("line", "text", "tokens"):
            own[name] = signed[name]
        parts.append(own)
        places, done = slice(done, done + len(own)), done + len(own)
        if group.near:
            # Masked, so that documents of two scopes differ even if their buckets collide.
            sketches[places] = np.where(signed["sketch"], signed["sketch"] ^ np.uint64(scope), 0)
        for at, band in enumerate(lane.bands):
            hashes[places, at] = _band_hashes(signed, band, lane.width, scope)
    return Entrants(join(parts, _ENTRANT), sketches[:done], hashes[:done])


def followers(rows: Array) -> Array:
    """A LINK from each entrant to the first of the same text, scope and side of train."""
    rows = rows[_repeated(rows["tokens"])]
    fields = [rows["rank"] >= TRAIN, rows["scope"], rows["text"], rows["tokens"]]
    order = np.lexsort(fields)
    heads = np.logical_or.reduce([firsts(field[order]) for field in fields])
    leaders = rows[order[heads][heads.cumsum() - 1][~heads]]
    links = np.ones(len(leaders), LINK)
    links["later"] = rows["rank"][order[~heads]]
    links["earlier"], links["line"] = leaders["rank"], leaders["line"]
    return links


def _repeated(hashes: Array) -> Array:
    """Whether each hash occurs more than once."""
    order = hashes.argsort()
    heads = firsts(hashes[order])
    repeated = np.empty(len(hashes), np.bool_)
    repeated[order] = ~(heads & np.roll(heads, -1))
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
