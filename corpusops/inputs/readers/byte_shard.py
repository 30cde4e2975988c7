"""Reading a shard of JSON or plain text, compressed or not."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from corpusops.formats.publication import Shard
from corpusops.inputs.readers.compression import (
    CODECS,
    Damaged,
    Decompressed,
    codec_of,
    without_compression,
)
from corpusops.inputs.readers.framing import BOM, Chunk, Framing, cut_chunks, skip_line
from corpusops.inputs.readers.records import (
    TOO_LONG,
    Raw,
    Texts,
    json_texts,
    plain_texts,
    raw_records,
)
from corpusops.recipe.model import Reading

_HEAD_BYTES = 2**14


class ByteShard:
    """Segment k holds the records that start in decompressed bytes [k·S, (k+1)·S)."""

    def __init__(self, file: BinaryIO, shard: Shard, source: Reading, segment_bytes: int) -> None:
        self.file = file
        self._source = source
        self._is_text = shard.format == "text"
        self._segment_bytes = segment_bytes
        entry = shard.entry
        codec = codec_of(entry.location)
        self._stream = Decompressed(file, codec) if codec else file
        self._ahead = self._stream.read(_HEAD_BYTES)
        self.framing = self._framing(entry.location)
        _check_head(self._ahead, self.framing)
        # Only a pass from start to end can test a checksum, or know where an array's commas are.
        seeks = self.framing == "line" and not codec and entry.crc32c is None
        self.segments = -(-entry.size // segment_bytes) if seeks else None
        """How many segments there are, where each can be reached by seeking."""
        self.length = entry.size
        """Where the last segment ends, if there are `segments`."""

    def chunks(self) -> Iterator[Chunk]:
        """The whole shard. Call it once, and before any seek."""
        return cut_chunks(self._read, self.framing, self._segment_bytes, 0)

    def first_chunks(self, budget: int) -> Iterator[Chunk]:
        """As `chunks`, but giving up after about `budget` bytes, even inside a record."""

        def read(size: int) -> bytes:
            nonlocal budget
            if budget <= 0:
                raise EOFError
            budget -= size
            return self._read(size)

        with suppress(EOFError):
            yield from cut_chunks(read, self.framing, self._segment_bytes, 0)

    def chunks_from(self, offset: int, stop: float = np.inf) -> Iterator[Chunk]:
        """By seeking, the records that start in [offset, stop), and perhaps some later ones."""
        self.file.seek(max(offset - 1, 0))
        self._ahead = b""
        if offset:
            skipped, rest = skip_line(self._read, stop - offset)
            if rest is None:
                return
            self._ahead, offset = rest, offset - 1 + skipped
        for chunk in cut_chunks(self._read, "line", self._segment_bytes, offset):
            if chunk.offset >= stop:
                return
            yield chunk

    def segment(self, number: int) -> Iterator[Chunk]:
        return self.chunks_from(number * self._segment_bytes, (number + 1) * self._segment_bytes)

    def raw(self, chunk: Chunk) -> Raw:
        """Raises for a line past the size limit, whose chunk has no data."""
        keep_blank = self._is_text and self.framing != "paragraph"
        return raw_records(chunk, self.framing, keep_blank)

    def texts(self, chunk: Chunk) -> Texts:
        if not chunk.data:
            return Texts([None], [None], np.array([chunk.offset]), np.array([0]), {0: TOO_LONG})
        if self._is_text:
            return plain_texts(self.raw(chunk), self.framing)
        return json_texts(self.raw(chunk), chunk.data, self._source.text, self._source.id)

    def _read(self, size: int) -> bytes:
        if not self._ahead:
            return self._stream.read(size)
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data + self._stream.read(size - len(data))

    def _framing(self, location: str) -> Framing:
        if self._is_text:
            return self._source.document or "line"
        # In a file named as lines, a first line such as [1] is one bad record.
        by_line = without_compression(location).lower().endswith((".jsonl", ".ndjson", ".jl"))
        opening = (b"[\n", b"[\r\n") if by_line else b"["
        return "array" if self._ahead.removeprefix(BOM).lstrip().startswith(opening) else "line"


def _check_head(head: bytes, framing: Framing) -> None:
    """Refuse a file that is something else throughout, which would otherwise read as nonsense."""
    for ending, codec in CODECS.items():
        if head.startswith(codec.magic):
            raise Damaged(f"holds {codec.name} data, which its name must show by a last {ending}")
    if head.startswith(b"PAR1\x15"):
        raise Damaged("holds Parquet, which its name must show by a last .parquet")
    if head.startswith(b"PK\3\4") or head.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise Damaged("is a zip or tar archive, whose files must be unpacked first")
    zeros = max(head[::2].count(0), head[1::2].count(0))
    wide = zeros > max(len(head) / 4, 3) and zeros > 0.6 * head.count(0)
    if wide or head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        raise Damaged("is not UTF-8: it looks like UTF-16 or UTF-32")
    if framing in ("line", "paragraph") and b"\n" not in head and head.count(b"\r") > 1:
        raise Damaged("ends its lines with CR alone, where LF or CRLF is expected")
