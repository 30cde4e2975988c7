"""What JSON, CSV and plain text share: a stream of bytes, compressed or not, cut into records."""

import codecs
import io
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.compression import CODECS, Decompressed, codec_of
from corpusops.inputs.readers.decoding import Decoded
from corpusops.inputs.readers.foreign import HEAD_BYTES, compression_in, refuse_foreign
from corpusops.inputs.readers.framing import (
    BOM,
    MAX_RECORD_BYTES,
    Framing,
    cut_chunks,
    line_ends,
    skip_line,
)
from corpusops.inputs.readers.interface import (
    NOT_UTF8,
    Chunk,
    Damaged,
    Raw,
    Rejected,
    ShardReader,
    Wanted,
)

TOO_LONG = f"longer than {MAX_RECORD_BYTES >> 20} MiB"

_UNREAD = b"\xff(unread)"
"""Stands for a line past the size limit. No parser takes it."""
_LINE_ENDS = re.compile(rb"[\r\n]*")
_BLANK = " \t\n\r\v\f"


class ByteShard(ShardReader):
    """Segment k holds the records that start in decompressed bytes [k·S, (k+1)·S), as UTF-8."""

    _mark = _escape = b""
    """As `cut_chunks` takes them."""

    def _start(self) -> None:
        entry = self._shard.entry
        codec = codec_of(entry.location)
        self._stream: BinaryIO | Decompressed | Decoded
        self._stream = Decompressed(self.file, codec) if codec else self.file
        self._ahead = self._stream.read(HEAD_BYTES)
        refuse_foreign(self._ahead, entry.location, self._shard.format)
        if ending := compression_in(self._ahead):
            name = CODECS[ending].name
            raise Damaged(f"holds {name} data, which its name must show by a last {ending}")
        encoding = codecs.lookup(self._reading.encoding or "utf-8").name
        if decodes := not encoding.startswith("utf-8"):
            # Most codecs take any bytes, and would turn a UTF-8 file among others into nonsense.
            whole = self._ahead.rstrip(bytes(range(0x80, 0x100)))
            if not whole.isascii() and is_utf8(whole):
                raise Damaged(f"is UTF-8, not {encoding}", "Give it a source with no `encoding`.")
            self._stream = Decoded(self._ahead, self._stream.read, encoding)
            self._ahead = self._stream.read(HEAD_BYTES)
        _check_encoding(self._ahead, encoding)
        self.framing = self._framing()
        by_line = self.framing not in ("file", "array")
        if by_line and b"\n" not in self._ahead and self._ahead.count(b"\r") > 1:
            raise Damaged("ends its lines with CR alone", "Save it with LF or CRLF.")
        # Only a pass from start to end can test a checksum, or know where an array's commas are.
        if self.framing == "line" and not (codec or decodes) and entry.crc32c is None:
            self.segments = -(-entry.size // self._segment_bytes)
            self.length = self.max_pieces = entry.size

    @abstractmethod
    def _framing(self) -> Framing: ...

    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        def read(size: int) -> bytes:
            nonlocal budget
            if budget <= 0:
                raise EOFError
            budget -= size
            return self._read(size)

        end, size = 0, self._segment_bytes
        with suppress(EOFError):
            for chunk in cut_chunks(read, self.framing, size, 0, self._mark, self._escape):
                if isinstance(self._stream, Decoded):
                    if not chunk.data:
                        raise Damaged(f"has a line {TOO_LONG} at byte {end:,}")
                    start, end = end, end + int(self._own_places(chunk.data, chunk.ends)[-1])
                    chunk = chunk._replace(offset=start, end=end)
                yield chunk

    def _own_places(self, data: bytes, places: Ints) -> Ints:
        """Rising places in `data`, counted in the bytes that the file has before decoding."""
        if not isinstance(self._stream, Decoded):
            return places
        pieces = map(data.__getitem__, map(slice, [0, *places], places))
        return np.cumsum(list(map(self._stream.size_of, pieces)), dtype=np.int64)

    def segment(self, number: int) -> Iterator[Chunk]:
        offset, stop = number * self._segment_bytes, (number + 1) * self._segment_bytes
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

    def piece(self, number: int, pieces: int, wanted: Wanted | None = None) -> Iterator[Chunk]:
        if pieces == 1:
            return self.chunks()
        self._segment_bytes = -(-self.length // pieces)
        return self.segment(number)

    def raw(self, chunk: Chunk, keep_blank: bool = False) -> Raw:
        """Blank stretches are no records, unless the caller asks to `keep_blank`."""
        if not chunk.data:
            return Raw([_UNREAD], np.array([chunk.offset]), np.array([0]))
        starts = np.append(0, chunk.ends)[:-1]
        if self.framing == "line":
            items = io.BytesIO(chunk.data).readlines()
            if not keep_blank and (np.frombuffer(chunk.data, np.uint8)[starts] == ord("{")).all():
                offsets = self._own_places(chunk.data, starts) + chunk.offset
                return Raw(items, offsets, np.arange(len(starts)))
        else:
            items = [chunk.data[span] for span in map(slice, starts.tolist(), chunk.ends.tolist())]
        # On any record, since files that start with one get joined.
        items = [item.removeprefix(BOM) for item in items]
        if self.framing == "array":
            starts = chunk.ends - [len(item.lstrip()) for item in items]
            items = [item[:-1] if item[-1:] in b",]" else b"" for item in map(bytes.strip, items)]
        if self.framing == "separator":
            items = [item.replace(b"\r\n", b"\n").removesuffix(self._mark) for item in items]
            starts = np.array([_LINE_ENDS.match(chunk.data, at).end() for at in starts])  # type: ignore[union-attr]
            items = [item.strip(b"\r\n") for item in items]
        if not keep_blank:
            kept = [place for place, item in enumerate(items) if item and not item.isspace()]
            items, starts = [items[place] for place in kept], starts[kept]
        ends = chunk.ends if self.framing == "line" else line_ends(chunk.data)
        offsets = self._own_places(chunk.data, starts) + chunk.offset
        return Raw(items, offsets, np.searchsorted(ends, starts, "right"))

    def text(self, item: bytes) -> str:
        """CRLF reads as LF. Lines and paragraphs lose their line end, and a file keeps its own."""
        text = decoded(item)
        if self.framing == "separator":
            return text
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        if self.framing == "file":
            return text
        text = text.removesuffix("\n")
        if self.framing == "paragraph":
            body, _, last_line = text.rpartition("\n")
            text = text if last_line.removeprefix("\ufeff").strip(_BLANK) else body
        return text if text.strip(_BLANK) else ""

    def _read(self, size: int) -> bytes:
        if not self._ahead:
            return self._stream.read(size)
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data + self._stream.read(size - len(data))


def decoded(item: bytes) -> str:
    try:
        return item.decode()
    except UnicodeDecodeError:
        raise Rejected(TOO_LONG if item is _UNREAD else NOT_UTF8) from None


def is_utf8(data: bytes) -> bool:
    # Only bytes beyond ASCII, and the one after each, can be wrong. Most text has few.
    codes = np.frombuffer(data, np.uint8)
    wide = codes >= 0x80
    wide[1:] |= wide[:-1].copy()
    try:
        codes[wide].tobytes().decode()
    except UnicodeDecodeError:
        return False
    return True


def _check_encoding(head: bytes, encoding: str) -> None:
    zeros = max(head[::2].count(0), head[1::2].count(0))
    wide = zeros > max(len(head) / 4, 3) and zeros > 0.6 * head.count(0)
    if wide or head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        ask = "Save it so, or set `encoding: utf-16`, or utf-16-le if it has no byte-order mark."
        raise Damaged(f"is not {encoding.upper()}: it looks like UTF-16 or UTF-32", ask)
