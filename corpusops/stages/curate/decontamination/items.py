"""An evaluation set as hashes of its 8-grams, and the loop that looks for them in documents.

An item's own words are those that lie in none of the wording that many items share. A document
holds the item if its 8-grams cover more than half of those words, and at least eight or all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes

GRAM_WORDS = 8
MANY = 5
"""Wording counts for nothing once so many different items have it, or over two thirds of all."""

ITEM = np.dtype(
    [("stop", "<i8"), ("line", "<i8"), ("file", "<i4"), ("needed", "<i4"), ("copies", "<i8")]
)
"""Where an item's words stop, where it came from, and how many of its own words must be covered.

`copies` counts the items with the same words. `needed` is 0 for one that cannot be looked for.
"""

# Each word has the 8-gram that starts at it, with these in its lowest bits.
_SOUGHT, _OWN, _FLAGS = np.uint64(1), np.uint64(2), np.uint64(3)
_ONE, _SIX, _LOW_SIX = np.uint64(1), np.uint64(6), np.uint64(63)
_COMMON = 2
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Items(NamedTuple):
    rows: NDArray[np.void]
    """An ITEM for each item."""
    grams: Hashes

    @property
    def protected(self) -> int:
        return int(self.rows["copies"][self.rows["needed"] > 0].sum())


def index_items(words: Words, files: Ints, lines: Ints) -> Items:
    rows = np.zeros(words.documents, ITEM)
    rows["stop"], rows["file"], rows["line"] = words.edges[1:], files, lines
    grams, count = words.grams(GRAM_WORDS), words.documents
    digests = np.empty(count, np.uint64)
    _digest(words.hashes, words.edges, count, digests)
    _, distinct, copies = np.unique(digests, return_index=True, return_counts=True)
    rows["copies"][distinct] = copies
    sought = np.sort(distinct[np.diff(words.edges)[distinct] >= GRAM_WORDS])
    starts, stops = words.edges[sought], words.edges[sought + 1]

    # Equal grams come together by sorting, with each one's place in its lowest bits.
    places = np.uint64(2 ** len(grams).bit_length() - 1)
    states, packed = np.zeros(len(grams), np.uint8), np.empty(len(grams), np.uint64)
    packed = packed[: _pack(grams, starts, stops, len(sought), int(places), packed, states)]
    packed.sort()
    many = min(MANY, max(2, 2 * len(sought) // 3 + 1))
    _weigh(packed, len(packed), int(places), grams, words.edges, count, many, states)
    own = np.zeros(len(sought), np.int64)
    grams &= ~_FLAGS
    _flag(states, starts, stops, len(sought), grams, own)
    rows["needed"][sought] = np.maximum(own // 2 + 1, np.minimum(own, GRAM_WORDS)) * (own > 0)
    return Items(rows, grams)


class Detector:
    """Finds the items of one set in documents. It is for one thread."""

    def __init__(self, items: Items) -> None:
        self.rows, self._grams = items
        self._edges = np.append(0, items.rows["stop"])
        self._needed = items.rows["needed"].astype(np.int64)
        # A filter that fits the processor's cache turns away nearly all grams of a corpus.
        self._bits = max(16, (len(items.grams) * 3 // 2).bit_length())
        self._filter = np.zeros(2 ** (self._bits - 2), np.uint64)
        self._table = np.zeros(2**self._bits, np.uint32)
        _insert(self._grams, len(self._grams), self._bits, self._filter, self._table)
        # Each of these holds the number of the document that last touched it, so none is cleared.
        self._covered_in = np.zeros(len(items.grams), np.uint32)
        self._counted_in, self._counts = np.zeros((2, len(items.rows)), np.uint32)
        self._seen = 0

    def find(self, words: Words, grams: Hashes) -> Ints:
        """A row for each document and item that it holds, by document."""
        room = 1024
        while True:
            if self._seen + words.documents >= 2**32:
                self._covered_in[:] = self._counted_in[:] = self._seen = 0
            found = np.empty((room, 2), np.int64)
            count = _detect(
                *(grams, words.edges, words.documents, self._seen + 1),
                *(self._bits, self._filter, self._table),
                *(self._grams, self._edges, self._needed, len(self._needed)),
                *(self._covered_in, self._counted_in, self._counts, found, room),
            )
            self._seen += words.documents
            if count <= room:
                return found[:count]
            room = count


def _item_at(edges: Ints, items: int, place: int) -> int:
    low, high = 0, items
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if edges[middle] <= place else (low, middle)
    return low


def _slot(gram: np.uint64, bits: int) -> np.int64:
    return np.int64(gram >> np.uint64(64 - bits))


def _mask(gram: np.uint64) -> np.uint64:
    """Three bits of the filter's word for this gram."""
    first = gram >> np.uint64(2)
    second = first >> _SIX
    return (
        _ONE << (first & _LOW_SIX)
        | _ONE << (second & _LOW_SIX)
        | _ONE << (second >> _SIX & _LOW_SIX)
    )


