"""Drawing a given number of tokens from a source, exactly, with no task holding all of it.

Each copy of a train document has a ticket, a salted hash of its text, and the lowest tickets win.
So a larger draw holds every winner of a smaller one. A group stores its tickets sorted, behind a
table of how many tickets and tokens lie below each bucket of hashes. The tables show which bucket
holds the last winner, and only that bucket is read.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, Ints
from corpusops.formats.curation import Verdicts
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.reader.spans import cells, edges_of
from corpusops.reader.table.rows import Rows
from corpusops.store.store import Store

_SALT = key_of("mix")
_BUCKET_BITS = 10
_TABLE_BYTES = 2 * (2**_BUCKET_BITS + 1) * INT.itemsize
_TICKET = np.dtype([("draw", "<u8"), ("tokens", INT)])


class Tickets(NamedTuple):
    document: Ints
    """Its place in the group's verdicts."""
    draw: NDArray[np.uint64]
    tokens: Ints


def tickets_of(rows: Rows, verdicts: Verdicts, first: int) -> Tickets:
    copies = verdicts["copies"].astype(np.int64) * ~verdicts["held_out"]
    row, turn = cells(np.zeros_like(copies), copies)
    drawn = draws(_SALT, rows.index["hash"][row] + turn.astype(np.uint64))
    return Tickets(row + first, drawn, rows.index["num_tokens"][row].astype(np.int64))


def in_order(batches: list[Tickets]) -> Tickets:
    """Equal texts have equal tickets, and those stay in the order of the documents."""
    joined = Tickets(*map(np.concatenate, zip(*batches, strict=True)))
    order = joined.draw.argsort(kind="stable")
    return Tickets._make(column[order] for column in joined)


def store_tickets(store: Store, batches: list[Tickets]) -> File:
    tickets = in_order(batches)
    buckets = (tickets.draw >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)
    below = buckets.searchsorted(np.arange(2**_BUCKET_BITS + 1))
    table = np.stack([below, edges_of(tickets.tokens)[below]]).astype(INT)
    rows = np.empty(len(buckets), _TICKET)
    rows["draw"], rows["tokens"] = tickets.draw, tickets.tokens
    return store.put("tickets", table.tobytes() + rows.tobytes())


def winners(store: Store, files: list[File], tokens: int) -> list[int]:
    """How many of each file's first tickets make up `tokens`, to within half a document."""
    if not tokens:
        return [0] * len(files)

    def table(file: File) -> Ints:
        return np.frombuffer(store.read_range(file.path, 0, _TABLE_BYTES), INT).reshape(2, -1)

    tables = np.stack(store.each(table, files))
    below = tables[:, 1].sum(axis=0)
    bucket = int(below.searchsorted(tokens)) - 1
    starts, stops = tables[:, 0, bucket], tables[:, 0, bucket + 1]

    def read(at: int) -> NDArray[np.void]:
        span = (_TABLE_BYTES + int(edge[at]) * _TICKET.itemsize for edge in (starts, stops))
        return np.frombuffer(store.read_range(files[at].path, *span), _TICKET)

    rows = np.concatenate(store.each(read, range(len(files))))
    order = rows["draw"].argsort(kind="stable")
    lengths = rows["tokens"][order]
    won = 2 * lengths.cumsum() - lengths < 2 * (tokens - below[bucket])
    owners = np.arange(len(files)).repeat(stops - starts)[order]
    return list((starts + np.bincount(owners[won], minlength=len(files))).tolist())
