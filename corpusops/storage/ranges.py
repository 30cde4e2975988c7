"""Many small reads at once, as a training job makes them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.cache import ByteRange, RangeCache
from corpusops.storage.locations import is_url, storage_for
from corpusops.storage.process import PerProcess

IN_FLIGHT = 64
CACHE_BYTES = 2**30

_pools = PerProcess(lambda: ThreadPoolExecutor(IN_FLIGHT, "corpusops-ranges"))


class RangeReader:
    """Reads ranges of files that never change. It may be pickled, forked and shared by threads.

    With `cache`, a local folder, the latest `cache_bytes` of what came from URLs are kept there.
    Only the bytes that are asked for are ever fetched, however small the cache is.
    """

    def __init__(
        self,
        cache: str | os.PathLike[str] | None = None,
        cache_bytes: int = CACHE_BYTES,
        login: Login = DEFAULT_LOGIN,
    ) -> None:
        self._login = login
        self._cache = None if cache is None else RangeCache(cache, cache_bytes)

    def read_many(self, requests: Sequence[ByteRange]) -> list[bytes]:
        """For each (location, start, stop), those bytes. DatasetError if a file lacks them."""
        remote = [one for one in dict.fromkeys(requests) if is_url(one[0])]
        found = self._cache.find(remote) if self._cache and remote else {}
        missing = [one for one in remote if one not in found]
        fetched = dict(zip(missing, _pools().map(self._read, missing), strict=True))
        if self._cache and fetched:
            self._cache.keep(fetched)
        found |= fetched
        return [found[one] if one in found else self._read(one) for one in requests]

    def _read(self, request: ByteRange) -> bytes:
        return storage_for(request[0], self._login).read_range(*request)
