"""The two loops that compare sketches: inside a bucket, and when it is decided who is kept."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Array, Ints
from corpusops.stages.dedup.records import (
    GROUP_SHIFT,
    KEY,
    LINK,
    ROW_MASK,
    SUSPECT,
    TRAIN,
)
from corpusops.stages.dedup.signatures import BINS, SKETCH_WORDS
from corpusops.stages.dedup.spilling import firsts, join, shared
from corpusops.words.compiling import compiled

# These bounds make a bucket's cost linear in its size.
_ROOMY = 16
"""Up to so many distinct documents, every one of a bucket is compared with every other."""
_REFERENCES = 64
"""In a larger bucket, only a document that resembles none of them is added to these."""
_LINKS = 4
"""The most links that a document gets from one bucket."""

_HEIR_SETS, _HEIR_WAYS = 2**15, 8
_HEIR = 3 + SKETCH_WORDS
"""An heir's words: the dropped document's rank plus one, then its own rank, line and sketch."""
_SUSPECT = SUSPECT.itemsize // 8
_ODD, _PAIRS, _NIBBLES, _BYTES = (np.uint64((2**64 - 1) // one) for one in (3, 5, 17, 255))


def tolerance_of(threshold: float | None) -> int:
    """In how many bits two sketches may differ. Bins that disagree share their bit by chance."""
    return 0 if threshold is None else int(BINS * (1 - threshold) / 2 + 1e-9)


def links_among(batches: Iterable[Array], tolerance: int) -> Iterator[Array]:
    """From each KEY row to earlier ones of its bucket that it resembles. A link may come twice.

    The rows come by bucket and then by rank. Only a bucket's references bear on its later rows, so
    where it goes on in the next batch, those are put first there.
    """
    carried = np.empty(0, KEY)
    for batch in batches:
        keys = join([carried, batch], KEY)
        keys = keys.compress(np.append(shared(keys["bucket"])[:-1], True))
        edges = np.append(np.flatnonzero(firsts(keys["bucket"])), len(keys))
        pairs = np.empty((len(keys) * _LINKS, 2), np.int32)
        sketches = np.ascontiguousarray(keys["sketch"]).view(np.int64)
        references, leading = np.full((2, _REFERENCES), -1, np.int64)
        count = _pair(sketches, edges, len(edges) - 1, tolerance, references, leading, pairs)
        carried = keys[references[references >= edges[-2]]]
        later, earlier = pairs[:count].T
        links = np.empty(count, LINK)
        links["later"], links["earlier"] = keys["rank"][later], keys["rank"][earlier]
        links["line"], links["equal"] = keys["line"][earlier], sketches[later, -1] == 0
        # Two bands of one document can collide in a bucket.
        yield links.compress(links["later"] != links["earlier"])


class Decisions:
    """Who has been dropped so far, at a bit for each document. Ask in the order of the ranks.

    A document is dropped for the first kept one that it has a link to. If all that it has links to
    were dropped, it is kept, and becomes their heir. In a crowded bucket many documents have links
    to the same few, so they are compared with the heirs of those too.
    """

    def __init__(self, starts: Ints, tolerance: int) -> None:
        """`starts` has the number of documents before each group, and then of all."""
        self._starts, self._tolerance = starts, tolerance
        self._dropped = np.zeros(starts[-1] // 8 + 1, np.uint8)
        self._heirs = np.zeros(_HEIR_SETS * _HEIR_WAYS * _HEIR, np.int64)

    def decide(self, suspects: Array, links: Array) -> Array:
        """A LINK to a kept twin for each suspect that has one. Both come in the ranks' order."""
        edges = np.append(np.flatnonzero(firsts(links["later"])), len(links))
        twins = np.full((len(suspects), 3), -1, np.int64)
        earlier, lines, equal = (
            links[name].astype(np.int64) for name in ("earlier", "line", "equal")
        )
        state = self._starts, self._dropped, self._heirs, self._tolerance
        _decide(suspects.view(np.int64), len(suspects), edges, earlier, lines, equal, *state, twins)
        dropped = twins[:, 0] >= 0
        found = np.empty(np.count_nonzero(dropped), LINK)
        found["later"] = suspects["rank"][dropped]
        found["earlier"], found["line"], found["equal"] = twins[dropped].T
        return found


