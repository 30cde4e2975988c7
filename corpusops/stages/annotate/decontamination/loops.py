"""The compiled loops that index an evaluation set's grams, and look for them in documents.

The sieve is a Bloom filter that turns away nearly all of a corpus's grams. A large set's does not
fit the processor's cache, so each look is slow. It therefore holds stems, which are runs of 6
words. A gram of 8 words has three stems, and one of those starts at a multiple of 3. So a look at
every third stem of a text misses no gram.
"""

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.words.compiling import compiled
from corpusops.words.letters import Hashes

GRAM_WORDS = 8
STEM_WORDS = 6
TELLING_WORDS = 4

_SOUGHT, _COMMON = 1, 2
_OWN, _TELLS = 1, 2
_STRIDE = GRAM_WORDS - STEM_WORDS + 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ONE, _BIT, _SECOND, _THIRD = np.uint64(1), np.uint64(63), np.uint64(6), np.uint64(12)


@compiled
def _gram_at(stems: Hashes, at: int) -> np.uint64:
    """A hash of the 8 words from a place on, made of its first and its last stem."""
    return np.uint64(stems[at] * _MULTIPLIER + stems[at + _STRIDE - 1])


@compiled
def shift_of(sieve: Hashes) -> np.uint64:
    """How far to shift a hash to get its slot: one of as many as the filter has words."""
    return np.uint64(64 - round(np.log2(len(sieve))))


@compiled
def _bits(stem: np.uint64) -> np.uint64:
    """Three bits of the filter's word."""
    first, second, third = stem & _BIT, stem >> _SECOND & _BIT, stem >> _THIRD & _BIT
    return _ONE << first | _ONE << second | _ONE << third


@compiled
def sieve_of(stems: Hashes, edges: Ints) -> Hashes:
    """Of the items that lie between `edges`."""
    sieve = np.zeros(2 ** max(15, int(np.log2(len(stems) / 5 + 1))), np.uint64)
    shift = shift_of(sieve)
    for item in range(len(edges) - 1):
        if edges[item + 1] - edges[item] < GRAM_WORDS:
            continue
        for stem in stems[edges[item] : edges[item + 1] - STEM_WORDS + 1]:
            sieve[stem >> shift] |= _bits(stem)
    return sieve


@compiled
def candidate_places(sieve: Hashes, stems: Hashes) -> Ints:
    """The places where a gram of the set may start, in rising order.

    With no branch, so that the processor waits for many words of the filter at once.
    """
    passed, kept, shift = 0, 0, shift_of(sieve)
    looks = (len(stems) + _STRIDE - 1) // _STRIDE
    hits, places = np.empty(looks, np.int64), np.empty(looks * _STRIDE, np.int64)
    # The shorter this loop is, the more of its reads are under way together.
    for look in range(looks):
        hits[look] = sieve[stems[look * _STRIDE] >> shift]
    for look in range(looks):
        found = np.uint64(hits[look])
        hits[passed] = look * _STRIDE
        passed += not _bits(stems[look * _STRIDE]) & ~found
    for hit in range(passed):
        # A gram that has this stem also has the one before it, the one after it, or both.
        at = hits[hit]
        before, after = stems[max(at - 1, 0)], stems[min(at + 1, len(stems) - 1)]
        left = (at > 0) & (not _bits(before) & ~sieve[before >> shift])
        right = not _bits(after) & ~sieve[after >> shift]
        places[kept] = at - 2
        kept += left
        places[kept] = at - 1
        kept += left & right
        places[kept] = at
        kept += right
    return places[:kept]


@compiled
def telling_words(hashes: Hashes, edges: Ints, numbers: Hashes) -> NDArray[np.bool_]:
    """Those that are none of the sorted `numbers`, nor any of the 7 words before them."""
    telling, maybe = np.ones(len(hashes), np.bool_), np.zeros(2**19, np.bool_)
    maybe[numbers >> np.uint64(45)] = True
    for text in range(len(edges) - 1):
        for at in range(edges[text], edges[text + 1]):
            word, repeats = hashes[at], False
            for earlier in hashes[max(edges[text], at - GRAM_WORDS + 1) : at]:
                repeats |= earlier == word
            if maybe[word >> np.uint64(45)]:
                repeats |= numbers[np.searchsorted(numbers[:-1], word)] == word
            telling[at] = not repeats
    return telling


