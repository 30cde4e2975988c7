"""Cutting a stream of bytes into chunks of whole records, without parsing them."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.inputs.compression import Damaged

CHUNK_BYTES = 2**20
MAX_RECORD_BYTES = 256 * 2**20
BOM = b"\xef\xbb\xbf"

Framing = Literal["line", "paragraph", "file", "array"]
Read = Callable[[int], bytes]

_BLANK_LINE = re.compile(rb"\n[^\S\n]*(?=\n)")
_JSON_MARKS = bytes(byte in b'"[]{},' for byte in range(256))
_NESTING = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_NONE = np.empty(0, np.int64)


class Chunk(NamedTuple):
    """Bytes [offset, end) of a shard: whole records that all start in one segment."""

    segment: int
    offset: int
    end: int
    lines: int
    """How many line ends it holds."""
    data: bytes
    """Empty for a line past the size limit, which is a chunk of its own."""
    ends: Ints
    """Where in `data` each record ends, its separator included."""


def cut_chunks(read: Read, framing: Framing, segment_bytes: int, offset: int) -> Iterator[Chunk]:
    """Chunks that tile the stream from `offset`, where a record starts, to its end."""
    data = b""
    step = min(CHUNK_BYTES, max(segment_bytes, 2**14))
    while True:
        # Doubling keeps the time for a long record linear.
        size = min(max(step, len(data)), MAX_RECORD_BYTES + 1 - len(data))
        fresh = read(size)
        last = len(fresh) < size
        data += fresh
        del fresh
        ends = _ends(data, framing, offset == 0, last)
        if last and len(data) > (ends[-1] if len(ends) else 0):
            ends = np.append(ends, len(data))
        if len(ends):
            yield from _by_segment(data, ends, framing, offset, segment_bytes)
            data, offset = data[ends[-1] :], offset + int(ends[-1])
        elif len(data) > MAX_RECORD_BYTES:
            if framing != "line":
                raise Damaged(
                    f"has a document of more than {MAX_RECORD_BYTES >> 20} MiB at byte {offset:,}"
                )
            length, data = len(data), b""
            skipped, rest = skip_line(read)
            end = offset + length + skipped
            yield Chunk(offset // segment_bytes, offset, end, int(rest is not None), b"", _NONE)
            data, offset = rest or b"", end
        if last:
            return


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
    if b"\n" not in data:
        return _NONE
    return np.flatnonzero(np.frombuffer(data, np.uint8) == 0x0A) + 1


def _ends(data: bytes, framing: Framing, first: bool, last: bool) -> Ints:
    if framing == "line":
        return line_ends(data)
    if framing == "paragraph":
        # Every blank line ends a record. The newline in front lets one at the very start match.
        return np.fromiter((match.end() for match in _BLANK_LINE.finditer(b"\n" + data)), np.int64)
    return _array_ends(data, first, last) if framing == "array" else _NONE


def _array_ends(data: bytes, first: bool, last: bool) -> Ints:
    """Records end at the array's own commas. Its opening bracket ends a blank one."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    places = np.flatnonzero(np.frombuffer(unescaped.translate(_JSON_MARKS), np.bool_))
    marks = np.frombuffer(unescaped, np.uint8)[places]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    places, marks = places[outside], marks[outside]
    depth = np.cumsum(_NESTING[marks], dtype=np.int64) + (not first)
    closed = places[depth == 0]
    if len(closed) and data[closed[0] :].strip() != b"]":
        raise Damaged("starts as one JSON array, and has more after the array's end")
    if last and not len(closed):
        raise Damaged("starts as one JSON array, which is cut short or has an unclosed string")
    ends: Ints = places[(depth == 1) & (marks == ord(","))]
    return (np.append(places[:1], ends) if first else ends) + 1


def _by_segment(
    data: bytes, ends: Ints, framing: Framing, offset: int, segment_bytes: int
) -> Iterator[Chunk]:
    starts = np.append(0, ends[:-1])
    segments = (starts + offset) // segment_bytes
    cuts = [0, *(np.flatnonzero(np.diff(segments)) + 1).tolist(), len(ends)]
    for first, stop in itertools.pairwise(cuts):
        start, end = int(starts[first]), int(ends[stop - 1])
        part = data[start:end]
        lines = stop - first - (part[-1] != 0x0A) if framing == "line" else part.count(b"\n")
        own_ends = ends[first:stop] - start
        yield Chunk(int(segments[first]), offset + start, offset + end, lines, part, own_ends)
