"""The user's cache folder, for what is slow to make and the same in every dataset."""

import os
from collections.abc import Callable
from contextlib import suppress

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from corpusops.errors import CorpusOpsError
from corpusops.storage.local import LocalStorage

_CHECK_BYTES = 16


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept under the repr of `key`. With no usable folder it is made each time.

    The folder is not beside the package, which is read-only in most images.
    """
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(home):
        # A user with no home. Machine code is never taken from the working folder.
        return make()
    path = os.path.join(home, "corpusops", xxh3_128_hexdigest(repr(key).encode()))
    disk = LocalStorage()
    with suppress(CorpusOpsError):
        stored = disk.read(path) or b""
        if stored[:_CHECK_BYTES] == xxh3_128_digest(data := stored[_CHECK_BYTES:]):
            return data
    data = make()
    with suppress(CorpusOpsError):
        disk.write(path, xxh3_128_digest(data) + data, "nothing")
    return data
