"""An evaluation set as an index of its 8-grams.

An item's own words are those that lie in none of the wording that many items share. A document
holds the item if its 8-grams cover more than half of those words, and at least eight or all.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.stages.annotate.decontamination.sieve import (
    GRAM_WORDS,
    STEM_WORDS,
    gram_at,
    make_sieve,
    shift_of,
)
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes

MANY = 5
"""Wording counts for nothing once so many different items have it, or over two thirds of all."""

ITEM = np.dtype(
    [("stop", "<i8"), ("line", "<i8"), ("file", "<i4"), ("needed", "<i4"), ("copies", "<i8")]
)
"""Where an item's words stop, where it came from, and how many of its own words must be covered.

`copies` counts the items with the same words. `needed` is 0 for one that cannot be looked for.
"""

_SOUGHT, _COMMON = 1, 2
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Items(NamedTuple):
    rows: NDArray[np.void]
    """An ITEM for each item."""
    sought: Hashes
    """The grams to look for, sorted. The bits under `place_mask` hold each one's place instead."""
    slots: NDArray[np.uint32]
    """Where in `sought` the grams of each slot start. A gram's first bits are its slot."""
    sieve: Hashes
    words: NDArray[np.uint32]
    """For each place, the low half of its gram. The last bit says whether it is an own word."""

    @property
    def protected(self) -> int:
        return int(self.rows["copies"][self.rows["needed"] > 0].sum())


class Hashed(NamedTuple):
    """Some items, back to back."""

    stems: Hashes
    lengths: Ints
    digests: Hashes


def hash_items(words: Words) -> Hashed:
    digests = np.empty(words.documents, np.uint64)
    _digest(words.hashes, words.edges, words.documents, digests)
    return Hashed(words.grams(STEM_WORDS), np.diff(words.edges), digests)


def place_mask(words: int) -> int:
    return (1 << words.bit_length()) - 1


def index_items(hashed: Hashed, files: Ints, lines: Ints) -> Items:
    """Overwrites `hashed.stems`, whose memory then holds `sought`."""
    stems, lengths, digests = hashed
    edges, rows = np.append(0, lengths.cumsum()), np.zeros(len(lengths), ITEM)
    with ThreadPoolExecutor(1) as pool:
        making = pool.submit(make_sieve, stems, edges)
        rows["stop"], rows["file"], rows["line"] = edges[1:], files, lines
        _, distinct, copies = np.unique(digests, return_index=True, return_counts=True)
        rows["copies"][distinct] = copies
        chosen = np.sort(distinct[lengths[distinct] >= GRAM_WORDS])
        starts, stops, items = edges[chosen], edges[chosen + 1], len(chosen)
        words, states = np.zeros(len(stems), np.uint32), np.zeros(len(stems), np.uint8)
        _note(stems, starts, stops, items, words, states)
        places, sieve = place_mask(len(stems)), making.result()
        packed = stems[: _pack(stems, starts, stops, items, places)]
        packed.sort()
        many = min(MANY, max(2, 2 * items // 3 + 1))
        sought = packed[
            : _weigh(packed, len(packed), places, words, edges, len(rows), many, states)
        ]
        slots = pool.submit(_slots, sought, sieve)
        own = np.zeros(items, np.int64)
        _mark_own(states, starts, stops, items, words, own)
    rows["needed"][chosen] = np.maximum(own // 2 + 1, np.minimum(own, GRAM_WORDS)) * (own > 0)
    return Items(rows, sought, slots.result(), sieve, words)


def _slots(sought: Hashes, sieve: Hashes) -> NDArray[np.uint32]:
    sizes = np.zeros(len(sieve) + 1, np.uint32)
    _count_slots(sought, len(sought), shift_of(sieve), sizes)
    return sizes.cumsum(out=sizes)


def item_at(edges: Ints, items: int, place: int) -> int:
    low, high = 0, items
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if edges[middle] <= place else (low, middle)
    return low


@compiled
def _digest(hashes: Hashes, edges: Ints, items: int, digests: Hashes) -> int:
    for item in range(items):
        digest = _MULTIPLIER
        for at in range(edges[item], edges[item + 1]):
            digest = digest * _MULTIPLIER + (hashes[at] ^ hashes[at] >> np.uint64(29))
        digests[item] = digest
    return 0


@compiled
def _note(
    stems: Hashes,
    starts: Ints,
    stops: Ints,
    items: int,
    words: NDArray[np.uint32],
    states: NDArray[np.uint8],
) -> int:
    for item in range(items):
        for at in range(starts[item], stops[item] - GRAM_WORDS + 1):
            words[at], states[at] = np.uint32(gram_at(stems, at)), _SOUGHT
    return 0


@compiled
def _pack(stems: Hashes, starts: Ints, stops: Ints, items: int, places: int) -> int:
    """Puts the grams, each with its place, at the front of `stems`. Returns how many."""
    count = 0
    for item in range(items):
        for at in range(starts[item], stops[item] - GRAM_WORDS + 1):
            stems[count] = gram_at(stems, at) & ~np.uint64(places) | np.uint64(at)
            count += 1
    return count


@compiled
def _weigh(
    packed: Hashes,
    count: int,
    places: int,
    words: NDArray[np.uint32],
    edges: Ints,
    items: int,
    many: int,
    states: NDArray[np.uint8],
) -> int:
    """Takes out the grams that many items share, and an item's repeats. Returns how many stay."""
    start, kept, low = 0, 0, np.uint64(places)
    while start < count:
        stop = start + 1
        while stop < count and packed[stop] ^ packed[start] <= low:
            stop += 1
        if stop - start == 1:
            packed[kept] = packed[start]
            start, kept = stop, kept + 1
            continue
        # A few other grams may share the first one's high bits. They go to the back, for later.
        gram, same = words[packed[start] & low], start
        for at in range(start, stop):
            if words[packed[at] & low] == gram:
                packed[same], packed[at] = packed[at], packed[same]
                same += 1
        holders = first = beyond = 0
        for at in range(start, same):
            place = int(np.int64(packed[at] & low))
            if first <= place < beyond:
                states[place] = 0
            elif holders < many:
                item = item_at(edges, items, place)
                holders, first, beyond = holders + 1, edges[item], edges[item + 1]
        for at in range(start, same):
            if holders == many:
                states[packed[at] & low] = _COMMON
            elif states[packed[at] & low]:
                packed[kept] = packed[at]
                kept += 1
        start = same
    return kept


@compiled
def _count_slots(sought: Hashes, count: int, shift: int, sizes: NDArray[np.uint32]) -> int:
    for at in range(count):
        sizes[np.int64(sought[at] >> np.uint64(shift)) + 1] += 1
    return 0


@compiled
def _mark_own(
    states: NDArray[np.uint8],
    starts: Ints,
    stops: Ints,
    items: int,
    words: NDArray[np.uint32],
    own: Ints,
) -> int:
    for item in range(items):
        # An item that is all shared wording, in a combination of its own, takes a second turn.
        for turn in range(2):
            sought = common = -GRAM_WORDS
            count = 0
            for at in range(starts[item], stops[item]):
                sought = at if states[at] == _SOUGHT else sought
                common = at if states[at] == _COMMON and not turn else common
                is_own = (at - sought < GRAM_WORDS) & (at - common >= GRAM_WORDS)
                words[at], count = words[at] & ~1 | is_own, count + is_own
            own[item] = count
            if count:
                break
    return 0
