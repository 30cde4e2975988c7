"""Checking data files against their sizes and digests."""

from collections.abc import Callable, Iterable
from contextlib import closing

from msgspec import Struct

from corpusops.formats.file import File
from corpusops.storage.concurrency import ahead
from corpusops.store.store import Store

OnBytes = Callable[[int, int], None]
"""Is told the bytes checked so far, and the total."""


class Damage(Struct, frozen=True):
    path: str
    problem: str


def damaged_files(
    store: Store, files: Iterable[File], on_bytes: OnBytes | None = None
) -> list[Damage]:
    files, damaged, done = list(files), [], 0
    size = sum(file.size for file in files)
    # Hashing frees the GIL, so threads help on a local disk too.
    with closing(ahead(store.problem_of, files, threads=8, queued=64)) as problems:
        for file, problem in zip(files, problems, strict=True):
            damaged += [Damage(file.path, problem)] if problem else []
            done += file.size
            if on_bytes:
                on_bytes(done, size)
    return damaged
