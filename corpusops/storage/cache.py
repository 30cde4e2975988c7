"""Fetched ranges in one local file of fixed size, which any number of processes may share.

The file holds a write position, a hash table and a ring of records, where the newest overwrites
the oldest. Each record starts with a hash of its request and of the rest of it. So readers need no
lock: whatever is overwritten, half written or damaged is simply not found.
"""

import fcntl
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from corpusops.errors import UsageError
from corpusops.storage.local import naming

ByteRange = tuple[str, int, int]
"""A location, a start and a stop."""

Stamped = tuple[int, bytes]
"""A hash of the identity that a file had, and the bytes that it gave then."""

SMALLEST_BYTES = 2**12

_HEAD = struct.Struct("<Q")
_SLOT = struct.Struct("<QQ")
"""A request's tag, and its record's position: how many bytes went into the ring before it."""
_ROW_BYTES = 8 * _SLOT.size
_CHECK_BYTES = 16
_STAMP = struct.Struct("<Q")


class RangeCache:
    """Holds no open file, so it may be pickled and may cross a fork."""

    def __init__(self, folder: str | os.PathLike[str], size: int) -> None:
        if size < SMALLEST_BYTES:
            raise UsageError(f"A cache needs at least {SMALLEST_BYTES} bytes, not {size}.")
        self._path = os.path.join(os.path.abspath(os.path.expanduser(folder)), "ranges.cache")
        self._size = size
        self._rows = size // (32 * _ROW_BYTES)
        self._ring_start = _HEAD.size + self._rows * _ROW_BYTES
        self._ring_bytes = size - self._ring_start

    def find(self, requests: Sequence[ByteRange]) -> dict[ByteRange, Stamped]:
        found = {}
        with self._opened() as file:
            for request in requests:
                tag = _tag(request)
                position = dict(self._row(file, tag)[1]).get(tag)
                if position is not None:
                    length = _CHECK_BYTES + _STAMP.size + request[2] - request[1]
                    record = os.pread(file, length, self._ring_start + position % self._ring_bytes)
                    data = record[_CHECK_BYTES:]
                    if record[:_CHECK_BYTES] == xxh3_128_digest(data, tag):
                        found[request] = _STAMP.unpack_from(data)[0], data[_STAMP.size :]
        return found

    def keep(self, fetched: Mapping[ByteRange, Stamped]) -> None:
        # A full disk makes the cache smaller, and is no reason to stop a training job.
        with self._opened() as file, suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                if os.fstat(file).st_size > self._size:
                    os.ftruncate(file, 0)
                (head,) = _HEAD.unpack(os.pread(file, _HEAD.size, 0).ljust(_HEAD.size, b"\0"))
                head %= 2**63
                for request, (stamp, data) in fetched.items():
                    head = self._append(file, head, _tag(request), _STAMP.pack(stamp) + data)
                os.pwrite(file, _HEAD.pack(head), 0)
            finally:
                # Closing would not do: a process forked meanwhile holds the same lock.
                fcntl.flock(file, fcntl.LOCK_UN)

    def _append(self, file: int, head: int, tag: int, data: bytes) -> int:
        record = xxh3_128_digest(data, tag) + data
        if len(record) > self._ring_bytes:
            return head
        room = self._ring_bytes - head % self._ring_bytes
        head += room if len(record) > room else 0
        os.pwrite(file, record, self._ring_start + head % self._ring_bytes)
        start, slots = self._row(file, tag)
        # The request's own slot, else an empty one, else the oldest.
        slot = slots.index(min(slots, key=lambda one: (one[0] != tag, one[0] != 0, one[1])))
        os.pwrite(file, _SLOT.pack(tag, head), start + slot * _SLOT.size)
        return head + len(record)

    def _row(self, file: int, tag: int) -> tuple[int, list[tuple[int, int]]]:
        start = _HEAD.size + tag % self._rows * _ROW_BYTES
        data = os.pread(file, _ROW_BYTES, start).ljust(_ROW_BYTES, b"\0")
        return start, list(_SLOT.iter_unpack(data))

    @contextmanager
    def _opened(self) -> Iterator[int]:
        with naming(self._path, "use the cache"):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            # Private, as it holds data that took credentials to read.
            file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                yield file
            finally:
                os.close(file)


def _tag(request: ByteRange) -> int:
    return xxh3_64_intdigest("{}:{}-{}".format(*request).encode())
