"""An evaluation set's index in storage, as a file for each of its arrays."""

import numpy as np
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.storage.concurrency import ahead
from corpusops.storage.local import naming
from corpusops.store.store import Store


class StoredArray(Struct, frozen=True):
    file: File
    xxh3: str
    """Every worker checks the whole index, and sha256 would take it ten times as long."""


ItemsFiles = tuple[StoredArray, ...]
"""In the order in which `load_index` gives them."""


def store_items(store: Store, items: tuple[Array, ...]) -> ItemsFiles:
    def put(array: Array) -> StoredArray:
        data = array.view(np.uint8)
        with store.draft("matches") as draft:
            draft.write(data)
            return StoredArray(draft.commit(), xxh3_128_hexdigest(data.data))

    # Every worker waits for this, and most of it is hashing, which threads can share.
    return tuple(ahead(put, items, threads=len(items)))


def load_array(store: Store, stored: StoredArray) -> Array:
    """A local file is mapped, so that the workers of one machine share it."""
    entry = store.stat(stored.file.path)
    if entry is None or entry.size != stored.file.size:
        raise store.damage(stored.file)
    if store.remote or not entry.size:
        data = np.frombuffer(store.read_bytes(stored.file.path) or b"", np.uint8)
    else:
        with naming(entry.location, "read"):
            data = np.asarray(np.memmap(entry.location, mode="r"))
    if xxh3_128_hexdigest(data.data) != stored.xxh3:
        raise store.damage(stored.file)
    return data
