"""Passing data from many tasks to many tasks, with few files for each sender.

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

from corpusops.formats.arrays import INT, Array, Ints
from corpusops.formats.file import File
from corpusops.spans import groups
from corpusops.storage.local import naming
from corpusops.store.store import Store

T = TypeVar("T", pa.Table, Array)

FRAME_BYTES = 2**23
FILE_BYTES = 2**31
"""Where `send_rows` starts another file. While it writes one, it needs twice that on the disk."""
_PARTITION_BYTES = 2**15
"""The frames for very many partitions would otherwise hold a row or two each."""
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


class Inbox:
    """Reads partitions of some files. Each file's table is fetched once for all of them."""

    def __init__(self, store: Store, files: Sequence[File], partitions: int) -> None:
        self._store, self._files, self._partitions = store, files, partitions
        self._tables: dict[str, Ints] = {}

    def frames(self, partition: int) -> Iterator[bytes]:
        """File after file."""

        def begin(file: File) -> Iterator[bytes]:
            frames = self._read(file, *self._table(file)[partition : partition + 2].tolist())
            return chain(list(islice(frames, 1)), frames)

        step = _FILES_AT_ONCE if self._store.remote else 1
        for at in range(0, len(self._files), step):
            yield from chain.from_iterable(self._store.each(begin, self._files[at : at + step]))

    def rows(self, partition: int) -> Iterator[pa.RecordBatch]:
        for frame in self.frames(partition):
            yield from pa.ipc.open_stream(frame, options=pa.ipc.IpcReadOptions(use_threads=False))

    def _table(self, file: File) -> Ints:
        if file.path not in self._tables:
            start = file.size - (self._partitions + 1) * INT.itemsize
            table = np.frombuffer(self._store.read_range(file.path, start, file.size), INT) - 1
            if table[0] != 0 or table[-1] != start or (np.diff(table) < 0).any():
                raise self._store.damage(file)
            self._tables[file.path] = table
        return self._tables[file.path]

    def _read(self, file: File, start: int, stop: int) -> Iterator[bytes]:
        rest = b""
        for at in range(start, stop, FRAME_BYTES):
            rest += self._store.read_range(file.path, at, min(at + FRAME_BYTES, stop))
            done = 0
            while len(rest) >= (first := done + _HEADER.size):
                size, checksum = _HEADER.unpack_from(rest, done)
                if len(rest) < first + size:
                    break
                frame = rest[first : (done := first + size)]
                if xxh3_64_intdigest(frame) != checksum:
                    raise self._store.damage(file)
                yield frame
            rest = rest[done:]
        if rest:
            raise self._store.damage(file)


def send_rows(
    store: Store, tables: Iterable[pa.Table], partitions: int, file_bytes: int = 0
) -> list[File]:
    """Each row goes to the one in its column `partition`. No rows make no file."""

    def framed(held: list[pa.Table]) -> Iterator[tuple[int, bytes]]:
        table = pa.concat_tables(held).combine_chunks()
        held.clear()
        content = table.drop_columns("partition")
        for partition, rows in groups(np.asarray(table["partition"])):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, content.schema, options=_PACKED) as writer:
                writer.write_table(content.take(rows))
            yield partition, sink.getvalue().to_pybytes()

    def one_file(first: tuple[int, bytes]) -> Iterator[tuple[int, bytes]]:
        size = 0
        for frame in chain([first], frames):
            yield frame
            if (size := size + len(frame[1])) >= (file_bytes or FILE_BYTES):
                return

    frames = chain.from_iterable(map(framed, gathered(tables, partitions * _PARTITION_BYTES)))
    return [send(store, one_file(first), partitions) for first in frames]


def gathered(pieces: Iterable[T], at_least: int = 0) -> Iterator[list[T]]:
    """Tables or arrays, in lists of about a frame's size."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + piece.nbytes) >= max(FRAME_BYTES, at_least):
            yield held
            held, size = [], 0
    if held:
        yield held
