"""Finding an item by its fields: whole, side by side, and in any order.

A search starts only from an item's anchors. Those are its first field, or, where many items have
that one, its own fields. So shared wording in a document costs nothing. An anchor of 8 words or
more is sought only where one of the set's grams may start, and a shorter one everywhere.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of
from corpusops.stages.annotate.decontamination.loops import GRAM_WORDS, TELLING_WORDS
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes

LABEL_WORDS = 4
"""May stand between two fields. Half as many as the first field has may too."""

FIELD = np.dtype(
    [(name, "<u8") for name in ("hash", "power")]
    + [(name, "<i4") for name in ("item", "words", "telling", "leads")]
    + [(name, "<i4") for name in ("first", "stop", "gap", "words_needed", "telling_needed")],
    align=True,
)
"""The second line of numbers is its item's: which rows it has, and what a document must hold.

A field `leads` if no field before it is the item's own. A document must hold one that does.
"""
_BASE = np.uint64(0xD6E8FEB86659FD93)
_SHORT_WORDS = 3
"""The sieve has no run of fewer words but a whole anchor, as most such runs are common."""


class Fields(NamedTuple):
    rows: NDArray[np.void]
    keys: Hashes
    """A hash of most of each anchor's words, sorted."""
    anchors: Ints
    """For each key, its row."""
    short_sieve: Hashes
    """A bit for each key of a short anchor, and for the runs of words on the way to it."""
    long_sieve: Hashes


