"""An Arrow stream or Feather file, as a stream in which no record batch is held in memory whole.

Arrow reads and decompresses a batch in one piece, and one batch may be a whole file. So a large
one is unpacked into a temporary file, and Arrow gets a map of that. Finding its buffers takes a
few fields of the format's Message.fbs and File.fbs, which pyarrow does not show.
"""

import io
import mmap
import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from corpusops.inputs.readers.interface import Damaged
from corpusops.storage.local import naming

HELD_BYTES = 2**25
"""A batch of more bytes than this, once decompressed, goes through a temporary file."""

_MAGIC = b"ARROW1"
_NEXT = b"\xff" * 4
_AS_IT_IS = struct.pack("<q", -1)
"""In place of a buffer's decompressed size: it is not compressed."""
_CODECS = ("lz4", "zstd")
_RECORD_BATCH = 3
# The fields' numbers in the tables Message, RecordBatch and Footer.
_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3
_BUFFERS, _COMPRESSION = 2, 3
_SCHEMA, _DICTIONARIES, _BATCHES = 1, 2, 3


class ArrowMessages(io.RawIOBase):
    """For `pyarrow.ipc.open_stream`, which asks for each part of a message in one read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._map: mmap.mmap | None = None
        self.body_bytes = 0
        """The size of the last message's body, as Arrow got it."""
        is_feather = file.read(len(_MAGIC)) == _MAGIC
        file.seek(0)
        self._parts = self._of_feather() if is_feather else self._of_stream()

    def readable(self) -> bool:
        return True

    def read_buffer(self, size: int) -> Any:
        try:
            return pa.py_buffer(next(self._parts, b"") if size else b"")
        except (struct.error, IndexError, ValueError, OverflowError):
            raise Damaged("is damaged, or is not Arrow: a batch's header makes no sense") from None

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(size).to_pybytes())

    def release(self) -> None:
        """Give back the memory of what has been read of a large batch. It stays readable."""
        if self._map is not None:
            self._map.madvise(mmap.MADV_DONTNEED)

    def _of_stream(self) -> Iterator[Any]:
        while header := self._header():
            yield from self._message(header)
        if self._file.read(1):
            raise Damaged("has more data after the end of its Arrow stream")

    def _of_feather(self) -> Iterator[Any]:
        end = self._file.seek(-10, io.SEEK_END)
        length, magic = struct.unpack("<I6s", self._read(10))
        if magic != _MAGIC or length > end:
            raise Damaged("is damaged, or is not Arrow: it has no footer")
        self._file.seek(end - length)
        footer = self._read(length)
        root = _target(footer, 0)
        version = _number(footer, root, 0, "<h")
        # A Message that holds the footer's own schema, as that has the dictionaries' ids.
        schema = _target(footer, _field(footer, root, _SCHEMA))
        start = struct.pack("<I5Hxxi hBx I4x", 16, 10, 12, 4, 6, 8, 12, version, 1, 8 + schema)
        yield from self._message(bytearray(start + footer + bytes(-length % 8)))
        for field in (_DICTIONARIES, _BATCHES):
            for block in _items(footer, root, field, 24):
                self._file.seek(struct.unpack_from("<q", footer, block)[0])
                yield from self._message(self._header())

    def _header(self) -> bytearray:
        """The next message's header, which is empty at the end of a stream."""
        # Before version 0.15, a header's length had no mark in front.
        if (length := self._read(4)) == _NEXT:
            length = self._read(4)
        return bytearray(self._read(*struct.unpack("<i", length)))

    def _message(self, header: bytearray) -> Iterator[Any]:
        root = _target(header, 0)
        length = _number(header, root, _BODY_LENGTH, "<q")
        body: Any = self._read(length) if length <= HELD_BYTES else None
        if _number(header, root, _HEADER_TYPE, "<B") != _RECORD_BATCH:
            body = self._read(length) if body is None else body
        elif body is None:
            body = self._unpacked(header, self._file, length)
        elif _decompressed_size(header, body) > HELD_BYTES:
            body = self._unpacked(header, io.BytesIO(body), length)
        self.body_bytes = len(body)
        yield from (_NEXT, struct.pack("<i", len(header)), bytes(header))
        if len(body):
            yield body

    def _unpacked(self, header: bytearray, source: BinaryIO, length: int) -> mmap.mmap:
        """A map of the batch's body, decompressed. `header` is changed to describe that."""
        start, codec = source.tell(), _codec(header)
        with naming(tempfile.gettempdir(), "write in"):
            copy = tempfile.TemporaryFile()  # noqa: SIM115
        with copy:
            for at, offset, size in _buffers(header):
                if not 0 <= offset <= offset + size <= length:
                    raise ValueError
                first = copy.tell()
                source.seek(start + offset)
                part: Any = _Part(source, size)
                if codec and size:
                    _write(io.BytesIO(_AS_IT_IS), copy)
                    if part.read(8) != _AS_IT_IS:
                        part = pa.CompressedInputStream(part, codec)
                _write(part, copy)
                struct.pack_into("<qq", header, at, first, copy.tell() - first)
                _write(io.BytesIO(bytes(8 - copy.tell() % 8)), copy)
            source.seek(start + length)
            at = _field(header, _target(header, 0), _BODY_LENGTH)
            struct.pack_into("<q", header, at, copy.tell())
            self._map = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
        return self._map

    def _read(self, size: int) -> bytes:
        # In steps, so that a damaged length takes no more memory than the file has bytes.
        return b"".join(iter(partial(_Part(self._file, size).read, HELD_BYTES), b""))


