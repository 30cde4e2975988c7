"""Making several requests at once, where the storage is far enough away to gain from it."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

from corpusops.storage.base import Storage

T = TypeVar("T")
R = TypeVar("R")

_BATCH = 4096


def each(storage: Storage, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`request(item)` for each item, in order, as many at once as `storage` gains from."""
    if storage.concurrency == 1:
        return [request(item) for item in items]
    results: list[R] = []
    # The threads see the caller's snapshot.
    waiting, context = iter(items), copy_context()
    with ThreadPoolExecutor(storage.concurrency) as pool:
        # In batches, as a future for each of a corpus's files would take much memory.
        while batch := list(islice(waiting, _BATCH)):
            results += pool.map(lambda item: context.copy().run(request, item), batch)
    return results
