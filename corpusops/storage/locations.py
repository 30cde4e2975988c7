"""Locations as users write them, and the storage that serves each."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from corpusops.errors import UsageError
from corpusops.storage.base import Storage
from corpusops.storage.local import LocalStorage

T = TypeVar("T")
R = TypeVar("R")


def is_url(location: str) -> bool:
    return "://" in location


def resolve(place: str | os.PathLike[str], base: str = ".") -> str:
    """The location that `place` means when written in the local folder `base`."""
    place = os.fspath(place)
    if is_url(place):
        return place.rstrip("/")
    return os.path.abspath(os.path.join(base, os.path.expanduser(place)))


def join(folder: str, path: str) -> str:
    return f"{folder.removesuffix('/')}/{path}"


def storage_for(location: str) -> Storage:
    if location.startswith("gs://"):
        # Imported here, as the client takes longer to import than a small local build takes.
        from corpusops.storage.gcs import GcsStorage

        return GcsStorage()
    if is_url(location):
        raise UsageError(f"{location} is not a local path.")
    return LocalStorage()


def each(storage: Storage, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`request(item)` for each item, in order, as many at once as `storage` gains from."""
    if storage.concurrency == 1:
        return [request(item) for item in items]
    with ThreadPoolExecutor(storage.concurrency) as pool:
        return list(pool.map(request, items))
