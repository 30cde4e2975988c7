"""Reading slices of the segments' token arrays, from a disk or a bucket."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.reader.index.local_files import Content, MappedFiles
from corpusops.reader.index.remote_files import RemoteFiles
from corpusops.spans import edges_of, spread

Files = MappedFiles | RemoteFiles
Tokens = NDArray[np.unsignedinteger]
Mask = NDArray[np.bool_]
"""For each token, whether it carries loss."""
T = TypeVar("T", bound=np.generic)

BRIDGE = 2**15
"""A sweep reads through a gap of up to this many tokens, as that costs less than a request."""
WASTE = 2**22
"""The gaps that one sweep reads add up to at most this many tokens."""

_NO_FILE = File("", "", 0)


class TokenArrays:
    """One array for each segment, with an item for each of its tokens.

    A slice is a segment's number, a first token and a count. Results are back to back.
    """

    def __init__(self, files: Files, arrays: list[File | None], dtype: np.dtype[Any]) -> None:
        self.files = files
        self.dtype = dtype
        self.of_segment = own = [file or _NO_FILE for file in arrays]
        self.lengths = np.array([file.size for file in self.of_segment], np.int64) // dtype.itemsize
        self.mapped: Callable[[int], Content] | None = None
        """A segment's array on a disk, mapped when it is first asked for."""
        if isinstance(files, MappedFiles):
            self.mapped = cache(lambda segment: files.content(own[segment], dtype))

    def pick(self, segments: Ints, starts: Ints, counts: Ints) -> Tokens:
        """For scattered slices. No other token is read."""
        if self.mapped is None:
            return self._read(segments, starts, starts + counts).copy()
        mapped = self.mapped
        slices = zip(segments.tolist(), starts.tolist(), (starts + counts).tolist(), strict=True)
        # For many short slices, a join is faster than numpy's concatenate.
        found: list[Any] = [mapped(segment)[start:stop] for segment, start, stop in slices]
        return np.frombuffer(bytearray().join(found), self.dtype)

    def sweep(self, segments: Ints, starts: Ints, counts: Ints) -> Tokens:
        """For very many slices: those that lie close together are read as one."""
        if not len(counts):
            return np.empty(0, self.dtype)
        order = np.lexsort((starts, segments))
        heads = self._heads(segments[order], starts[order], counts[order])
        low = starts[order][heads]
        high = np.maximum.reduceat((starts + counts)[order], heads)
        buffer = self._read(segments[order][heads], low, high)
        places = starts.copy()
        places[order] += np.repeat(edges_of(high - low)[:-1] - low, np.diff([*heads, len(order)]))
        return _gather(buffer, places, counts)

    def _heads(self, segments: Ints, starts: Ints, counts: Ints) -> Ints:
        """Which of some sorted slices start a read. The narrowest gaps are bridged first."""
        gaps = np.maximum(starts[1:] - (starts + counts)[:-1], 0)
        gaps[segments[1:] != segments[:-1]] = BRIDGE + 1
        narrowest = gaps.argsort(kind="stable")
        apart = gaps > BRIDGE
        apart[narrowest[gaps[narrowest].cumsum() > WASTE]] = True
        return np.flatnonzero(np.append(True, apart))

    def _read(self, segments: Ints, starts: Ints, stops: Ints) -> Tokens:
        size = self.dtype.itemsize
        files = [self.of_segment[one] for one in segments.tolist()]
        requests = zip(files, (starts * size).tolist(), (stops * size).tolist(), strict=True)
        return np.frombuffer(b"".join(self.files.read(list(requests))), self.dtype)


def join_in_order(parts: Sequence[tuple[Ints, NDArray[T]]], counts: Ints) -> NDArray[T]:
    """Items back to back, out of parts that each hold the items at some places."""
    if len(parts) == 1:
        return parts[0][1]
    places = np.concatenate([at for at, _ in parts])
    starts = np.empty_like(counts)
    starts[places] = edges_of(counts[places])[:-1]
    return _gather(np.concatenate([tokens for _, tokens in parts]), starts, counts)


def _gather(buffer: NDArray[T], starts: Ints, counts: Ints) -> NDArray[T]:
    """Slices of an array, back to back in a new one."""
    heads = np.flatnonzero(np.append(True, starts[1:] != (starts + counts)[:-1]))
    starts, counts = starts[heads], np.add.reduceat(counts, heads)
    # An index for each token is the faster way only where slices are short.
    if counts.mean() < 128:
        return buffer[spread(starts, counts)]
    slices = map(slice, starts.tolist(), (starts + counts).tolist())
    return np.concatenate(list(map(buffer.__getitem__, slices)))