def _distance(one: Ints, here: int, other: Ints, there: int) -> np.int64:
    total = np.uint64(0)
    for at in range(SKETCH_WORDS):
        # The compiler knows this way of counting bits, and makes one instruction of it.
        bits = np.uint64(one[here + at] ^ other[there + at])
        bits -= bits >> np.uint64(1) & _ODD
        bits = (bits & _PAIRS) + (bits >> np.uint64(2) & _PAIRS)
        total += (bits + (bits >> np.uint64(4)) & _NIBBLES) * _BYTES >> np.uint64(56)
    return np.int64(total)


@compiled
def _pair(
    sketches: Ints,
    edges: Ints,
    buckets: int,
    tolerance: int,
    references: Ints,
    leading: Ints,
    pairs: NDArray[np.int32],
) -> int:
    count = 0
    for bucket in range(buckets):
        known = 0
        for member in range(edges[bucket], edges[bucket + 1]):
            here = member * SKETCH_WORDS
            allowed = tolerance if sketches[here + SKETCH_WORDS - 1] else 0
            linked, distinct = 0, True
            for at in range(known):
                # Where there is no room, a link to one that itself has links adds little.
                if linked and known >= _ROOMY and not leading[at]:
                    continue
                distance = _distance(sketches, here, sketches, references[at] * SKETCH_WORDS)
                distinct &= bool(distance)
                if distance <= allowed and linked < _LINKS:
                    pairs[2 * count], pairs[2 * count + 1] = member, references[at]
                    count, linked = count + 1, linked + 1
            if distinct and known < (_ROOMY if linked else _REFERENCES):
                references[known], leading[known] = member, not linked
                known += 1
    return count


def _number(starts: Ints, rank: int) -> int:
    return starts[(rank & (TRAIN - 1)) >> GROUP_SHIFT] + (rank & ROW_MASK)  # type: ignore[no-any-return]


def _heirs_at(rank: int) -> int:
    return (rank + (rank >> GROUP_SHIFT) * 40503) % _HEIR_SETS * _HEIR_WAYS * _HEIR


@compiled
def _decide(
    suspects: Ints,
    count: int,
    edges: Ints,
    earlier: Ints,
    lines: Ints,
    equal: Ints,
    starts: Ints,
    dropped: NDArray[np.uint8],
    heirs: Ints,
    tolerance: int,
    twins: Ints,
) -> int:
    for suspect in range(count):
        here, out = suspect * _SUSPECT, 3 * suspect
        for link in range(edges[suspect], edges[suspect + 1]):
            number = _number(starts, earlier[link])
            if not dropped[number >> 3] >> (number & 7) & 1:
                twins[out], twins[out + 1], twins[out + 2] = earlier[link], lines[link], equal[link]
                break
        for link in range(edges[suspect], edges[suspect + 1]):
            first = _heirs_at(earlier[link])
            for heir in range(first, first + _HEIR_WAYS * _HEIR, _HEIR):
                if (
                    twins[out] < 0
                    and heirs[heir] == earlier[link] + 1
                    and _distance(suspects, here + 2, heirs, heir + 3) <= tolerance
                ):
                    twins[out], twins[out + 1], twins[out + 2] = heirs[heir + 1], heirs[heir + 2], 0
        if twins[out] >= 0:
            number = _number(starts, suspects[here])
            dropped[number >> 3] |= 1 << (number & 7)
            continue
        for link in range(edges[suspect], edges[suspect + 1]):
            # The set's oldest heir makes room, which bounds the memory.
            first = _heirs_at(earlier[link])
            for at in range(first + (_HEIR_WAYS - 1) * _HEIR - 1, first - 1, -1):
                heirs[at + _HEIR] = heirs[at]
            heirs[first] = earlier[link] + 1
            for at in range(_SUSPECT):
                heirs[first + 1 + at] = suspects[here + at]
    return 0
