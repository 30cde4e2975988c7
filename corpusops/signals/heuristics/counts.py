"""The loops that count, over UTF-8. Words, lines and paragraphs are compared by 64-bit hashes.

Text gives a processor little to predict, so the inner loops compute where they could branch. Their
indexes are unsigned, which spares a check for negatives.
"""

from collections import namedtuple
from typing import Any

import numpy as np
from numpy import uint64 as u64
from numpy.typing import NDArray

from corpusops.signals.heuristics.characters import Characters
from corpusops.words.compiling import compiled

Array = NDArray[Any]

_NAMES = """
    characters newlines hashes ellipses words_and_marks words word_characters letter_words stop_bits
    lines bullet_lines ellipsis_lines filled_lines repeated_lines repeated_line_characters
    text_lines punctuated_lines short_lines repeated_text_characters
    paragraphs repeated_paragraphs repeated_paragraph_characters
"""
COUNTS = np.dtype([*((name, np.int64) for name in _NAMES.split()), ("grams", np.int64, (11,))])
"""A filled line has a character, and a text line one that is no space. `grams` is indexed by n."""
STRETCH = 2**20
"""Repeats are sought within this many bytes, or lines, at a time, which keeps memory level."""
Scratch = namedtuple("Scratch", "keys sizes flags places firsts times slots")

_ODD = u64(0x9E3779B97F4A7C15)
_ONE = u64(1)
_BYTES = np.random.RandomState(0).randint(0, 2**64, 256, u64)
_STOP_WORDS = tuple(
    u64(sum(code * int(_ODD) ** place for place, code in enumerate(word[::-1])) % 2**64)
    for word in (b"the", b"be", b"to", b"of", b"and", b"that", b"have", b"with")
)
_LETTERS, _DIGITS = 0b0110, 0b1000
"""The bits of those classes of characters."""


def count(text: Array, edges: Array, tables: Characters) -> Array:
    """The COUNTS of each document, of which the kth is text[edges[k] : edges[k + 1]]."""
    size = min(int(np.diff(edges).max(initial=0)), STRETCH) + 2
    small = (np.empty(length, np.uint32) for length in (*[size] * 4, 16 * size))
    scratch = Scratch(np.empty(size, u64), np.empty(size, u64), *small)
    counts = np.zeros(len(edges) - 1, COUNTS)
    _count(text, edges, tables, scratch, np.empty((2, size), u64), counts)
    return counts


@compiled
def _count(
    text: Array, edges: Array, tables: Characters, scratch: Scratch, spare: Array, counts: Array
) -> None:
    for row in range(len(counts)):
        start, end = edges[row], edges[row + 1]
        _count_bytes(text[start:end], counts[row])
        while start < end:
            start += _count_lines(text[start:end], tables, scratch, spare[0], spare[1], counts[row])
        start = edges[row]
        while start < end:
            stop = start + _stretch(text[start:end])
            words = _count_words(text[start:stop], tables, scratch, counts[row])
            _count_grams(words, scratch, counts[row].grams)
            start = stop


@compiled
def _count_bytes(text: Array, counts: Any) -> None:
    characters = newlines = hashes = ellipses = dots = 0
    for at in range(len(text)):
        characters += text[at] & 0xC0 != 0x80
        newlines += text[at] == 10
        hashes += text[at] == 35
    for at in range(len(text) - 2):
        ellipses += (text[at] == 0xE2) & (text[at + 1] == 0x80) & (text[at + 2] == 0xA6)
        dots += (text[at] == 46) & (text[at + 1] == 46) & (text[at + 2] == 46)
    if dots:
        run = 0
        for byte in text:
            run = run + 1 if byte == 46 else 0
            if run == 3:
                ellipses, run = ellipses + 1, 0
    counts.characters, counts.newlines = characters, newlines
    counts.hashes, counts.ellipses = hashes, ellipses


