"""The two loops that compare sketches: inside a bucket, and when it is decided who is kept."""

from collections.abc import Iterable, Iterator

import numpy as np

from corpusops.formats.arrays import Array, Ints
from corpusops.stages.dedup.records import GROUP_SHIFT, KEY, LINK, ROW_MASK, SUSPECT, group_of
from corpusops.stages.dedup.signatures import BINS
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
        sketches = np.ascontiguousarray(keys["sketch"]).view(np.int64)
        pairs, references = _pair(sketches, edges, tolerance)
        carried = keys[references]
        later, earlier = pairs.T
        links = np.empty(len(pairs), LINK)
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
        # An heir is the dropped document's number plus one, and then its own SUSPECT.
        self._heirs = np.zeros((_HEIR_SETS, _HEIR_WAYS, 1 + SUSPECT.itemsize // 8), np.int64)

    def decide(self, suspects: Array, links: Array) -> Array:
        """A LINK to a kept twin for each suspect that has one. Both come in the ranks' order."""
        edges = np.append(np.flatnonzero(firsts(links["later"])), len(links))
        rows = suspects.view(np.int64).reshape(-1, SUSPECT.itemsize // 8)
        earlier = links["earlier"].astype(np.int64)
        targets = np.stack([earlier, links["line"], links["equal"]], axis=1, dtype=np.int64)
        sets = (earlier + (earlier >> GROUP_SHIFT) * 40503) % _HEIR_SETS
        numbers = self._numbers(rows[:, 0]), self._numbers(earlier)
        twins = _decide(
            rows, edges, targets, sets, *numbers, self._dropped, self._heirs, self._tolerance
        )
        dropped = twins[:, 0] >= 0
        found = np.empty(np.count_nonzero(dropped), LINK)
        found["later"] = suspects["rank"][dropped]
        found["earlier"], found["line"], found["equal"] = twins[dropped].T
        return found

    def _numbers(self, ranks: Ints) -> Ints:
        return np.asarray(self._starts[group_of(ranks)] + (ranks & ROW_MASK))


def _distance(one: Ints, other: Ints) -> np.int64:
    total = np.uint64(0)
    for at in range(len(one)):
        # The compiler knows this way of counting bits, and makes one instruction of it.
        bits = np.uint64(one[at] ^ other[at])
        bits -= bits >> np.uint64(1) & _ODD
        bits = (bits & _PAIRS) + (bits >> np.uint64(2) & _PAIRS)
        total += (bits + (bits >> np.uint64(4)) & _NIBBLES) * _BYTES >> np.uint64(56)
    return np.int64(total)


@compiled
def _pair(sketches: Ints, edges: Ints, tolerance: int) -> tuple[Ints, Ints]:
    """The rows that are linked, and the last bucket's references."""
    pairs = np.empty((len(sketches) * _LINKS, 2), np.int64)
    references, leading = np.empty(_REFERENCES, np.int64), np.empty(_REFERENCES, np.bool_)
    count = known = 0
    for bucket in range(len(edges) - 1):
        known = 0
        for member in range(edges[bucket], edges[bucket + 1]):
            allowed = tolerance if sketches[member, -1] else 0
            linked, distinct = 0, True
            for at in range(known):
                # Where there is no room, a link to one that itself has links adds little.
                if linked and known >= _ROOMY and not leading[at]:
                    continue
                distance = _distance(sketches[member], sketches[references[at]])
                distinct &= bool(distance)
                if distance <= allowed and linked < _LINKS:
                    pairs[count, 0], pairs[count, 1] = member, references[at]
                    count, linked = count + 1, linked + 1
            if distinct and known < (_ROOMY if linked else _REFERENCES):
                references[known], leading[known] = member, not linked
                known += 1
    return pairs[:count], references[:known]


@compiled
def _decide(
    suspects: Ints,
    edges: Ints,
    targets: Ints,
    sets: Ints,
    numbers: Ints,
    target_numbers: Ints,
    dropped: Array,
    heirs: Ints,
    tolerance: int,
) -> Ints:
    """For each suspect, its twin's rank and line and whether they are equal, or else -1."""
    twins = np.full((len(suspects), 3), -1, np.int64)
    for at in range(len(suspects)):
        suspect, twin, links = suspects[at], twins[at], range(edges[at], edges[at + 1])
        for link in links:
            number = target_numbers[link]
            if not dropped[number >> 3] >> (number & 7) & 1:
                twin[0], twin[1], twin[2] = targets[link, 0], targets[link, 1], targets[link, 2]
                break
        for link in links:
            for heir in heirs[sets[link]]:
                inherits = twin[0] < 0 and heir[0] == target_numbers[link] + 1
                if inherits and _distance(suspect[2:], heir[3:]) <= tolerance:
                    twin[0], twin[1], twin[2] = heir[1], heir[2], 0
        if twin[0] >= 0:
            dropped[numbers[at] >> 3] |= 1 << (numbers[at] & 7)
            continue
        for link in links:
            # The set's oldest heir makes room, which bounds the memory.
            own = heirs[sets[link]]
            for way in range(_HEIR_WAYS - 1, 0, -1):
                for word in range(own.shape[1]):
                    own[way, word] = own[way - 1, word]
            own[0, 0] = target_numbers[link] + 1
            for word in range(len(suspect)):
                own[0, 1 + word] = suspect[word]
    return twins
