"""The loop that compares each candidate with the kept documents of its buckets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.words.compiling import compiled

RANK, LINE, NUM_TOKENS, TEXT, DIGEST, _SKETCH = range(6)
"""What is known of a document. A kept one's record goes on with these."""
_LAST_MET, _PLAIN, _WITH_SYMBOLS, _SHINGLES, _WIDTH, _BITMAP = range(7, 13)
_WIDEST = 64
"""A bitmap's most words. Each word of a narrower one is the xor of two of a wider one's."""
LONGEST_RECORD = _BITMAP + _WIDEST
_KEY, _RECORD, _NEXT, ENTRY = range(4)
"""An entry of the hash table of buckets, which stands among the records."""
_SCRAMBLE = 0x2545F4914F6CDD1D


class Candidates(NamedTuple):
    """In the order of their ranks. The kth has the shingles [starts[k], stops[k]) of each array."""

    known: Ints
    is_new: NDArray[np.bool_]
    """False for a document that an earlier build has kept."""
    buckets: Ints
    joins: Ints
    meets: Ints
    plain: Ints
    plain_spans: Ints
    with_symbols: Ints
    symbol_spans: Ints
    """Empty but for a document that is largely symbols."""


class Kept(NamedTuple):
    """The shingles stand apart, as a record alone settles most comparisons."""

    heads: Ints
    records: Ints
    shingles: Ints
    ends: Ints
    """How much of `records` and of `shingles` is in use."""


@compiled
def _distinct(shingles: Ints) -> tuple[Ints, Ints]:
    """Each once, and a hash table of them."""
    size = 4
    while size < 3 * len(shingles):
        size *= 2
    table, distinct, count = np.zeros(size, np.int64), np.empty(len(shingles), np.int64), 0
    for shingle in shingles:
        slot = _slot(table, shingle | 1)
        if not table[slot]:
            table[slot] = distinct[count] = shingle | 1
            count += 1
    return distinct[:count], table


@compiled
def _slot(table: Ints, shingle: int) -> np.uint64:
    last = np.uint64(len(table) - 1)
    slot = np.uint64(shingle >> 20) & last
    while table[slot] and table[slot] != shingle:
        slot = slot + np.uint64(1) & last
    return slot


@compiled
def _jaccard(count: int, table: Ints, others: Ints) -> float:
    shared = 0
    for shingle in others:
        shared += table[_slot(table, shingle)] != 0
    return shared / (count + len(others) - shared)


