"""An evaluation set as an index of its 8-grams and of its fields.

An item's own words are those that lie in none of the wording that many items share. A document
holds the item if its 8-grams cover more than half of those words, and at least eight or all. Four
of them must be telling, or over half of those that are: neither a number nor a word just said.
"""

import string
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of
from corpusops.stages.annotate.decontamination import loops
from corpusops.stages.annotate.decontamination.fields import FIELD, Fields, index_fields
from corpusops.stages.annotate.decontamination.loops import GRAM_WORDS, STEM_WORDS, shift_of
from corpusops.stages.annotate.decontamination.storing import ItemsFiles, load_array
from corpusops.store.store import Store
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes, letters
from corpusops.words.texts import TextReader

MANY = 5
"""Wording counts for nothing once so many different items have it, or over two thirds of all."""

ITEM = np.dtype([(name, "<i8") for name in ("stop", "line", "file", "copies", "needed", "telling")])
"""Where an item's words stop, where it came from, and how many of its own words must be covered.

`copies` counts the items with the same words and symbols. `telling` is 0 for one that cannot be
looked for.
"""
_NO_SYMBOLS = (string.ascii_letters + string.digits + string.whitespace).encode()


class Items(NamedTuple):
    rows: NDArray[np.void]
    """An ITEM for each item."""
    sought: Hashes
    """The grams to look for, sorted. The bits under `place_mask` hold each one's place instead."""
    slots: NDArray[np.uint32]
    """Where in `sought` the grams of each slot start. A gram's first bits are its slot."""
    sieve: Hashes
    words: NDArray[np.uint32]
    """For each place, the low half of its gram. Two bits mark an own word and a telling one."""

    @property
    def protected(self) -> int:
        return int(self.rows["copies"][self.rows["telling"] > 0].sum())


class Hashed(NamedTuple):
    """Some items back to back, and then their fields."""

    telling: NDArray[np.bool_]
    lengths: Ints
    digests: Hashes
    field_counts: Ints
    field_words: Hashes
    field_lengths: Ints
    field_telling: Ints


def hash_items(
    reader: TextReader, texts: list[bytes], fields: list[list[str]]
) -> tuple[Hashes, Hashed]:
    """With the items' stems. `fields` is empty where each text is its one field."""
    words = reader.words(texts)
    apart = reader.words([one.encode() for own in fields for one in own])
    # Puzzles that differ only in their symbols are different items, and share all their wording.
    symbols = np.array([zlib.crc32(one.translate(None, _NO_SYMBOLS)) for one in texts], np.uint64)
    return words.grams(STEM_WORDS), Hashed(
        loops.telling_words(*words, _numbers()),
        np.diff(words.edges),
        loops.item_digests(*words) + symbols,
        np.array(list(map(len, fields)) or [0] * len(texts)),
        apart.hashes,
        np.diff(apart.edges),
        np.diff(np.append(0, loops.telling_words(*apart, _numbers()).cumsum())[apart.edges]),
    )


@cache
def _numbers() -> Hashes:
    """The words of up to four digits, sorted. A longer number is as rare as a word."""
    multipliers, digits = letters(False)[ord("0") : ord("9") + 1].T
    found = [digits]
    for _ in range(3):
        found.append((found[-1][:, None] * multipliers + digits).ravel())
    return np.sort(np.concatenate(found))


def place_mask(words: int) -> int:
    return (1 << words.bit_length()) - 1


def index_items(stems: Hashes, hashed: Hashed, files: Ints, lines: Ints) -> tuple[Items, Fields]:
    """Overwrites `stems`, whose memory then holds `sought`."""
    lengths, digests = hashed.lengths, hashed.digests
    edges, rows = edges_of(lengths), np.zeros(len(lengths), ITEM)
    sieve = np.zeros(2 ** max(15, (len(stems) // 10).bit_length()), np.uint64)
    loops.fill_sieve(sieve, shift_of(sieve), stems, edges)
    rows["stop"], rows["file"], rows["line"] = edges[1:], files, lines
    _, distinct, copies = np.unique(digests, return_index=True, return_counts=True)
    rows["copies"][distinct] = copies
    chosen = np.sort(distinct[lengths[distinct] >= GRAM_WORDS])
    starts, stops, items = edges[chosen], edges[chosen + 1], len(chosen)
    words, states = np.zeros(len(stems), np.uint32), np.zeros(len(stems), np.uint8)
    places = place_mask(len(stems))
    packed = loops.pack_grams(stems, starts, stops, places, words, states)
    packed.sort()
    many = min(MANY, max(2, 2 * items // 3 + 1))
    sought = loops.rare_grams(packed, places, words, edges, many, states)
    own, telling = loops.mark_own_words(states, hashed.telling, starts, stops, words)
    rows["needed"][chosen] = np.maximum(own // 2 + 1, np.minimum(own, GRAM_WORDS))
    rows["telling"][chosen] = np.minimum(telling // 2 + 1, loops.TELLING_WORDS) * (telling > 0)
    apart = Words(hashed.field_words, edges_of(hashed.field_lengths))
    owners = np.arange(len(rows)).repeat(hashed.field_counts)
    fields = index_fields(apart, hashed.field_telling, owners, chosen[telling > 0], many)
    return Items(rows, sought, _slots(sought, sieve), sieve, words), fields


def _slots(sought: Hashes, sieve: Hashes) -> NDArray[np.uint32]:
    sizes = np.zeros(len(sieve) + 1, np.uint32)
    loops.count_slots(sought, shift_of(sieve), sizes)
    return sizes.cumsum(out=sizes)


def load_items(store: Store, files: ItemsFiles) -> tuple[Items, Fields]:
    types = ITEM, "<u8", "<u4", "<u8", "<u4", FIELD, "<u8", "<i8", "<u8", "<u8"
    arrays = [load_array(store, one).view(kind) for one, kind in zip(files, types, strict=True)]
    return Items._make(arrays[:5]), Fields._make(arrays[5:])