def index_fields(words: Words, telling: Ints, items: Ints, wanted: Ints, many: int) -> Fields:
    """Of the `wanted` items. `telling` and `items` have a number for each of the fields."""
    sizes, sums = np.diff(words.edges), _running_hashes(words.hashes)
    kept = np.isin(items, wanted) & (sizes > 0)
    starts, sizes, telling = words.edges[:-1][kept], sizes[kept], telling[kept]
    rows = np.zeros(len(sizes), FIELD)
    rows["item"], rows["words"], rows["telling"] = items[kept], sizes, telling
    rows["power"] = _BASE ** sizes.astype(np.uint64)
    rows["hash"] = sums[starts + sizes] - sums[starts] * rows["power"]
    _, owner, counts = np.unique(rows["item"], return_inverse=True, return_counts=True)
    _, same, holders = np.unique(rows["hash"], return_inverse=True, return_counts=True)
    edges, holders = edges_of(counts), holders[same]
    first, stop, own = edges[owner], edges[owner + 1], holders < many

    def of_item(reduction: np.ufunc, values: Ints) -> Ints:
        return np.asarray(reduction.reduceat(values, edges[:-1])[owner])

    # An item with no field of its own must stand whole, and is sought from its rarest.
    rarest, whole = of_item(np.minimum, holders), np.maximum(of_item(np.add, sizes), GRAM_WORDS)
    rows["first"], rows["stop"] = first, stop
    rows["leads"] = (own_before := own.cumsum() - own) == own_before[first]
    rows["gap"] = np.maximum(LABEL_WORDS, sizes[first] // 2)
    rows["words_needed"] = np.where(rarest < many, GRAM_WORDS, whole)
    rows["telling_needed"] = np.minimum(of_item(np.add, telling) // 2 + 1, TELLING_WORDS)
    is_first = first == np.arange(len(rows))
    anchors = np.flatnonzero(np.where(own[first], is_first, own | (holders == rarest)))
    keys, sieves, is_short = np.zeros(len(rows), np.uint64), [], sizes[anchors] < GRAM_WORDS
    for chosen, least in ((anchors[is_short], _SHORT_WORDS), (anchors[~is_short], GRAM_WORDS)):
        sieves.append(np.zeros(2 ** (4 * len(chosen)).bit_length(), np.uint64))
        keys[chosen] = _fill_sieve(sieves[-1], sums, starts[chosen], sizes[chosen], least)
    anchors = anchors[keys[anchors].argsort(kind="stable")]
    return Fields(rows, keys[anchors], anchors, *sieves)


def digests_of(words: Words) -> Hashes:
    sums = _running_hashes(words.hashes)[words.edges]
    return np.asarray(sums[1:] - sums[:-1] * _BASE ** np.diff(words.edges).astype(np.uint64))


def held_fields(fields: Fields, words: Words, gram_places: Ints) -> Ints:
    """Rows as `held_items` gives them."""
    if not len(fields.anchors):
        return np.empty((0, 4), np.int64)
    given = _running_hashes(words.hashes), words.edges, fields.rows, fields.keys, fields.anchors
    everywhere = np.arange(len(words.hashes) * (len(fields.short_sieve) > 1))
    long = _search(gram_places, GRAM_WORDS, fields.long_sieve, *given)
    return np.concatenate([long, _search(everywhere, 1, fields.short_sieve, *given)])


@compiled
def _running_hashes(words: Hashes) -> Hashes:
    """The n words from p on have the hash sums[p + n] - sums[p] * _BASE**n."""
    sums = np.zeros(len(words) + 1, np.uint64)
    for at, word in enumerate(words):
        sums[at + 1] = (sums[at] + word) * _BASE
    return sums


@compiled
def _bit_of(sieve: Hashes, key: np.uint64) -> tuple[np.uint64, np.uint64]:
    slot = key >> np.uint64(32) & np.uint64(len(sieve) - 1)
    return slot, np.uint64(1) << (key >> np.uint64(26) & np.uint64(63))


@compiled
def _longer(size: int) -> int:
    """Keys have only these sizes, so that a long field takes few bits of the sieve."""
    return size + 1 + size // 4


@compiled
def _fill_sieve(sieve: Hashes, sums: Hashes, starts: Ints, sizes: Ints, least: int) -> Hashes:
    keys = np.zeros(len(starts), np.uint64)
    for anchor, start in enumerate(starts):
        size = min(sizes[anchor], least)
        while size <= sizes[anchor]:
            keys[anchor] = sums[start + size] - sums[start] * _BASE ** np.uint64(size)
            slot, bit = _bit_of(sieve, keys[anchor])
            sieve[slot] |= bit
            size = _longer(size)
    return keys


@compiled
def _around(sums: Hashes, at: int, fields: NDArray[np.void], anchor: int) -> tuple[int, int]:
    """The words of a document that an item's fields take up, from its anchor `at` a place on.

    The range is empty if they are too few. A word counts once, and so does a field.
    """
    item, seen = fields[anchor], np.zeros(len(fields), np.bool_)
    reach = np.array([at, at + item["words"]])
    covered, words, telling, led = item["words"], 0, 0, False
    for side, step in ((1, 1), (0, -1)):
        place, seen[anchor] = reach[side], True
        limit = place + step * (fields["words"].sum() + item["gap"] * len(fields))
        while (place - reach[side]) * step <= item["gap"] and place != limit:
            for number, field in enumerate(fields):
                end = place + step * field["words"]
                low, high = min(place, end), max(place, end)
                if low < 0 or high >= len(sums):
                    continue
                if sums[high] - sums[low] * field["power"] == field["hash"]:
                    seen[number], gain = True, max(0, (end - reach[side]) * step)
                    covered += min(gain, field["words"])
                    reach[side] += step * gain
            place += step
    for field in fields[seen]:
        words, telling = words + field["words"], telling + field["telling"]
        led |= field["leads"] > 0
    enough = min(covered, words) >= item["words_needed"] and telling >= item["telling_needed"]
    return (reach[0], reach[1]) if enough and led else (at, at)


@compiled
def _search(
    places: Ints,
    least: int,
    sieve: Hashes,
    sums: Hashes,
    edges: Ints,
    rows: NDArray[np.void],
    keys: Hashes,
    anchors: Ints,
) -> Ints:
    held: list[int] = []
    document = 0
    for at in places:
        while edges[document + 1] <= at:
            document += 1
        start, stop = edges[document], edges[document + 1]
        size, raised, power = least, 0, np.uint64(1)
        while at + size <= stop:
            while raised < size:
                raised, power = raised + 1, power * _BASE
            key = sums[at + size] - sums[at] * power
            slot, bit = _bit_of(sieve, key)
            if sieve[slot] & bit:
                for entry in range(np.searchsorted(keys, key), np.searchsorted(keys, key, "right")):
                    row, field = anchors[entry], rows[anchors[entry]]
                    end = at + field["words"]
                    if end > stop or sums[end] - sums[at] * field["power"] != field["hash"]:
                        continue
                    own, text = rows[field["first"] : field["stop"]], sums[start : stop + 1]
                    low, high = _around(text, at - start, own, row - field["first"])
                    if high > low:
                        held.extend((document, int(np.int64(field["item"])), low, high))
            elif size >= _SHORT_WORDS:
                break
            size = _longer(size)
    return np.array(held, np.int64).reshape(-1, 4)
