"""An evaluation set's index in storage, as a file for each of its arrays."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.stages.curate.decontamination.items import ITEM, Items
from corpusops.store.building import note_damage
from corpusops.store.store import Store

ItemsFiles = tuple[File, ...]
"""In the order of the fields of `Items`."""

_STEP_BYTES = 2**18


def store_items(store: Store, items: Items) -> ItemsFiles:
    def put(array: Array) -> File:
        with store.draft("matches") as draft:
            draft.write(array.view(np.uint8))
            return draft.commit()

    # Every worker waits for this, and most of it is hashing, which threads can share.
    with ThreadPoolExecutor(len(items)) as pool:
        return tuple(pool.map(put, items))


def load_items(store: Store, files: ItemsFiles) -> Items:
    rows, sought, sieve, words = (_load(store, file) for file in files)
    return Items(rows.view(ITEM), sought.view("<u8"), sieve.view("<u8"), words.view("<u4"))


def _load(store: Store, file: File) -> Array:
    """Into numpy's own memory, whose huge pages are quicker to fill and to look things up in."""
    array, sha256, done = np.empty(file.size, np.uint8), hashlib.sha256(), 0
    if (entry := store.stat(file.path)) and entry.size == file.size:
        with store.open(entry) as stream:
            while data := stream.read(_STEP_BYTES):
                sha256.update(data)
                array[done : done + len(data)] = np.frombuffer(data, np.uint8)
                done += len(data)
    if sha256.hexdigest() != file.sha256:
        raise note_damage(store, file)
    return array
