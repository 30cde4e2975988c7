"""Holding, sorting and dealing any number of rows, with only a batch of them in memory.

The rest wait on the local disk, in the folder for temporary files.
"""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from corpusops.formats.arrays import Array, Ints
from corpusops.spans import groups
from corpusops.storage.local import naming

BATCH_BYTES = 2**21

_BLOCKS = 64
"""In a batch. A merge holds up to one block of each sorted batch."""
_PILE_BYTES = 2**13
"""Held for each pile, so that among thousands each write is still worth opening a file."""


def batch_rows(dtype: np.dtype[Any]) -> int:
    return max(1, BATCH_BYTES // dtype.itemsize)


def batches(rows: Array) -> Iterator[Array]:
    step = batch_rows(rows.dtype)
    return (rows[at : at + step] for at in range(0, len(rows), step))


class Spool:
    """Rows in the order that they came in. Iterating gives them in batches."""

    def __init__(self, dtype: np.dtype[Any], parts: Iterable[Array] = ()) -> None:
        self._dtype, self._count = dtype, 0
        self._file = tempfile.SpooledTemporaryFile(BATCH_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for rows in parts:
            self.add(rows)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Array]:
        step = batch_rows(self._dtype)
        return (self.read(at, at + step) for at in range(0, len(self), step))

    def add(self, rows: Array) -> None:
        with naming(tempfile.gettempdir(), "write in"):
            self._file.seek(0, os.SEEK_END)
            self._file.write(rows.view(np.uint8).data)
            self._file.flush()
        self._count += len(rows)

    def read(self, start: int, stop: int) -> Array:
        self._file.seek(start * self._dtype.itemsize)
        return np.frombuffer(self._file.read((stop - start) * self._dtype.itemsize), self._dtype)


class Sorter:
    """Takes rows in any order. Iterating, once, gives them in sorted batches, none empty.

    `keys` gives the columns to sort some rows by, the most significant first.
    """

    def __init__(self, dtype: np.dtype[Any], keys: Callable[[Array], Sequence[Array]]) -> None:
        self._dtype, self._keys = dtype, keys
        self._batch = batch_rows(dtype)
        self._block = -(-self._batch // _BLOCKS)
        self._held: list[Array] = []
        self._count = 0
        self._spool = Spool(dtype)
        # Of each block in the spool: its first row, and where it starts.
        self._heads: list[Array] = []
        self._starts: list[Ints] = []

    def add(self, rows: Array) -> None:
        self._held.append(rows)
        self._count += len(rows)
        if self._count >= self._batch:
            self._spill()

    def __iter__(self) -> Iterator[Array]:
        if self._heads:
            self._spill()
            yield from filter(len, self._merged())
        elif self._count:
            yield self._sort_held()

    def _sort_held(self) -> Array:
        rows = join(self._held, self._dtype)
        self._held, self._count = [], 0
        return rows.take(_order(self._keys(rows)))

    def _spill(self) -> None:
        rows, start = self._sort_held(), len(self._spool)
        self._spool.add(rows)
        self._heads.append(rows[:: self._block].copy())
        self._starts.append(np.arange(start, start + len(rows), self._block))

    def _merged(self) -> Iterator[Array]:
        """Blocks are read in the order of their heads, so no unread row precedes the next head."""
        heads = join(self._heads, self._dtype)
        edges = np.concatenate([*self._starts, [len(self._spool)]])
        unread, waiting = _order(self._keys(heads)), heads[:0]
        while len(unread):
            # As many as are waiting, or sorting those again and again would not be linear.
            blocks, unread = np.split(unread, [max(self._batch, len(waiting)) // self._block])
            read = map(self._spool.read, edges[blocks].tolist(), edges[blocks + 1].tolist())
            rows = join([waiting, *read, heads[unread[:1]]], self._dtype)
            order = _order(self._keys(rows))
            cut = order.argmax() if len(unread) else len(order)
            ready, waiting = rows.take(order[:cut]), rows.take(order[cut + 1 :])
            del rows, order
            yield ready


class Piles:
    """Rows that are dealt onto so many numbered piles."""

    def __init__(self, dtype: np.dtype[Any], piles: int) -> None:
        self._dtype = dtype
        self._added: list[tuple[Array, Array]] = []
        self._dealt: dict[int, Array] = {}
        self._bytes, self._limit = 0, max(BATCH_BYTES, piles * _PILE_BYTES)
        self._stack = ExitStack()
        self._pile_type = np.min_scalar_type(piles)
        self._folder: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add(self, rows: Array, piles: Array) -> None:
        """`rows` is kept, and must not be changed afterwards."""
        self._added.append((rows, piles.astype(self._pile_type)))
        self._bytes += rows.nbytes
        if self._bytes > self._limit:
            self._spill()

    def take(self, pile: int) -> Iterator[Array]:
        """A pile's rows in batches, in the order that they came in. Take it once, at the end."""
        self._dealt.update(self._deal())
        if self._folder and os.path.exists(path := os.path.join(self._folder, str(pile))):
            with naming(path, "read"), open(path, "rb") as file:
                while len(rows := np.fromfile(file, self._dtype, batch_rows(self._dtype))):
                    yield rows
        if pile in self._dealt:
            yield self._dealt.pop(pile)

    def _deal(self) -> Iterator[tuple[int, Array]]:
        """Many batches at once, as each may have a few rows for every pile."""
        if self._added:
            parts, piles = zip(*self._added, strict=True)
            rows, self._added = join(parts, self._dtype), []
            del parts
            yield from ((pile, rows.take(own)) for pile, own in groups(np.concatenate(piles)))

    def _spill(self) -> None:
        with naming(tempfile.gettempdir(), "write in"):
            self._folder = self._folder or self._stack.enter_context(tempfile.TemporaryDirectory())
            for pile, rows in self._deal():
                with open(os.path.join(self._folder, str(pile)), "ab") as file:
                    file.write(rows.view(np.uint8).data)
        self._bytes = 0


def raw(rows: Array) -> Array:
    """A view of each row as bytes, since numpy would copy the rows field by field."""
    return rows.view(np.dtype((np.void, rows.itemsize)))


def join(parts: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(list(map(raw, [np.empty(0, dtype), *parts]))).view(dtype)


def firsts(keys: Array) -> Array:
    """Whether each of some sorted keys is the first of its value."""
    heads = np.ones(len(keys), np.bool_)
    heads[1:] = keys[1:] != keys[:-1]
    return heads


def shared(keys: Array) -> Array:
    """Whether each of some sorted keys has an equal."""
    heads = firsts(keys)
    return ~(heads & np.roll(heads, -1))


def _order(keys: Sequence[Array]) -> Ints:
    """As `lexsort` of the reversed keys, which is several times slower."""
    first = np.ascontiguousarray(keys[0])
    order = first.argsort()
    tied = shared(first[order])
    places = np.sort(order[tied])
    for key in reversed(keys):
        places = places[_stable_order(key[places])]
    order[tied] = places
    return order


def _stable_order(key: Array) -> Ints:
    """numpy's quick sorts are not stable, so each integer is joined with its 32-bit place."""
    places = np.arange(len(key), dtype=np.uint64)
    if key.itemsize > 4 or key.dtype.kind == "i":
        order = key.argsort()
        key, places = firsts(key[order]).cumsum(), order.view(np.uint64)
    joined = np.sort(key.astype(np.uint64) << np.uint64(32) | places)
    return joined.astype(np.uint32).astype(np.int64)
