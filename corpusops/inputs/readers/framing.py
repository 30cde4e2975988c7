"""Cutting a stream of bytes into chunks of whole records, without parsing them."""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.interface import NO_ENDS, Chunk, Damaged
from corpusops.inputs.readers.nesting import lists_in, marks_of
from corpusops.inputs.readers.quoting import places_of, quoting_of, without_escapes

CHUNK_BYTES = 4 * 2**20
"""Each batch pushes the tokenizer's tables out of the CPU's cache, so fewer are faster."""
CHUNK_RECORDS = 2**16
"""A record takes memory of its own once parsed, however short it is."""
MAX_RECORD_BYTES = 256 * 2**20
BOM = b"\xef\xbb\xbf"
ASK_QUOTES = "If its cells are never quoted, so that a quote is ordinary text, set `quotes: text`."
ASK_ESCAPE = r'If a backslash escapes its quotes, as Spark writes them, set `escape: "\\"`.'

Framing = Literal["line", "paragraph", "file", "separator", "array", "csv", "unquoted_csv"]
Read = Callable[[int], bytes]

_BLANK_LINE = re.compile(rb"\n(?:%b)?[^\S\n]*+(?=\n)" % BOM)


def cut_chunks(
    read: Read, framing: Framing, size: int, offset: int, mark: bytes = b"", escape: bytes = b""
) -> Iterator[Chunk]:
    """Chunks that tile the stream from `offset`, where a record starts, to its end.

    `mark` is a text's separator, a table's delimiter, or an array's key. `size` is a segment's.
    """
    data = b""
    step = min(CHUNK_BYTES, max(size, 2**14))
    while True:
        data, last = _extended(data, read, step, framing)
        ends = _ends(without_escapes(data, escape), framing, mark, offset == 0, last)
        if last and len(data) > (ends[-1] if len(ends) else 0):
            ends = np.append(ends, len(data))
        if len(ends):
            yield from _by_segment(data, ends, framing, offset, size)
            data, offset = data[ends[-1] :], offset + int(ends[-1])
        elif len(data) > MAX_RECORD_BYTES:
            if framing != "line":
                raise Damaged(
                    f"has a document of more than {MAX_RECORD_BYTES >> 20} MiB at byte {offset:,}"
                    + ", or a quote that is never closed" * (framing == "csv")
                )
            length, data = len(data), b""
            skipped, rest = skip_line(read)
            end = offset + length + skipped
            yield Chunk(offset // size, offset, end, int(rest is not None))
            data, offset = rest or b"", end
        if last:
            return


def _extended(data: bytes, read: Read, step: int, framing: Framing) -> tuple[bytes, bool]:
    """`data` and enough more to look for a record's end again, and whether the stream ended."""
    # Grown in place, so that a line at the limit is held once.
    buffer = io.BytesIO()
    held = buffer.write(data)
    while size := min(step, MAX_RECORD_BYTES + 1 - held):
        fresh = read(size)
        held += buffer.write(fresh)
        if len(fresh) < size:
            return buffer.getvalue(), True
        # Doubling keeps the time for a long record linear.
        if b"\n" in fresh if framing == "line" else held >= 2 * len(data):
            break
    return buffer.getvalue(), False


def skip_line(read: Read, limit: float = np.inf) -> tuple[int, bytes | None]:
    """Discard through the next line end: the bytes discarded, and those read beyond it.

    None in place of the latter means that the stream, or about `limit` bytes, ended first.
    """
    skipped = 0
    while skipped < limit and (data := read(2**16)):
        if end := data.find(b"\n") + 1:
            return skipped + end, data[end:]
        skipped += len(data)
    return skipped, None


def line_ends(data: bytes) -> Ints:
    return places_of(data, b"\n") + 1


def _ends(data: bytes, framing: Framing, mark: bytes, first: bool, last: bool) -> Ints:
    if framing in ("line", "unquoted_csv"):
        return line_ends(data)
    if framing == "paragraph":
        # Every blank line ends a record. The newline in front lets one at the very start match.
        return np.fromiter((match.end() for match in _BLANK_LINE.finditer(b"\n" + data)), np.int64)
    if framing == "separator":
        # A CR in front stays with the text, which loses it with its line ends.
        pattern = rb"\r?\n".join(map(re.escape, mark.split(b"\n"))).removeprefix(rb"\r?")
        return np.fromiter((match.end() for match in re.finditer(pattern, data)), np.int64)
    if framing == "csv":
        quoting = quoting_of(data, mark, len(BOM) * (first and data.startswith(BOM)))
        if last and quoting.inside[-1]:
            ask = ASK_ESCAPE if quoting.escaped.any() else ASK_QUOTES
            raise Damaged("is cut short, or has a quoted cell that is never closed", ask)
        return quoting.outside(places_of(data, b"\n")) + 1
    return _array_ends(data, mark.decode(), first, last) if framing == "array" else NO_ENDS


def _array_ends(data: bytes, key: str, first: bool, last: bool) -> Ints:
    """Records end at the array's own commas and brackets. What lies around it is a blank one."""
    start, ends = 0, [NO_ENDS]
    if first:
        if not (start := lists_in(data).get(key, 0) if key else data.index(b"[") + 1):
            if last:
                raise Damaged(f"has no list under the key {key!r}", ask_records(data))
            return NO_ENDS
        _check_whole(data[:start] + (b"]}" if key else b"]"))
        ends.append(np.array([start - 1]))
    for places, codes, depths in marks_of(data[start:], 1):
        inside = np.logical_and.accumulate(depths > 0)
        ends.append(places[inside & (depths == 1) & (codes == ord(","))] + start)
        if len(closed := places[~inside] + start):
            if last or not key:
                _check_whole((b'{"": [' if key else b"[") + data[closed[0] :])
                ends.append(closed[:1] if key else NO_ENDS)
            break
    else:
        if last:
            raise Damaged("starts as one JSON array, which is cut short or has an unclosed string")
    return np.concatenate(ends) + 1


def _check_whole(without_records: bytes) -> None:
    try:
        json.loads(without_records, strict=False)
    except (ValueError, RecursionError):
        raise Damaged("is not one whole JSON value, or has more after the array's end") from None


def ask_records(head: bytes) -> str:
    if keys := ", ".join(list(lists_in(head))[:10]):
        return f"If its records are a list under a key, set `records` to that one: {keys}."
    return "It has no list for `records` to name. Write a record on each line, as `jq -c` does."


def _by_segment(
    data: bytes, ends: Ints, framing: Framing, offset: int, segment_bytes: int
) -> Iterator[Chunk]:
    starts = np.append(0, ends[:-1])
    segments = (starts + offset) // segment_bytes
    # Much may have been read beyond a long record, and a chunk is tokenized as one batch.
    changes = np.diff(segments) | np.diff(starts // (2 * CHUNK_BYTES))
    changes |= np.diff(np.arange(len(starts)) // CHUNK_RECORDS)
    cuts = [0, *(np.flatnonzero(changes) + 1).tolist(), len(ends)]
    for first, stop in itertools.pairwise(cuts):
        start, end = int(starts[first]), int(ends[stop - 1])
        part = data[start:end]
        lines = stop - first - (part[-1] != 0x0A) if framing == "line" else part.count(b"\n")
        own_ends = ends[first:stop] - start
        yield Chunk(int(segments[first]), offset + start, offset + end, lines, part, own_ends)
