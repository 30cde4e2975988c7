"""Passing rows from many tasks to many tasks, with one file for each sender.

A file holds its rows by slot, and then a table of where each slot starts. A receiver reads only its
own slots. The table also has running sums of the rows, as a digest cannot check part of a file.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

from corpusops.formats.arrays import Array
from corpusops.formats.file import File
from corpusops.stages.dedup.spilling import batch_rows, firsts, join
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

_ENTRY = np.dtype([("offset", "<u8"), ("sum", "<u8")])
_FILES_AT_ONCE = 32


def send(store: Store, parts: Iterable[tuple[Array, Array]], slots: int) -> File:
    """Store batches of rows, each given with its rows' slots. Those rise, and are below `slots`."""
    table = np.zeros(slots + 1, _ENTRY)
    with store.draft("keys") as draft:
        for rows, own in parts:
            draft.write(rows.view(np.uint8))
            starts = np.flatnonzero(firsts(own))
            after = own[starts].astype(np.int64) + 1
            table["offset"][after] += np.diff(starts, append=len(rows)).astype("u8") * rows.itemsize
            table["sum"][after] += np.add.reduceat(rows.view("<u8"), starts * (rows.itemsize // 8))
        # From 1, so that a file of zeros is not taken for an empty one.
        table["offset"][0] = 1
        draft.write(table.view("<u8").reshape(-1, 2).cumsum(axis=0))
        return draft.commit()


def bytes_sent(file: File, slots: int) -> int:
    return file.size - (slots + 1) * _ENTRY.itemsize


def store_listing(planned: Planned, files: Sequence[File]) -> File:
    """The senders' files. The list stands apart from the jobs, as many have the same."""
    return planned.put("keys", msgspec.json.encode(files))


def load_listing(store: Store, listing: File) -> list[File]:
    return msgspec.json.decode(store.load(listing), type=list[File])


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
            raise store.damage(file)
        for at in range(low, high, size):
            data = store.read_range(file.path, at - 1, min(at + size, high) - 1)
            total += int(np.frombuffer(data, "<u8").sum())
            yield np.frombuffer(data, dtype)
        if total % 2**64 != after:
            raise store.damage(file)

    def begin(file: File) -> Iterator[Array]:
        batches = read(file)
        return chain(list(islice(batches, 1)), batches)

    step = _FILES_AT_ONCE if store.remote else 1
    for at in range(0, len(files), step):
        yield from store.each(begin, files[at : at + step])


def load_batches(store: Store, file: File, dtype: np.dtype[Any]) -> Iterator[Array]:
    """As `Store.load`, in batches of rows. The digest is checked only after the last."""
    size = batch_rows(dtype) * dtype.itemsize
    pieces = [store.load(file)] if file.size <= size else store.load_pieces(file, size)
    return (np.frombuffer(data, dtype) for data in pieces)