@compiled
def _decode(text: Array, at: u64) -> tuple[u64, u64]:
    """The code point there, up to the tables' last, and where the next one starts."""
    lead = u64(text[at])
    if lead < 0x80:
        return lead, at + _ONE
    code = lead << u64(6) | u64(text[at + _ONE] & 63)
    if lead < 0xE0:
        return code & u64(0x7FF), at + u64(2)
    code = code << u64(6) | u64(text[at + u64(2)] & 63)
    if lead < 0xF0:
        return code & u64(0xFFFF), at + u64(3)
    code = code << u64(6) | u64(text[at + u64(3)] & 63)
    return min(code & u64(0x1FFFFF), u64(0x3FFFF)), at + u64(4)


@compiled
def _back(text: Array, at: u64) -> u64:
    """Where the character before that place starts."""
    at -= _ONE
    while text[at] & 0xC0 == 0x80:
        at -= _ONE
    return at


@compiled
def _count_lines(
    text: Array, tables: Characters, scratch: Scratch, keys: Array, sizes: Array, counts: Any
) -> int:
    """Counts a stretch of lines, and their paragraphs. Returns how many bytes that took."""
    classes, terminal, _ = tables
    line_keys, line_sizes, has_text, _, firsts, times, slots = scratch
    at, limit, lines, paragraphs, is_open = u64(0), u64(len(text)), 0, 0, False
    while at < limit and lines < STRETCH:
        start, key, size = at, u64(0), 0
        while at < limit and text[at] != 10:
            key = key * u64(5) + _BYTES[text[at]]
            size += text[at] & 0xC0 != 0x80
            at += _ONE
        end, at = at, at + _ONE
        if end > start and text[end - _ONE] == 13:
            end, size, key = end - _ONE, size - 1, key - _BYTES[13]
        else:
            key *= u64(5)
        counts.lines += 1
        if not size:
            is_open = False
            continue
        key = (key ^ key >> u64(32)) * _ODD
        if is_open:
            keys[paragraphs - 1] = (keys[paragraphs - 1] + key) * _ODD
            sizes[paragraphs - 1] += u64(size + 1)
        else:
            keys[paragraphs], sizes[paragraphs] = key * _ODD, size
            paragraphs, is_open = paragraphs + 1, True
        first, start = _decode(text, start)
        while not classes[first] and start < end:
            first, start = _decode(text, start)
        line_keys[lines], line_sizes[lines], has_text[lines] = key, size, classes[first] != 0
        lines += 1
        if classes[first]:
            end = _back(text, end)
            last = _decode(text, end)[0]
            counts.text_lines += 1
            counts.short_lines += size <= 30
            counts.punctuated_lines += terminal[last]
            counts.bullet_lines += (first == 0x2022) | (first == 45)
            while not classes[last]:
                end = _back(text, end)
                last = _decode(text, end)[0]
            dots = end >= 2 and last == text[end - _ONE] == text[end - u64(2)] == 46
            counts.ellipsis_lines += dots or last == 0x2026
    counts.filled_lines += lines
    counts.paragraphs += paragraphs
    _match(line_keys, lines, firsts, times, slots)
    for line in range(lines):
        if firsts[line] != line:
            counts.repeated_lines += 1
            counts.repeated_line_characters += line_sizes[line]
            counts.repeated_text_characters += line_sizes[line] * has_text[line]
    _match(keys, paragraphs, firsts, times, slots)
    for paragraph in range(paragraphs):
        if firsts[paragraph] != paragraph:
            counts.repeated_paragraphs += 1
            counts.repeated_paragraph_characters += sizes[paragraph]
    return np.int64(at)  # type: ignore[return-value]


@compiled
def _stretch(text: Array) -> int:
    """How many bytes to take next: all, or up to a space, or else up to a whole character."""
    if len(text) <= STRETCH:
        return len(text)
    for end in range(STRETCH, 0, -1):
        if text[end] <= 32:
            return end
    return np.int64(_back(text, u64(STRETCH)))  # type: ignore[return-value]


