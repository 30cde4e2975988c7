"""Doing several things at once in threads, with the results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

from corpusops.storage.base import Storage

T = TypeVar("T")
R = TypeVar("R")

_QUEUED = 4096
"""Enough that one slow request holds up no thread. A future for every file would be too many."""


def ahead(
    read: Callable[[T], R], items: Iterable[T], threads: int, queued: int = 0
) -> Generator[R, None, None]:
    """`map(read, items)`, with `threads` reads under way from now on, and `queued` more in line.

    Items are drawn on the caller's thread. A failure is raised once no read is under way.
    Closing waits for none.
    """
    # The threads see the caller's snapshot.
    pool, context = ThreadPoolExecutor(threads), copy_context()
    reads = (pool.submit(context.copy().run, read, item) for item in items)
    pending = deque(islice(reads, threads + queued))

    def results() -> Generator[R, None, None]:
        try:
            while pending:
                result = pending.popleft().result()
                pending.extend(islice(reads, 1))
                yield result
        except Exception:
            pool.shutdown(cancel_futures=True)
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    return results()


def each(storage: Storage, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`request(item)` for each item, in order, as many at once as `storage` gains from."""
    if storage.concurrency == 1:
        return [request(item) for item in items]
    return list(ahead(request, items, storage.concurrency, _QUEUED))
