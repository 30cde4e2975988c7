"""What JSON, CSV and plain text share: a stream of bytes, compressed or not, cut into records."""

import io
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from corpusops.inputs.readers.compression import CODECS, Decompressed, codec_of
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
CR_ALONE = "ends its lines with CR alone, where LF or CRLF is expected"

_UNREAD = b"\xff(unread)"
"""Stands for a line past the size limit. No parser takes it."""
_LINE_ENDS = re.compile(rb"[\r\n]*")
_BLANK = " \t\n\r\v\f"


class ByteShard(ShardReader):
    """Segment k holds the records that start in decompressed bytes [k·S, (k+1)·S)."""

    _mark = b""
    """The separator of a text, or the delimiter of a table."""

    def _start(self) -> None:
        entry = self._shard.entry
        codec = codec_of(entry.location)
        self._stream = Decompressed(self.file, codec) if codec else self.file
        self._ahead = self._stream.read(HEAD_BYTES)
        self.framing = self._framing()
        refuse_foreign(self._ahead, entry.location, self._shard.format)
        if ending := compression_in(self._ahead):
            name = CODECS[ending].name
            raise Damaged(f"holds {name} data, which its name must show by a last {ending}")
        _check_encoding(self._ahead, self.framing)
        # Only a pass from start to end can test a checksum, or know where an array's commas are.
        if self.framing == "line" and not codec and entry.crc32c is None:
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

        with suppress(EOFError):
            yield from cut_chunks(read, self.framing, self._segment_bytes, 0, self._mark)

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
                return Raw(items, starts + chunk.offset, np.arange(len(starts)))
        else:
            items = [chunk.data[span] for span in map(slice, starts.tolist(), chunk.ends.tolist())]
        # On any record, since files that start with one get joined.
        items = [item.removeprefix(BOM) for item in items]
        if self.framing == "array":
            starts = chunk.ends - [len(item.lstrip()) for item in items]
            items = [item.strip()[:-1] for item in items]
        if self.framing == "separator":
            items = [item.replace(b"\r\n", b"\n").removesuffix(self._mark) for item in items]
            starts = np.array([_LINE_ENDS.match(chunk.data, at).end() for at in starts])  # type: ignore[union-attr]
            items = [item.strip(b"\r\n") for item in items]
        if not keep_blank:
            kept = [place for place, item in enumerate(items) if item and not item.isspace()]
            items, starts = [items[place] for place in kept], starts[kept]
        ends = chunk.ends if self.framing == "line" else line_ends(chunk.data)
        return Raw(items, starts + chunk.offset, np.searchsorted(ends, starts, "right"))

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


def _check_encoding(head: bytes, framing: Framing) -> None:
    zeros = max(head[::2].count(0), head[1::2].count(0))
    wide = zeros > max(len(head) / 4, 3) and zeros > 0.6 * head.count(0)
    if wide or head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        raise Damaged("is not UTF-8: it looks like UTF-16 or UTF-32", "Save it as UTF-8.")
    if framing not in ("file", "array") and b"\n" not in head and head.count(b"\r") > 1:
        raise Damaged(CR_ALONE)
