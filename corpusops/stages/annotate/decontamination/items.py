"""An evaluation set as an index of its 8-grams.

An item's own words are those that lie in none of the wording that many items share. A document
holds the item if its 8-grams cover more than half of those words, and at least eight or all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.stages.annotate.decontamination import loops
from corpusops.stages.annotate.decontamination.loops import GRAM_WORDS, STEM_WORDS, shift_of
from corpusops.stages.annotate.decontamination.storing import ItemsFiles, load_array
from corpusops.store.store import Store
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
    digests = loops.item_digests(words.hashes, words.edges)
    return Hashed(words.grams(STEM_WORDS), np.diff(words.edges), digests)


def place_mask(words: int) -> int:
    return (1 << words.bit_length()) - 1


def index_items(hashed: Hashed, files: Ints, lines: Ints) -> Items:
    """Overwrites `hashed.stems`, whose memory then holds `sought`."""
    stems, lengths, digests = hashed
    edges, rows = np.append(0, lengths.cumsum()), np.zeros(len(lengths), ITEM)
    sieve = np.zeros(2 ** max(15, (len(stems) // 10).bit_length()), np.uint64)
    loops.fill_sieve(sieve, shift_of(sieve), stems, edges)
    rows["stop"], rows["file"], rows["line"] = edges[1:], files, lines
    _, distinct, copies = np.unique(digests, return_index=True, return_counts=True)
    rows["copies"][distinct] = copies
    chosen = np.sort(distinct[lengths[distinct] >= GRAM_WORDS])
    starts, stops, items = edges[chosen], edges[chosen + 1], len(chosen)
    words, states = np.zeros(len(stems), np.uint32), np.zeros(len(stems), np.uint8)
    loops.note_grams(stems, starts, stops, words, states)
    places = place_mask(len(stems))
    packed = loops.pack_grams(stems, starts, stops, places)
    packed.sort()
    many = min(MANY, max(2, 2 * items // 3 + 1))
    sought = loops.rare_grams(packed, places, words, edges, many, states)
    own = loops.mark_own_words(states, starts, stops, words)
    rows["needed"][chosen] = np.maximum(own // 2 + 1, np.minimum(own, GRAM_WORDS)) * (own > 0)
    return Items(rows, sought, _slots(sought, sieve), sieve, words)


def _slots(sought: Hashes, sieve: Hashes) -> NDArray[np.uint32]:
    sizes = np.zeros(len(sieve) + 1, np.uint32)
    loops.count_slots(sought, shift_of(sieve), sizes)
    return sizes.cumsum(out=sizes)


def load_items(store: Store, files: ItemsFiles) -> Items:
    typed = zip(files, (ITEM, "<u8", "<u4", "<u8", "<u4"), strict=True)
    return Items(*(load_array(store, one).view(dtype) for one, dtype in typed))
