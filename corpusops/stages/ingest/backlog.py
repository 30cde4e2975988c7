"""Writes that run behind the tokenizer, in order, where the storage is far away."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Backlog:
    """Without `overlap` each write is done at once, so that a crash loses nothing finished."""

    def __init__(self, overlap: bool) -> None:
        self._pool = ThreadPoolExecutor(1) if overlap else None
        self._pending: deque[Future[None]] = deque()

    def submit(self, write: Callable[[], None]) -> None:
        if self._pool:
            self._pending.append(self._pool.submit(write))
        else:
            write()

    def wait(self) -> None:
        """Wait for every write so far, and raise the first failure."""
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        """Give up the writes that have not started."""
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
