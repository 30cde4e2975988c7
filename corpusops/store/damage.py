"""Checking data files against their sizes and digests."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct

from corpusops.errors import CorruptReadError, InputError
from corpusops.formats.version import File
from corpusops.store.store import Store

OnBytes = Callable[[int, int], None]
"""Is told the bytes checked so far, and the total."""

_READS = 5


class Damage(Struct, frozen=True):
    path: str
    problem: str


def damaged_files(
    store: Store, files: Iterable[File], on_bytes: OnBytes | None = None
) -> list[Damage]:
    files, damaged, done = list(files), [], 0
    size = sum(file.size for file in files)
    # Hashing frees the GIL, so threads help on a local disk too.
    pool = ThreadPoolExecutor(8)
    try:
        for file, problem in zip(files, pool.map(lambda f: _problem(store, f), files), strict=True):
            damaged += [Damage(file.path, problem)] if problem else []
            done += file.size
            if on_bytes:
                on_bytes(done, size)
    finally:
        pool.shutdown(cancel_futures=True)
    return damaged


def _problem(store: Store, file: File) -> str | None:
    for _ in range(_READS):
        entry = store.stat(file.path)
        if entry is None:
            return "is missing"
        if entry.size != file.size:
            return f"has {entry.size:,} bytes, and should have {file.size:,}"
        # A read that was damaged on its way, or met a build's rewrite, says nothing of the file.
        with suppress(CorruptReadError, InputError), store.open(entry) as stream:
            sha256 = hashlib.sha256()
            while data := stream.read(2**20):
                sha256.update(data)
            return None if sha256.hexdigest() == file.sha256 else "does not match its digest"
    return "reads differently each time"