@compiled
def pack_grams(
    stems: Hashes,
    starts: Ints,
    stops: Ints,
    places: int,
    words: NDArray[np.uint32],
    states: NDArray[np.uint8],
) -> Hashes:
    """The grams, each with its place, written over the front of `stems`."""
    count = 0
    for item in range(len(starts)):
        for at in range(starts[item], stops[item] - GRAM_WORDS + 1):
            gram = _gram_at(stems, at)
            words[at], states[at] = np.uint32(gram), _SOUGHT
            stems[count] = gram & ~np.uint64(places) | np.uint64(at)
            count += 1
    return stems[:count]


@compiled
def rare_grams(
    packed: Hashes,
    places: int,
    words: NDArray[np.uint32],
    edges: Ints,
    many: int,
    states: NDArray[np.uint8],
) -> Hashes:
    """Takes out of `packed` the grams that many items share, and an item's repeats."""
    start, kept, count, low = 0, 0, len(packed), np.uint64(places)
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
                item = np.searchsorted(edges, place, "right") - 1
                holders, first, beyond = holders + 1, edges[item], edges[item + 1]
        for at in range(start, same):
            if holders == many:
                states[packed[at] & low] = _COMMON
            elif states[packed[at] & low]:
                packed[kept] = packed[at]
                kept += 1
        start = same
    return packed[:kept]


@compiled
def mark_own_words(
    states: NDArray[np.uint8],
    telling: NDArray[np.bool_],
    starts: Ints,
    stops: Ints,
    words: NDArray[np.uint32],
) -> Ints:
    """Returns how many each item has, and how many of those are telling."""
    own = np.zeros((2, len(starts)), np.int64)
    for item in range(len(starts)):
        # One whose own words tell nothing takes a second turn, with the shared words beside them.
        for turn in range(2):
            sought = common = -GRAM_WORDS
            count = told = 0
            for at in range(starts[item], stops[item]):
                sought = at if states[at] == _SOUGHT else sought
                common = at if states[at] == _COMMON and not turn else common
                is_own = (at - sought < GRAM_WORDS) & (at - common >= GRAM_WORDS)
                words[at] = words[at] & ~(_OWN | _TELLS) | is_own * _OWN | telling[at] * _TELLS
                count, told = count + is_own, told + (is_own & telling[at])
            own[0, item], own[1, item] = count, told
            if told:
                break
    return own


@compiled
def held_items(
    stems: Hashes,
    places: Ints,
    edges: Ints,
    first_mark: int,
    sieve: Hashes,
    starts: NDArray[np.uint32],
    sought: Hashes,
    mask: int,
    words: NDArray[np.uint32],
    item_edges: Ints,
    items: NDArray[np.void],
    covered_in: NDArray[np.uint32],
    progress: Ints,
) -> Ints:
    """Rows of a document, an item that it holds, and a range of its words. A pair may recur."""
    held: list[int] = []
    document, shift = 0, shift_of(sieve)
    for at in range(len(places)):
        while edges[document + 1] <= places[at]:
            document += 1
        if places[at] + GRAM_WORDS > edges[document + 1]:
            continue
        gram, mark = _gram_at(stems, places[at]), first_mark + document
        slot = np.int64(gram >> shift)
        for entry in range(np.int64(starts[slot]), np.int64(starts[slot + 1])):
            place = int(np.int64(sought[entry]) & mask)
            if sought[entry] ^ gram > np.uint64(mask) or words[place] ^ np.uint32(gram) > 3:
                continue
            item = np.searchsorted(item_edges, place, "right") - 1
            start = places[at] - edges[document]
            # The document's mark, the words and telling words that it still lacks, and its start.
            own = progress[item]
            if own[0] != mark:
                own[0], own[3] = mark, start
                own[1], own[2] = items[item]["needed"], items[item]["telling"]
            for word in range(place, place + GRAM_WORDS):
                if words[word] & _OWN and covered_in[word] != mark:
                    covered_in[word] = mark
                    own[1] -= 1
                    own[2] -= (words[word] & _TELLS) > 0
            if own[1] <= 0 and own[2] <= 0 and items[item]["telling"]:
                held.extend((document, int(item), own[3], start + GRAM_WORDS))
    return np.array(held, np.int64).reshape(-1, 4)
