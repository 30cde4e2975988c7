"""Sampling a given number of tokens from a source, exactly, with no task holding all of it.

Each copy of a train document has a draw, a salted hash of its text, and the lowest are sampled.
So a larger sample holds all of a smaller one. A group stores its copies in buckets of
hashes, and then a table of how many copies and tokens lie below each bucket. The tables show which
bucket holds the sample's end, and only that bucket is read.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, Ints
from corpusops.formats.curation import Verdicts
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.reader.table.rows import Rows
from corpusops.spans import cells, edges_of
from corpusops.stages.exchange import receive, send
from corpusops.store.store import Store

_SALT = key_of("mix")
_BUCKET_BITS = 10
_BUCKETS = 2**_BUCKET_BITS
_COPY = np.dtype([("draw", "<u8"), ("tokens", INT)])
_BELOW = np.dtype([("copies", INT), ("tokens", INT)])
"""A row of the table, which takes one more partition of the file, after the buckets."""


class Copies(NamedTuple):
    document: Ints
    """Its place in the group's verdicts."""
    draw: NDArray[np.uint64]
    tokens: Ints


def copies_of(rows: Rows, verdicts: Verdicts, first: int) -> Copies:
    copies = verdicts["copies"].astype(np.int64) * ~verdicts["held_out"]
    row, turn = cells(np.zeros_like(copies), copies)
    drawn = draws(_SALT, rows.index["hash"][row] + turn.astype(np.uint64))
    return Copies(row + first, drawn, rows.index["num_tokens"][row].astype(np.int64))


def in_order(batches: list[Copies]) -> Copies:
    """Equal texts have equal draws, and those stay in the order of the documents."""
    joined = Copies(*map(np.concatenate, zip(*batches, strict=True)))
    order = joined.draw.argsort(kind="stable")
    return Copies._make(column[order] for column in joined)


def store_copies(store: Store, batches: list[Copies]) -> File:
    copies = in_order(batches)
    buckets = (copies.draw >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)
    table, rows = np.empty(_BUCKETS + 1, _BELOW), np.empty(len(buckets), _COPY)
    table["copies"] = buckets.searchsorted(np.arange(_BUCKETS + 1))
    table["tokens"] = edges_of(copies.tokens)[table["copies"]]
    rows["draw"], rows["tokens"] = copies.draw, copies.tokens
    frames = [*np.split(rows, table["copies"][1:-1]), table]
    return send(store, enumerate(one.tobytes() for one in frames), _BUCKETS + 1)


def sample_sizes(store: Store, files: list[File], tokens: int) -> list[int]:
    """How many of each file's first copies make up `tokens`, to within half a document."""
    if not tokens:
        return [0] * len(files)

    def read(partition: int, dtype: np.dtype[np.void]) -> list[NDArray[np.void]]:
        return [np.frombuffer(one, dtype) for one in receive(store, files, _BUCKETS + 1, partition)]

    tables = np.stack(read(_BUCKETS, _BELOW))
    below = tables["tokens"].sum(axis=0)
    bucket = int(below.searchsorted(tokens)) - 1
    starts, stops = tables["copies"][:, bucket], tables["copies"][:, bucket + 1]
    rows = np.concatenate(read(bucket, _COPY))
    order = rows["draw"].argsort(kind="stable")
    lengths = rows["tokens"][order]
    taken = 2 * lengths.cumsum() - lengths < 2 * (tokens - below[bucket])
    owners = np.arange(len(files)).repeat(stops - starts)[order]
    return list((starts + np.bincount(owners[taken], minlength=len(files))).tolist())
