"""Many small reads at once, as a training job makes them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from xxhash import xxh3_64_intdigest

from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.cache import ByteRange, RangeCache, Stamped
from corpusops.storage.locations import storage_for
from corpusops.storage.process import PerProcess

IN_FLIGHT = 64
CACHE_BYTES = 2**30

_pools = PerProcess(lambda: ThreadPoolExecutor(IN_FLIGHT, "corpusops-ranges"))


class RangeReader:
    """Reads ranges of files that never change. It may be pickled, forked and shared by threads.

    With `cache`, a local folder, the latest `cache_bytes` of what was fetched are kept there.
    Only the bytes that are asked for are ever fetched, however small the cache is.

    A repair does change a file. So kept bytes count only if the file still has the identity that
    it had then. A download tells that, and otherwise a reader asks once for each file.
    """

    def __init__(
        self,
        cache: str | os.PathLike[str] | None = None,
        cache_bytes: int = CACHE_BYTES,
        login: Login = DEFAULT_LOGIN,
    ) -> None:
        self._login = login
        self._cache = None if cache is None else RangeCache(cache, cache_bytes)
        self._stamps: dict[str, int] = {}

    def read_many(self, requests: Sequence[ByteRange]) -> list[bytes]:
        """For each (location, start, stop), those bytes. DatasetError if a file lacks them."""
        wanted = [one for one in dict.fromkeys(requests) if one[1] < one[2]]
        found = self._kept(self._cache, wanted) if self._cache else {}
        missing = [one for one in wanted if one not in found]
        fetched = dict(zip(missing, _pools().map(self._fetch, missing), strict=True))
        if self._cache and fetched:
            self._cache.keep(fetched)
        found |= fetched
        return [found[one][1] if one in found else b"" for one in requests]

    def _kept(self, cache: RangeCache, requests: list[ByteRange]) -> dict[ByteRange, Stamped]:
        kept = cache.find(requests)
        unseen = list({location for location, _, _ in kept if location not in self._stamps})
        self._stamps.update(zip(unseen, _pools().map(self._stamp, unseen), strict=True))
        return {one: found for one, found in kept.items() if found[0] == self._stamps[one[0]]}

    def _fetch(self, request: ByteRange) -> Stamped:
        identity, data = storage_for(request[0], self._login).read_range(*request)
        stamp = self._stamps[request[0]] = xxh3_64_intdigest(identity.encode())
        return stamp, data

    def _stamp(self, location: str) -> int:
        entry = storage_for(location, self._login).stat(location)
        return xxh3_64_intdigest(entry.identity.encode() if entry else b"")
