"""A seekable stream over ranged requests, which runs ahead of a reader that goes in order."""

import io
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import google_crc32c

from corpusops.errors import CorruptReadError
from corpusops.storage.base import Entry
from corpusops.storage.concurrency import ahead
from corpusops.storage.prefetching import Prefetcher, Span

FIRST_BYTES = 2**20
"""The first request after a seek. Nothing follows it until a quarter of it has been read."""
BLOCK_BYTES = 8 * 2**20
BLOCKS_AHEAD = 4

Fetch = Callable[[int, int], bytes]


def expect(file: object, spans: Iterable[Span]) -> None:
    """Tell a stream which bytes are read next, in place of what it was told before.

    From then on it fetches only those ahead of time, and any others just as they are asked for.
    A local file needs no telling.
    """
    if isinstance(file, RangedStream):
        file.expect(spans)


class RangedStream(io.BufferedIOBase):
    """`fetch(start, stop)` must give exactly those bytes of `entry`, from any thread."""

    def __init__(
        self, entry: Entry, fetch: Fetch, release: Callable[[], None] = lambda: None
    ) -> None:
        self._entry = entry
        self._fetch = fetch
        self._release = release
        self._pool = ThreadPoolExecutor(BLOCKS_AHEAD)
        self._position = 0
        self._block, self._block_start = b"", 0
        self._following: Generator[bytes, None, None] | None = None
        """The blocks after `_block`, once the reader is seen to go in order."""
        self._in_order = 0
        """How many bytes have been read since the last jump."""
        self._crc = self._summed = 0
        self._expected: Prefetcher | None = None

    def expect(self, spans: Iterable[Span]) -> None:
        self._forget_blocks()
        inside = ((max(start, 0), min(stop, self._entry.size)) for start, stop in spans)
        submit: Callable[..., Future[bytes]] = self._pool.submit
        request = partial(submit, self._fetch)
        self._expected = Prefetcher(request, inside, BLOCK_BYTES, BLOCKS_AHEAD)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._entry.size)[whence]
        if position < 0:
            raise OSError(f"Cannot seek to {position}")
        self._position = position
        return position

    def read(self, size: int | None = -1, /) -> bytes:
        stop = self._entry.size
        if size is not None and size >= 0:
            stop = min(stop, self._position + size)
        pieces = []
        while self._position < stop:
            pieces.append(self._some(stop - self._position))
        if self._summed == self._entry.size and self._position >= self._entry.size:
            self._check()
        return b"".join(pieces)

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(size)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._expected = None
        self._forget_blocks()
        self._release()
        super().close()

    def _some(self, wanted: int) -> bytes:
        if self._expected:
            piece = self._expected.some(self._position, self._position + wanted)
            self._position += len(piece)
            return piece
        if not self._block_start <= self._position < self._block_start + len(self._block):
            self._next_block(wanted)
        at = self._position - self._block_start
        piece = self._block[at : at + wanted]
        self._position += len(piece)
        self._in_order += len(piece)
        if self._following is None and self._in_order > FIRST_BYTES // 4:
            starts = range(self._block_start + len(self._block), self._entry.size, BLOCK_BYTES)
            self._following = ahead(partial(self._block_at, BLOCK_BYTES), starts, BLOCKS_AHEAD)
        return piece

    def _block_at(self, size: int, start: int) -> bytes:
        return self._fetch(start, min(start + size, self._entry.size))

    def _next_block(self, wanted: int) -> None:
        if self._position != self._block_start + len(self._block):
            self._forget_blocks()
        # After a failure, none follow.
        block = next(self._following, None) if self._following else None
        if block is None:
            self._following = None
            block = self._block_at(min(max(wanted, FIRST_BYTES), BLOCK_BYTES), self._position)
        self._block, self._block_start = block, self._position
        fresh = self._summed - self._block_start
        if self._entry.crc32c is not None and 0 <= fresh < len(self._block):
            self._crc = google_crc32c.extend(self._crc, self._block[fresh:])
            self._summed += len(self._block) - fresh

    def _forget_blocks(self) -> None:
        if self._following:
            self._following.close()
        self._block, self._following, self._in_order = b"", None, 0

    def _check(self) -> None:
        if self._entry.crc32c not in (None, self._crc):
            raise CorruptReadError(f"{self._entry.location} was damaged on its way here.")