@compiled
def _bits_apart(one: Ints, other: Ints) -> int:
    total = 0
    for at in range(len(one)):
        bits = np.uint64(one[at] ^ other[at])
        bits -= bits >> np.uint64(1) & np.uint64(0x5555555555555555)
        pairs = np.uint64(0x3333333333333333)
        bits = (bits & pairs) + (bits >> np.uint64(2) & pairs)
        bits = bits + (bits >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
        total += int(bits * np.uint64(0x0101010101010101) >> np.uint64(56))
    return total


@compiled
def _bitmaps(shingles: Ints) -> Ints:
    """The one of each width is at [width, 2 * width)."""
    bitmaps = np.zeros(2 * _WIDEST, np.int64)
    for shingle in shingles:
        bitmaps[_WIDEST + (shingle >> 7 & _WIDEST - 1)] ^= 1 << (shingle >> 1 & 63)
    for at in range(_WIDEST - 1, 0, -1):
        bitmaps[at] = bitmaps[2 * at] ^ bitmaps[2 * at + 1]
    return bitmaps


@compiled
def _head(heads: Ints, key: int) -> int:
    return (key * _SCRAMBLE >> 24) & len(heads) - 1


@compiled
def _enter(heads: Ints, kept: Ints, key: int, record: int, end: int, size: int) -> tuple[int, bool]:
    """Put a record in a bucket. Returns the new end of `kept`, and whether there was room."""
    count, longest, entry = 0, 0, heads[_head(heads, key)]
    while entry:
        if kept[entry + _KEY] == key:
            count += 1
            if not longest or _is_before(kept, kept[longest + _RECORD], kept[entry + _RECORD]):
                longest = entry
        entry = kept[entry + _NEXT]
    if count < size:
        kept[end + _KEY], kept[end + _RECORD] = key, record
        kept[end + _NEXT], heads[_head(heads, key)] = heads[_head(heads, key)], end
        return end + ENTRY, True
    if _is_before(kept, record, kept[longest + _RECORD]):
        kept[longest + _RECORD] = record
        return end, True
    return end, False


@compiled
def _is_before(kept: Ints, one: int, other: int) -> bool:
    return bool((kept[one + NUM_TOKENS], one) < (kept[other + NUM_TOKENS], other))


@compiled
def compare(
    given: Candidates, threshold: float, sketch_bits: int, bucket_size: int, so_far: Kept
) -> tuple[Ints, NDArray[np.float64]]:
    """For each candidate, its twin's record or 0, and their similarity, which is 2 if they are
    equal. The others are added to those kept `so_far`.
    """
    heads, kept, shingles, ends = so_far
    twins, similarities = np.zeros(len(given.known), np.int64), np.zeros(len(given.known))
    for at, known in enumerate(given.known):
        plain, table = _distinct(given.plain[given.plain_spans[at, 0] : given.plain_spans[at, 1]])
        start, stop = given.symbol_spans[at]
        with_symbols, symbols_table = _distinct(given.with_symbols[start:stop])
        bitmaps = _bitmaps(plain)
        for bucket in given.buckets[at]:
            for pool in given.meets[at]:
                entry = (
                    heads[_head(heads, bucket ^ pool)]
                    if bucket and pool and given.is_new[at]
                    else 0
                )
                while entry:
                    key, record, entry = (
                        kept[entry + _KEY],
                        kept[entry + _RECORD],
                        kept[entry + _NEXT],
                    )
                    if key != bucket ^ pool or kept[record + _LAST_MET] == known[RANK]:
                        continue
                    other, count = kept[record:], kept[record + _PLAIN]
                    other[_LAST_MET] = known[RANK]
                    if (
                        other[DIGEST] == known[DIGEST]
                        and other[TEXT] == known[TEXT]
                        and other[NUM_TOKENS] == known[NUM_TOKENS]
                    ):
                        similarity = 2.0
                    elif (
                        not (count and len(plain))
                        or _bits_apart(known[_SKETCH:], other[_SKETCH:]) > sketch_bits
                    ):
                        continue
                    else:
                        # Each shingle flips a bit, so at least so many are in only one document.
                        bitmap = bitmaps[other[_WIDTH] : 2 * other[_WIDTH]]
                        apart, both = _bits_apart(bitmap, other[_BITMAP:]), count + len(plain)
                        if (both - apart) / (both + apart) < threshold:
                            continue
                        others = shingles[other[_SHINGLES] :]
                        similarity = _jaccard(len(plain), table, others[:count])
                        if similarity >= threshold and len(with_symbols) and other[_WITH_SYMBOLS]:
                            others = others[count:][: other[_WITH_SYMBOLS]]
                            similarity = min(
                                similarity, _jaccard(len(with_symbols), symbols_table, others)
                            )
                    if similarity >= threshold and (similarity, -record) > (
                        similarities[at],
                        -twins[at],
                    ):
                        twins[at], similarities[at] = record, similarity
        if twins[at]:
            continue
        record, first = ends
        width = min(max(len(table) // 32, 1), _WIDEST)
        own, end, is_needed = kept[record:], record + _BITMAP + width, False
        own[:_LAST_MET], own[_LAST_MET], own[_SHINGLES], own[_WIDTH] = known, -1, first, width
        own[_PLAIN], own[_WITH_SYMBOLS] = len(plain), len(with_symbols)
        own[_BITMAP:][:width] = bitmaps[width : 2 * width]
        for bucket in given.buckets[at]:
            for pool in given.joins[at]:
                if bucket and pool:
                    end, entered = _enter(heads, kept, bucket ^ pool, record, end, bucket_size)
                    is_needed |= entered
        if is_needed:
            shingles[first:][: len(plain)] = plain
            shingles[first + len(plain) :][: len(with_symbols)] = with_symbols
            ends[0], ends[1] = end, first + len(plain) + len(with_symbols)
    return twins, similarities