@compiled
def _count_words(text: Array, tables: Characters, scratch: Scratch, counts: Any) -> int:
    """Leaves each word's hash in `keys`, and in `sizes` the characters of the words before it."""
    classes, _, cuts = tables
    keys, sizes, flags = scratch[:3]
    at = word = window = key = size = seen = code = following = u64(0)
    limit = u64(len(text))
    # A character is placed when the next is known. A space takes the place of the word to come.
    while at <= limit:
        code = following
        following, at = _decode(text, at) if at < limit else (u64(32), at + _ONE)
        kind = window & u64(15)
        window = (window << u64(4) | u64(classes[following])) & u64(0xFFFF)
        cut = u64(cuts[window])
        word += cut >> _ONE
        keep = (cut & _ONE) - _ONE
        key = (key & keep) * _ODD + code
        seen = seen & keep | _ONE << kind
        size += u64(kind != 0)
        keys[word], flags[word], sizes[word + _ONE] = key, seen, size
    words = np.int64(word) + (seen > 1)
    sizes[0] = spelled = characters = lettered = stops = 0
    for each in range(words):
        is_spelled = flags[each] & (_LETTERS | _DIGITS) != 0
        spelled += is_spelled
        characters += np.int64(sizes[each + 1] - sizes[each]) * is_spelled
        lettered += flags[each] & _LETTERS != 0
        for bit in range(8):
            stops |= (keys[each] == _STOP_WORDS[bit]) << bit
    counts.words_and_marks += words
    counts.words += spelled
    counts.word_characters += characters
    counts.letter_words += lettered
    counts.stop_bits |= stops
    return words  # type: ignore[no-any-return]


@compiled
def _match(keys: Array, length: int, firsts: Array, times: Array, slots: Array) -> None:
    """Finds where each key first stands, and writes there how often it stands."""
    bits = 1
    while 1 << bits < 8 * length:
        bits += 1
    shift, mask = u64(64 - bits), u64((1 << bits) - 1)
    slots[: 1 << bits] = 0xFFFFFFFF
    times[:length] = 0
    for at in range(length):
        slot = keys[at] >> shift
        first = min(u64(slots[slot]), u64(at))
        while keys[first] != keys[at]:
            slot = (slot + _ONE) & mask
            first = min(u64(slots[slot]), u64(at))
        slots[slot] = firsts[at] = first
        times[first] += 1


@compiled
def _count_grams(words: int, scratch: Scratch, grams: Array) -> None:
    """Adds the characters in the commonest 2- to 4-gram, and in repeated 5- to 10-grams.

    An n-gram can repeat only where two repeated (n-1)-grams overlap, so each round is shorter.
    """
    keys, sizes, seen, places, firsts, times, slots = scratch
    length = max(words - 1, 0)
    for at in range(length):
        places[at], keys[at] = at, _join(keys[at], keys[at + 1])
    for n in range(2, min(words, 10) + 1):
        _match(keys, length, firsts, times, slots)
        if n <= 4:
            most, place = 1, u64(0)
            for at in range(length):
                if times[at] > most:
                    most, place = times[at], u64(places[at])
            grams[n] += most * (np.int64(sizes[place + u64(n)] - sizes[place]) + n - 1)
        else:
            # The first occurrence is free, and the search goes on after each repeat's end.
            seen[:length] = 0
            resume = total = u64(0)
            for at in range(length):
                place, first = u64(places[at]), firsts[at]
                if place >= resume:
                    if seen[first]:
                        resume = place + u64(n)
                        total += sizes[resume] - sizes[place]
                    seen[first] = 1
            grams[n] += np.int64(total)
        kept = u64(0)
        for at in range(length - 1):
            repeats = (times[firsts[at]] > 1) & (times[firsts[at + 1]] > 1)
            stays = repeats & (places[at] + 1 == places[at + 1])
            places[kept], keys[kept] = places[at], _join(keys[at], keys[at + 1])
            kept += u64(stays)
        length = np.int64(kept)  # type: ignore[assignment]


@compiled
def _join(left: u64, right: u64) -> u64:
    return ((left ^ left >> u64(29)) * _ODD + right) * _ODD