class _Part(io.RawIOBase):
    """The next `size` bytes of a file, which must have that many."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        if size < 0:
            raise ValueError
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        size = min(size, self._left)
        if len(data := self._file.read(size)) < size:
            raise Damaged("is damaged or cut short: its Arrow stream has no end mark")
        self._left -= size
        return data


def _write(source: Any, copy: Any) -> None:
    while data := source.read(2**20):
        with naming(tempfile.gettempdir(), "write in"):
            copy.write(data)
            copy.flush()


def _decompressed_size(header: bytearray, body: bytes) -> int:
    if not _codec(header):
        return len(body)
    return sum(struct.unpack_from("<q", body, at)[0] for _, at, size in _buffers(header) if size)


def _batch(header: bytearray) -> int:
    return _target(header, _field(header, _target(header, 0), _HEADER))


def _codec(header: bytearray) -> str | None:
    at = _field(header, _batch(header), _COMPRESSION)
    return _CODECS[_number(header, _target(header, at), 0, "<B")] if at else None


def _buffers(header: bytearray) -> list[tuple[int, ...]]:
    """For each buffer of a batch: its place in the header, and its offset and size in the body."""
    places = _items(header, _batch(header), _BUFFERS, 16)
    return [(at, *struct.unpack_from("<qq", header, at)) for at in places]


def _target(data: bytes | bytearray, at: int) -> int:
    """Where the FlatBuffers reference at `at` points."""
    return at + int(struct.unpack_from("<I", data, at)[0])


def _field(data: bytes | bytearray, table: int, number: int) -> int:
    """Where a table's field is, or 0 if it is left at its default."""
    layout = table - struct.unpack_from("<i", data, table)[0]
    entry = 4 + 2 * number
    if entry >= struct.unpack_from("<H", data, layout)[0]:
        return 0
    offset = int(struct.unpack_from("<H", data, layout + entry)[0])
    return offset and table + offset


def _number(data: bytes | bytearray, table: int, number: int, form: str) -> int:
    at = _field(data, table, number)
    return at and int(struct.unpack_from(form, data, at)[0])


def _items(data: bytes | bytearray, table: int, number: int, size: int) -> range:
    """Where each item of a table's vector of structs is."""
    if not (at := _field(data, table, number)):
        return range(0)
    first = _target(data, at) + 4
    return range(first, first + size * struct.unpack_from("<I", data, first - 4)[0], size)
