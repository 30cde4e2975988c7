"""Things that a forked process must not share with its parent: connections, threads and loops."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """`make(*key)`, called once for each key in each process."""

    def __init__(self, make: Callable[..., T]) -> None:
        self._make = make
        # A parent's values are kept, as tidying them up could disturb the parent's connections.
        self._values: dict[tuple[Hashable, ...], T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self, *key: Hashable) -> T:
        pid = os.getpid()
        if (pid, *key) not in self._values:
            with self._locks.setdefault(pid, threading.Lock()):
                if (pid, *key) not in self._values:
                    self._values[pid, *key] = self._make(*key)
        return self._values[pid, *key]
