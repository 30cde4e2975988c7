"""Reading ahead of a consumer, to hide a bucket's latency."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

DEPTH = 4


def ahead(read: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """`map(read, items)`, with the next few reads under way while a result is in use."""
    # The first read fetches the pages of the index that most of the others need too.
    first = [read(item) for item in islice(items, 1)]
    pool = ThreadPoolExecutor(DEPTH, "corpusops-prefetch")
    try:
        pending = deque(pool.submit(read, item) for item in islice(items, DEPTH))
        yield from first
        while pending:
            result = pending.popleft().result()
            pending.extend(pool.submit(read, item) for item in islice(items, 1))
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
