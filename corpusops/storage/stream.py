"""A seekable stream over ranged requests, which runs ahead of a reader that goes in order."""

import io
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import google_crc32c

from corpusops.errors import CorruptReadError
from corpusops.storage.base import Entry
from corpusops.storage.prefetching import Prefetcher, Span

FIRST_BYTES = 2**20
"""The first request after a seek. Nothing follows it until a quarter of it has been read."""
BLOCK_BYTES = 4 * 2**20
BLOCKS_AHEAD = 6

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
        self._ahead: deque[Future[bytes]] = deque()
        self._asked = 0
        """Where the blocks in `_ahead` end. They begin where `_block` ends."""
        self._run = 0
        """How many bytes have been read since the last jump."""
        self._crc = self._summed = 0
        self._expected: Prefetcher | None = None

    def expect(self, spans: Iterable[Span]) -> None:
        self._start_at(self._position)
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
        self._block, self._expected = b"", None
        self._ahead.clear()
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
        self._run += len(piece)
        if self._run > FIRST_BYTES // 4:
            # The lead grows with what has been read, so that a short look wastes little.
            while self._asked - self._position < 16 * self._run and self._ask(BLOCK_BYTES):
                pass
        return piece

    def _next_block(self, wanted: int) -> None:
        end = self._block_start + len(self._block)
        if self._position != end or not self._ahead:
            self._run *= self._position == end
            self._start_at(self._position)
            self._ask(min(max(wanted, FIRST_BYTES), BLOCK_BYTES))
        try:
            self._block, self._block_start = self._ahead.popleft().result(), self._position
        except BaseException:
            self._start_at(self._position)
            raise
        fresh = self._summed - self._block_start
        if self._entry.crc32c is not None and 0 <= fresh < len(self._block):
            self._crc = google_crc32c.extend(self._crc, self._block[fresh:])
            self._summed += len(self._block) - fresh

    def _start_at(self, position: int) -> None:
        while self._ahead:
            self._ahead.pop().cancel()
        self._block, self._block_start, self._asked = b"", position, position

    def _ask(self, size: int) -> bool:
        start, stop = self._asked, min(self._asked + size, self._entry.size)
        if start == stop or len(self._ahead) == BLOCKS_AHEAD:
            return False
        self._ahead.append(self._pool.submit(self._fetch, start, stop))
        self._asked = stop
        return True

    def _check(self) -> None:
        if self._entry.crc32c not in (None, self._crc):
            raise CorruptReadError(f"{self._entry.location} was damaged on its way here.")
