"""Passing data from many tasks to many tasks, with one file for each sender.

A file holds frames by partition, and then a table of where each partition starts. A receiver reads
only its own partition. A digest cannot check part of a file, so each frame has a checksum.
"""

import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import INT, Array
from corpusops.formats.file import File
from corpusops.spans import groups
from corpusops.storage.local import naming
from corpusops.store.store import Store

T = TypeVar("T", pa.Table, Array)

FRAME_BYTES = 2**23
_HEADER = struct.Struct("<QQ")
_FILES_AT_ONCE = 16
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def send(store: Store, frames: Iterable[tuple[int, bytes]], partitions: int) -> File:
    """Each frame comes with its partition. Those of one partition keep their order."""
    places: list[list[tuple[int, int]]] = [[] for _ in range(partitions)]
    with tempfile.TemporaryFile() as held, store.draft("keys") as draft:
        for partition, data in frames:
            with naming(tempfile.gettempdir(), "write in"):
                frame = _HEADER.pack(len(data), xxh3_64_intdigest(data)) + data
                places[partition].append((held.tell(), held.write(frame)))
        for start, size in chain.from_iterable(places):
            held.seek(start)
            draft.write(held.read(size))
        # From 1, so that a file of zeros is not taken for an empty one.
        draft.write(np.cumsum([1, *(sum(size for _, size in own) for own in places)], dtype=INT))
        return draft.commit()


def receive(
    store: Store, files: Sequence[File], partitions: int, partition: int
) -> Iterator[bytes]:
    """One partition's frames, file after file."""

    def read(file: File) -> Iterator[bytes]:
        entry = file.size - (partitions + 1 - partition) * INT.itemsize
        start, stop = np.frombuffer(store.read_range(file.path, entry, entry + 16), INT) - 1
        if not 0 <= start <= stop <= file.size:
            raise store.damage(file)
        rest = b""
        for at in range(start, stop, FRAME_BYTES):
            rest += store.read_range(file.path, at, min(at + FRAME_BYTES, int(stop)))
            while len(rest) >= _HEADER.size:
                size, checksum = _HEADER.unpack_from(rest)
                if len(rest) < (end := _HEADER.size + size):
                    break
                frame, rest = rest[_HEADER.size : end], rest[end:]
                if xxh3_64_intdigest(frame) != checksum:
                    raise store.damage(file)
                yield frame
        if rest:
            raise store.damage(file)

    def begin(file: File) -> Iterator[bytes]:
        frames = read(file)
        return chain(list(islice(frames, 1)), frames)

    step = _FILES_AT_ONCE if store.remote else 1
    for at in range(0, len(files), step):
        yield from chain.from_iterable(store.each(begin, files[at : at + step]))


def send_rows(store: Store, tables: Iterable[pa.Table], partitions: int) -> File:
    """Each row goes to the one in its column `partition`."""

    def frames(held: list[pa.Table]) -> Iterator[tuple[int, bytes]]:
        table = pa.concat_tables(held).combine_chunks()
        for partition, rows in groups(np.asarray(table["partition"])):
            own, sink = table.drop_columns("partition").take(rows), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, own.schema, options=_PACKED) as writer:
                writer.write_table(own)
            yield partition, sink.getvalue().to_pybytes()

    return send(store, chain.from_iterable(map(frames, gathered(tables))), partitions)


def gathered(pieces: Iterable[T]) -> Iterator[list[T]]:
    """Tables or arrays, in lists of about a frame's size."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + piece.nbytes) >= FRAME_BYTES:
            yield held
            held, size = [], 0
    if held:
        yield held


def receive_rows(
    store: Store, files: Sequence[File], partitions: int, partition: int
) -> Iterator[pa.RecordBatch]:
    for frame in receive(store, files, partitions, partition):
        yield from pa.ipc.open_stream(frame, options=pa.ipc.IpcReadOptions(use_threads=False))
