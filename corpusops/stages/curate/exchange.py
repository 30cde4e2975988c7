"""Passing rows from many tasks to many tasks, with one file for each sender.

A file holds its rows by slot, and then a table of where each slot starts. A receiver reads only its
own slots. The table also has running sums of the rows, as a digest cannot check part of a file.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.stages.curate.spilling import batch_rows, join
from corpusops.store.building import note_damage
from corpusops.store.store import Store

_ENTRY = np.dtype([("offset", "<u8"), ("sum", "<u8")])
_FILES_AT_ONCE = 32


def send(store: Store, parts: Iterable[Array], counts: Array) -> File:
    """Store rows that come in the order of their slots. Slot k has counts[k] of them."""
    edges = np.append(0, np.cumsum(counts))
    table = np.zeros(len(edges), _ENTRY)
    done, total = 0, np.zeros(1, np.uint64)
    with store.draft("keys") as draft:
        for rows in filter(len, parts):
            draft.write(rows.view(np.uint8))
            low, high = edges.searchsorted([done, done + len(rows)], "right")
            ends = edges[low:high] - done
            starts = np.unique(np.append(0, ends[ends < len(rows)]))
            sums = np.add.reduceat(rows.view("<u8"), starts * (rows.itemsize // 8)).cumsum() + total
            table["sum"][low:high] = sums[starts.searchsorted(ends) - 1]
            table["offset"][low:high] = edges[low:high] * rows.itemsize
            done, total = done + len(rows), sums[-1:]
        # From 1, so that a file of zeros is not taken for an empty one.
        table["offset"] += 1
        draft.write(table.view(np.uint8))
        return draft.commit()


def receive(
    store: Store, files: Sequence[File], dtype: np.dtype[Any], slots: int, first: int, stop: int
) -> Iterator[Array]:
    """From each file, which has so many `slots`, the rows of slots [first, stop)."""
    for batches in receive_batches(store, files, dtype, slots, first, stop):
        yield join(list(batches), dtype)


def receive_batches(
    store: Store, files: Sequence[File], dtype: np.dtype[Any], slots: int, first: int, stop: int
) -> Iterator[Iterator[Array]]:
    """As `receive`, with each file's rows in batches. Damage may show only at a file's last."""
    size = batch_rows(dtype) * dtype.itemsize

    def read(file: File) -> Iterator[Array]:
        start = file.size - (slots + 1 - first) * _ENTRY.itemsize
        entries = store.read_range(file.path, start, start + (stop + 1 - first) * _ENTRY.itemsize)
        (low, total), (high, after) = np.frombuffer(entries, _ENTRY)[[0, -1]].tolist()
        if not 0 < low <= high <= file.size or (high - low) % dtype.itemsize:
            raise note_damage(store, file)
        for at in range(low, high, size):
            data = store.read_range(file.path, at - 1, min(at + size, high) - 1)
            total += int(np.frombuffer(data, "<u8").sum())
            yield np.frombuffer(data, dtype)
        if total % 2**64 != after:
            raise note_damage(store, file)

    def begin(file: File) -> Iterator[Array]:
        batches = read(file)
        return chain(list(islice(batches, 1)), batches)

    step = _FILES_AT_ONCE if store.remote else 1
    for at in range(0, len(files), step):
        yield from store.each(begin, files[at : at + step])


def load_batches(store: Store, file: File, dtype: np.dtype[Any]) -> Iterator[Array]:
    """As `Store.load`, in batches of rows. The digest is checked only after the last."""
    size = batch_rows(dtype) * dtype.itemsize
    if file.size <= size:
        yield np.frombuffer(store.load(file), dtype)
        return
    entry, sha256 = store.stat(file.path), hashlib.sha256()
    if entry and entry.size == file.size:
        with store.open(entry) as stream:
            while data := stream.read(size):
                sha256.update(data)
                yield np.frombuffer(data, dtype)
    if sha256.hexdigest() != file.sha256:
        raise note_damage(store, file)