@compiled
def _digest(hashes: Hashes, edges: Ints, items: int, digests: Hashes) -> int:
    for item in range(items):
        digest = _ONE
        for at in range(edges[item], edges[item + 1]):
            digest = digest * _MULTIPLIER + (hashes[at] ^ hashes[at] >> np.uint64(29))
        digests[item] = digest
    return 0


@compiled
def _pack(
    grams: Hashes,
    starts: Ints,
    stops: Ints,
    items: int,
    places: int,
    packed: Hashes,
    states: NDArray[np.uint8],
) -> int:
    count = 0
    for item in range(items):
        for at in range(starts[item], stops[item] - GRAM_WORDS + 1):
            packed[count], states[at] = grams[at] & ~np.uint64(places) | np.uint64(at), 1
            count += 1
    return count


@compiled
def _weigh(
    packed: Hashes,
    count: int,
    places: int,
    grams: Hashes,
    edges: Ints,
    items: int,
    many: int,
    states: NDArray[np.uint8],
) -> int:
    """Marks each gram that many items share, and unmarks each that an item has had before."""
    start, low = 0, np.uint64(places)
    while start < count:
        stop = start + 1
        while stop < count and packed[stop] ^ packed[start] <= low:
            stop += 1
        if stop - start == 1:
            start = stop
            continue
        # A few other grams may share the first one's high bits. They go to the back, for later.
        gram, same = grams[packed[start] & low], start
        for at in range(start, stop):
            if grams[packed[at] & low] == gram:
                packed[same], packed[at] = packed[at], packed[same]
                same += 1
        holders = first = beyond = 0
        for at in range(start, same):
            place = int(np.int64(packed[at] & low))
            if first <= place < beyond:
                states[place] = 0
            elif holders < many:
                item = _item_at(edges, items, place)
                holders, first, beyond = holders + 1, edges[item], edges[item + 1]
        if holders == many:
            for at in range(start, same):
                states[packed[at] & low] = _COMMON
        start = same
    return 0


@compiled
def _flag(
    states: NDArray[np.uint8], starts: Ints, stops: Ints, items: int, grams: Hashes, own: Ints
) -> int:
    for item in range(items):
        # An item that is all shared wording, in a combination of its own, takes a second turn.
        for turn in range(2):
            sought = common = -GRAM_WORDS
            for at in range(starts[item], stops[item]):
                if states[at] == 1:
                    sought, grams[at] = at, grams[at] | _SOUGHT
                elif states[at] == _COMMON and not turn:
                    common = at
                if at - sought < GRAM_WORDS <= at - common:
                    own[item], grams[at] = own[item] + 1, grams[at] | _OWN
            if own[item]:
                break
    return 0


@compiled
def _insert(grams: Hashes, count: int, bits: int, sieve: Hashes, table: NDArray[np.uint32]) -> int:
    for at in range(count):
        if grams[at] & _SOUGHT:
            slot = _slot(grams[at], bits)
            sieve[slot >> 2] |= _mask(grams[at])
            while table[slot]:
                slot = slot + 1 & (1 << bits) - 1
            table[slot] = at + 1
    return 0


@compiled
def _detect(
    grams: Hashes,
    edges: Ints,
    documents: int,
    first_mark: int,
    bits: int,
    sieve: Hashes,
    table: NDArray[np.uint32],
    item_grams: Hashes,
    item_edges: Ints,
    needed: Ints,
    items: int,
    covered_in: NDArray[np.uint32],
    counted_in: NDArray[np.uint32],
    counts: NDArray[np.uint32],
    found: Ints,
    room: int,
) -> int:
    count = 0
    for document in range(documents):
        mark = first_mark + document
        for at in range(edges[document], edges[document + 1] - GRAM_WORDS + 1):
            slot, mask = _slot(grams[at], bits), _mask(grams[at])
            if sieve[slot >> 2] & mask != mask:
                continue
            while table[slot]:
                place = int(np.int64(table[slot])) - 1
                slot = slot + 1 & (1 << bits) - 1
                if item_grams[place] ^ grams[at] > _FLAGS:
                    continue
                item = _item_at(item_edges, items, place)
                if counted_in[item] != mark:
                    counted_in[item], counts[item] = mark, 0
                for word in range(place, place + GRAM_WORDS):
                    if item_grams[word] & _OWN and covered_in[word] != mark:
                        covered_in[word] = mark
                        counts[item] += 1
                        if counts[item] == needed[item]:
                            if count < room:
                                found[2 * count], found[2 * count + 1] = document, item
                            count += 1
    return count
