"""The loops that count, over UTF-8. Words, lines and paragraphs are compared by 64-bit hashes.

Text gives a processor little to predict, so the inner loops compute where they could branch. Their
indexes are unsigned, which spares a check for negatives.
"""

from typing import Any

import numpy as np

from corpusops.formats.arrays import Array
from corpusops.words.compiling import compiled

STRETCH = 2**20
"""Repeats are sought within this many bytes, or lines, at a time, which keeps memory level."""

u64: Any = np.uint64
_ONE, _ODD, _BASE = u64(1), u64(0x9E3779B97F4A7C15), u64(0x5BD1E995)
_BYTES = np.random.RandomState(0).randint(0, 2**64, 256, u64)
_STOP_WORDS = tuple(
    u64(sum(code * int(_BASE) ** place for place, code in enumerate(word[::-1])) % 2**64)
    for word in (b"the", b"be", b"to", b"of", b"and", b"that", b"have", b"with")
)
_CHAR, _LETTER, _DIGIT, _CHARS = 1, 2**21, 2**42, 2**21 - 1
_TALLY = np.array([0, *(_CHAR + one for one in (_LETTER, _LETTER, _DIGIT, *[0] * 12))])
"""What each class of character adds to the three counts that share one number."""


@compiled
def count(text: Array, edges: Array, tables: Any, counts: Array, grams: Array) -> None:
    """Fills a row for each text between `edges`. A ratio's field in `counts` gets its dividend."""
    size = min(edges[-1] - edges[0], STRETCH) + 2
    keys, numbers = np.empty((2, size), u64), np.empty((3, size), np.int64)
    table = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(8 * size, np.uint32)
    for row in range(len(counts)):
        rest = document = text[edges[row] : edges[row + 1]]
        while len(rest):
            rest = rest[_count_lines(rest, tables, keys, numbers, table, counts[row]) :]
        while len(document):
            end = _stretch(document)
            words = _count_words(document[:end], tables, keys[0], numbers, counts[row])
            _count_grams(words, keys[0], numbers, table, grams[row])
            document = document[end:]


@compiled
def _decode(text: Array, at: int) -> tuple[Any, Any]:
    """The code point there, up to the tables' last, and where the next one starts."""
    code = u64(text[at])
    if code < 0x80:
        return code, at + _ONE
    size = u64(2 + (code >= 0xE0) + (code >= 0xF0))
    code &= u64(0x7F) >> size
    for more in range(at + _ONE, at + size):
        code = code << u64(6) | u64(text[more] & 63)
    return min(code, u64(0x3FFFF)), at + size


@compiled
def _back(text: Array, at: Any) -> Any:
    """Where the character before that place starts."""
    at -= _ONE
    while text[at] & 0xC0 == 0x80:
        at -= _ONE
    return at


@compiled
def _count_lines(
    text: Array, tables: Any, keys: Array, numbers: Array, table: Any, counts: Any
) -> Any:
    """Counts a stretch of lines, and their paragraphs. Returns how many bytes that took."""
    (classes, terminal, _), sizes, has_text = tables, numbers[:2], numbers[2]
    at, limit, lines, paragraphs, is_open = u64(0), u64(len(text)), 0, 0, False
    while at < limit and lines < STRETCH:
        start, key, size = at, u64(0), 0
        while at < limit and text[at] != 10:
            key = key * u64(5) + _BYTES[text[at]]
            size += text[at] & 0xC0 != 0x80
            at += _ONE
        end, at = at, at + _ONE
        if size and text[end - _ONE] == 13:
            end, size, key = end - _ONE, size - 1, key - _BYTES[13]
        else:
            key *= u64(5)
        counts.lines += 1
        counts.line_chars += size
        counts.newlines_per_word += at <= limit
        if size:
            if not is_open:
                keys[1, paragraphs], sizes[1, paragraphs], paragraphs = 0, -1, paragraphs + 1
            keys[0, lines], sizes[0, lines] = _join(key, key), size
            keys[1, paragraphs - 1] = _join(keys[1, paragraphs - 1], key)
            sizes[1, paragraphs - 1] += size + 1
            first, start = _decode(text, start)
            while not classes[first] and start < end:
                first, start = _decode(text, start)
            has_text[lines], lines = classes[first] != 0, lines + 1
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
        is_open = size > 0
    counts.filled_lines += lines
    counts.paragraphs += paragraphs
    for line, first in enumerate(_match(keys[0], lines, table)[:lines]):
        counts.repeated_lines += first != line
        counts.repeated_line_chars += (first != line) * sizes[0, line]
        counts.repeated_text_chars += (first != line) * sizes[0, line] * has_text[line]
    for paragraph, first in enumerate(_match(keys[1], paragraphs, table)[:paragraphs]):
        counts.repeated_paragraphs += first != paragraph
        counts.repeated_paragraph_chars += (first != paragraph) * sizes[1, paragraph]
    return at


