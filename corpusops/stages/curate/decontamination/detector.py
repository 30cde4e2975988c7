"""Looking for the items of one evaluation set in documents."""

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.stages.curate.decontamination.items import GRAM_WORDS, Items, item_at, place_mask
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes

_ONE, _BIT = np.uint64(1), np.uint64(63)
_FIRST, _SECOND, _THIRD = np.uint64(27), np.uint64(32), np.uint64(37)


class Detector:
    """It is for one thread.

    A gram's first bits are its slot. Each slot has a word of a Bloom filter, which turns away
    nearly all the grams of a corpus, and the place where its sought grams start.
    """

    def __init__(self, items: Items) -> None:
        self.rows, self._sought, self._words = items
        self._edges = np.append(0, items.rows["stop"])
        self._needed = items.rows["needed"].astype(np.int64)
        bits = max(15, (len(items.sought) // 8).bit_length())
        self._shift = 64 - bits
        self._filter, self._starts = np.zeros(2**bits, np.uint64), np.zeros(2**bits + 1, np.uint32)
        _insert(items.sought, len(items.sought), self._shift, self._filter, self._starts)
        self._starts.cumsum(out=self._starts)
        # These hold the number of the document that last touched them, so they need no clearing.
        self._covered_in = np.zeros(len(items.words), np.uint32)
        self._counted_in = np.zeros(len(items.rows), np.uint32)
        self._counts = np.zeros(len(items.rows), np.uint32)
        self._seen = 0

    def find(self, words: Words, grams: Hashes) -> Ints:
        """A row for each document and item that it holds, by document."""
        passed = np.empty(len(grams), np.uint8)
        _sift(grams, len(grams), self._shift, self._filter, passed)
        places = np.flatnonzero(passed.view(np.bool_))
        room = 1024
        while True:
            if self._seen + words.documents >= 2**32:
                self._covered_in[:] = self._counted_in[:] = self._seen = 0
            found = np.empty((room, 2), np.int64)
            documents = grams, places, len(places), words.edges, self._seen + 1
            index = self._shift, self._starts, self._sought, place_mask(len(self._words))
            items = self._words, self._edges, self._needed, len(self._needed)
            marks = self._covered_in, self._counted_in, self._counts
            held = _cover(*documents, *index, *items, *marks, found, room)
            self._seen += words.documents
            if held <= room:
                return found[:held]
            room = held


def _bits(gram: np.uint64) -> np.uint64:
    """Three bits of the filter's word, chosen by bits of the gram that no place overwrites."""
    first, second, third = gram >> _FIRST & _BIT, gram >> _SECOND & _BIT, gram >> _THIRD & _BIT
    return _ONE << first | _ONE << second | _ONE << third


@compiled
def _insert(
    sought: Hashes, count: int, shift: int, sieve: Hashes, sizes: NDArray[np.uint32]
) -> int:
    for at in range(count):
        slot = np.int64(sought[at] >> np.uint64(shift))
        sieve[slot] |= _bits(sought[at])
        sizes[slot + 1] += 1
    return 0


@compiled
def _sift(grams: Hashes, count: int, shift: int, sieve: Hashes, passed: NDArray[np.uint8]) -> int:
    """With no branch, so that the processor waits for many words of the filter at once."""
    for at in range(count):
        bits = _bits(grams[at])
        passed[at] = sieve[grams[at] >> np.uint64(shift)] & bits == bits
    return 0


@compiled
def _cover(
    grams: Hashes,
    places: Ints,
    count: int,
    edges: Ints,
    first_mark: int,
    shift: int,
    starts: NDArray[np.uint32],
    sought: Hashes,
    mask: int,
    words: NDArray[np.uint32],
    item_edges: Ints,
    needed: Ints,
    items: int,
    covered_in: NDArray[np.uint32],
    counted_in: NDArray[np.uint32],
    counts: NDArray[np.uint32],
    found: Ints,
    room: int,
) -> int:
    held = document = 0
    for at in range(count):
        while edges[document + 1] <= places[at]:
            document += 1
        if places[at] + GRAM_WORDS > edges[document + 1]:
            continue
        gram, mark = grams[places[at]], first_mark + document
        slot = np.int64(gram >> np.uint64(shift))
        for entry in range(np.int64(starts[slot]), np.int64(starts[slot + 1])):
            place = int(np.int64(sought[entry]) & mask)
            if sought[entry] ^ gram > np.uint64(mask) or words[place] ^ np.uint32(gram) > 1:
                continue
            item = item_at(item_edges, items, place)
            if counted_in[item] != mark:
                counted_in[item], counts[item] = mark, 0
            for word in range(place, place + GRAM_WORDS):
                if words[word] & 1 and covered_in[word] != mark:
                    covered_in[word] = mark
                    counts[item] += 1
                    if counts[item] == needed[item]:
                        if held < room:
                            found[2 * held], found[2 * held + 1] = document, item
                        held += 1
    return held
