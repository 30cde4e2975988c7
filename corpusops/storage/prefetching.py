"""Fetching ahead of a reader that has said which parts of a file it wants."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from concurrent.futures import Future

Span = tuple[int, int]
"""Bytes [start, stop)."""

_GAP_BYTES = 2**16
"""A gap of up to this size costs less to fetch than a request does."""


class Prefetcher:
    """The spans are cut into blocks. Reading one requests the next few, and each is fetched once.

    Several places may be read in turns, as the columns of a table are.
    """

    def __init__(
        self,
        request: Callable[[int, int], Future[bytes]],
        spans: Iterable[Span],
        block_bytes: int,
        ahead: int,
    ) -> None:
        self._request, self._ahead = request, ahead
        self._blocks = [
            (at, min(at + block_bytes, stop))
            for start, stop in _joined(spans)
            for at in range(start, stop, block_bytes)
        ]
        self._unread = [stop - start for start, stop in self._blocks]
        self._held: dict[int, Future[bytes]] = {}
        """By block, with the one that was read last at the end."""
        self._requested: set[int] = set()

    def some(self, start: int, stop: int) -> bytes:
        """One or more bytes from the start of [start, stop)."""
        number = bisect_right(self._blocks, start, key=lambda block: block[0]) - 1
        if number < 0 or self._blocks[number][1] <= start:
            following = self._blocks[number + 1 : number + 2]
            return self._request(start, min([stop, *(at for at, _ in following)])).result()
        block = self._held.pop(number, None) or self._request(*self._blocks[number])
        self._requested.add(number)
        for later in range(number + 1, min(number + 1 + self._ahead, len(self._blocks))):
            if later not in self._requested and len(self._held) < 2 * self._ahead:
                self._requested.add(later)
                self._held[later] = self._request(*self._blocks[later])
        first = self._blocks[number][0]
        data = block.result()[start - first : stop - first]
        self._unread[number] -= len(data)
        if self._unread[number] > 0:
            self._held[number] = block
        if len(self._held) > 3 * self._ahead:
            del self._held[next(iter(self._held))]
        return data


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start - joined[-1][1] <= _GAP_BYTES:
            joined[-1] = joined[-1][0], max(joined[-1][1], stop)
        else:
            joined.append((start, stop))
    return joined
