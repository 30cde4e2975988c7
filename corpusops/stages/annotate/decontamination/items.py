"""An evaluation set as an index of its 8-grams and of its fields.

An item's own words are those that lie in none of the wording that many items share. A document
holds the item if its 8-grams cover more than half of those words, and at least eight or all. Four
of them must be telling, or over half of those that are: neither a number nor a word just said.

A puzzle is an item that its words cannot tell. It is sought whole, with each symbol as a word.
"""

import string
import zlib
from collections import Counter
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of
from corpusops.stages.annotate.decontamination import loops
from corpusops.stages.annotate.decontamination.fields import FIELD, Fields, digests_of, index_fields
from corpusops.stages.annotate.decontamination.loops import GRAM_WORDS, STEM_WORDS, TELLING_WORDS
from corpusops.stages.annotate.decontamination.storing import ItemsFiles, load_array
from corpusops.store.store import Store
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes, letters
from corpusops.words.texts import TextReader

MANY = 5
"""Wording counts for nothing once so many different items have it, or over two thirds of all."""

ITEM = np.dtype([(name, "<i8") for name in ("stop", "line", "file", "copies", "needed", "telling")])
"""Where an item's words stop, where it came from, and how many of its own words must be covered.

`copies` counts the items with the same words and symbols. `telling` is 0 for one that its words
cannot tell.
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
    each = list(map(str.encode, chain.from_iterable(fields)))
    apart, counts = reader.words(each), np.array(list(map(len, fields)) or [0] * len(texts))
    # Most texts are just their fields, and need not be tokenized again.
    same = b" ".join(texts).replace(b"\n", b" ") == b" ".join(each).replace(b"\n", b" ")
    words = Words(apart.hashes, apart.edges[edges_of(counts)]) if same else reader.words(texts)
    # Puzzles that differ only in their symbols are different items, and share all their wording.
    symbols = b"\xff".join(texts).translate(None, _NO_SYMBOLS).split(b"\xff")
    return words.grams(STEM_WORDS), Hashed(
        loops.telling_words(*words, _numbers()),
        np.diff(words.edges),
        digests_of(words) + np.fromiter(map(zlib.crc32, symbols), np.uint64),
        counts,
        apart.hashes,
        np.diff(apart.edges),
        _count_telling(apart),
    )


def _count_telling(words: Words) -> Ints:
    return np.diff(np.append(0, loops.telling_words(*words, _numbers()).cumsum())[words.edges])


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
    sieve = loops.sieve_of(stems, edges)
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
    rows["telling"][chosen] = np.minimum(telling // 2 + 1, TELLING_WORDS) * (telling > 0)
    apart = Words(hashed.field_words, edges_of(hashed.field_lengths))
    owners = np.arange(len(rows)).repeat(hashed.field_counts)
    fields = index_fields(apart, hashed.field_telling, owners, chosen[telling > 0], many)
    lowest = np.arange(len(sieve), dtype=np.uint64) << loops.shift_of(sieve)
    slots = np.append(sought.searchsorted(lowest), len(sought)).astype(np.uint32)
    return Items(rows, sought, slots, sieve, words), fields


def index_puzzles(
    reader: TextReader, rows: NDArray[np.void], texts: list[bytes], firsts: list[str]
) -> tuple[Fields, Hashes]:
    """With a sieve of their words. A first field is enough, unless another item has it too."""
    items = np.flatnonzero((rows["telling"] == 0) & (rows["copies"] > 0))
    items = items[np.diff(rows["stop"], prepend=0)[items] >= GRAM_WORDS]
    holders = Counter(firsts if len(items) else ())
    own = [at for at in items if firsts and holders[firsts[at]] <= rows["copies"][at]]
    sought = [*(texts[at] for at in items), *(firsts[at].encode() for at in own)]
    words, marks = reader.words(sought), reader.words(sought, symbols=bool(sought))
    telling, numbers = _count_telling(marks), np.arange(len(sought))
    sizes, with_symbols = np.diff(words.edges), np.diff(marks.edges)
    wanted = numbers[(sizes >= GRAM_WORDS) & (with_symbols > sizes) & (telling >= TELLING_WORDS)]
    puzzles = index_fields(marks, telling, numbers, wanted, len(sought) + 1)
    puzzles.rows["item"] = np.array([*items, *own], np.int64)[wanted]
    return puzzles, loops.sieve_of(words.grams(STEM_WORDS), words.edges)


def load_index(store: Store, files: ItemsFiles) -> tuple[Items, Fields, Fields, Hashes]:
    types = [ITEM, "<u8", "<u4", "<u8", "<u4", *[FIELD, "<u8", "<i8", "<u8", "<u8"] * 2, "<u8"]
    own = [load_array(store, one).view(kind) for one, kind in zip(files, types, strict=True)]
    return Items._make(own[:5]), Fields._make(own[5:10]), Fields._make(own[10:15]), own[15]