@compiled
def _stretch(text: Array) -> int:
    """How many bytes to take next: all, or up to a space, or else up to a whole character."""
    if len(text) <= STRETCH:
        return len(text)
    for end in range(STRETCH, 0, -1):
        if text[end] <= 32:
            return end
    return int(np.int64(_back(text, u64(STRETCH))))


@compiled
def _count_words(text: Array, tables: Any, keys: Array, numbers: Array, counts: Any) -> Any:
    """Leaves each word's hash in `keys`, and in numbers[0] the tally of the words before it."""
    (classes, _, cuts), tallies, limit = tables, numbers[0], u64(len(text))
    at = word = window = key = following = u64(0)
    tally = 0
    # A character is placed when the next is known. A space takes the place of the word to come.
    while at <= limit:
        code, tally = following, tally + _TALLY[window & u64(15)]
        following, at = _decode(text, at) if at < limit else (u64(32), at + _ONE)
        window = (window << u64(4) | u64(classes[following])) & u64(0xFFFF)
        word += u64(cuts[window]) >> _ONE
        key = (key & ((u64(cuts[window]) & _ONE) - _ONE)) * _BASE + code
        keys[word], tallies[word + _ONE] = key, tally
    words, tallies[0] = np.int64(word) + (window & u64(0xF0) != 0), 0
    spelled = characters = lettered = hashes = ellipses = stops = 0
    for each in range(words):
        own = tallies[each + 1] - tallies[each]
        spelled += own >= _LETTER
        characters += own & _CHARS if own >= _LETTER else 0
        lettered += own & (_DIGIT - 1) >= _LETTER
        hashes += keys[each] == u64(35)
        ellipses += keys[each] == u64(0x2026)
    # In a loop of its own, the processor compares several words at a step.
    for bit, stop_word in enumerate(_STOP_WORDS):
        for each in range(words):
            stops |= (keys[each] == stop_word) << bit
    for each in range(words):
        # A run of dots is one word, and each three of them are an ellipsis.
        dots, length = u64(0), tallies[each + 1] - tallies[each]
        if (length >= 3) & (length < _LETTER):
            for _dot in range(length):
                dots = dots * _BASE + u64(46)
            ellipses += length // 3 * (keys[each] == dots)
    counts.words_and_marks += words
    counts.words += spelled
    counts.mean_word_length += characters
    counts.letter_words += lettered
    counts.hashes_per_word += hashes
    counts.ellipses_per_word += ellipses
    counts.stop_words |= stops
    return words


@compiled
def _match(keys: Array, length: int, table: tuple[Array, Array, Array]) -> Array:
    """Returns where each key first stands. There table[1] says how often it stands."""
    (firsts, times, slots), bits = table, 1
    while 1 << bits < 4 * length:
        bits += 1
    slots[: 1 << bits], times[:length] = 0xFFFFFFFF, 0
    for at in range(length):
        slot = keys[at] >> u64(64 - bits)
        first = min(u64(slots[slot]), u64(at))
        while keys[first] != keys[at]:
            slot = (slot + _ONE) & u64((1 << bits) - 1)
            first = min(u64(slots[slot]), u64(at))
        slots[slot] = firsts[at] = first
        times[first] += 1
    return firsts


@compiled
def _count_grams(words: int, keys: Array, numbers: Array, table: Any, grams: Array) -> None:
    """Adds the characters in the commonest 2- to 4-gram, and in repeated 5- to 10-grams.

    An n-gram can repeat only where two repeated (n-1)-grams overlap, so each round is shorter.
    """
    tallies, seen, places = numbers[0], numbers[1], numbers[2]
    times, length = table[1], words - 1
    for at in range(length):
        places[at], keys[at] = at, _join(keys[at], keys[at + 1])
    for n in range(2, min(words, 10) + 1):
        firsts = _match(keys, length, table)
        if n <= 4:
            most, place = 1, 0
            for at in range(length):
                if times[at] > most:
                    most, place = times[at], places[at]
            grams[n - 2] += most * (((tallies[place + n] - tallies[place]) & _CHARS) + n - 1)
        else:
            # The first occurrence is free, and the search goes on after each repeat's end.
            seen[:length] = resume = 0
            for at in range(length):
                if places[at] >= resume:
                    if seen[firsts[at]]:
                        resume = places[at] + n
                        grams[n - 2] += (tallies[resume] - tallies[places[at]]) & _CHARS
                    seen[firsts[at]] = 1
        kept, key, follows = u64(0), u64(0), -1
        for at in range(length):
            place, last, key = places[at], key, keys[at]
            repeats = times[firsts[at]] > 1
            places[kept], keys[kept] = place - 1, last * _ODD + key
            kept += u64(repeats & (place == follows))
            follows = (place + 1) * repeats
        length = int(np.int64(kept))


@compiled
def _join(left: Any, right: Any) -> Any:
    return ((left ^ left >> u64(29)) * _ODD + right) * _ODD
