"""How tokens are spread over sorted values, in a size that does not grow with the documents.

A key is 8 bytes that name a population, and 16 that sort as the value does, so that no two values
are confused. Thinning moves less than 1 / POINTS of a population's tokens past any value. It is
done for each index shard and once for their sum, so a percentile is at most 0.05 of a point low.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusops.formats.arrays import INT, Ints
from corpusops.reader.shuffle import Words
from corpusops.spans import edges_of

POINTS = 4096
"""A population with no more distinct values than this is exact."""
POINT = np.dtype([("key", "S24"), ("tokens", INT)])
Points = NDArray[np.void]
_SIGN = np.uint64(2**63)


def points_of(populations: Words, values: pa.Array, tokens: Ints) -> Points:
    """Of numbers, times or booleans, none of which is null."""
    words, kind = np.zeros((len(values), 3), ">u8"), values.type
    words[:, 0] = populations
    if pa.types.is_decimal(kind):
        halves = np.frombuffer(values.buffers()[1], "<u8", 2 * len(values), 16 * values.offset)
        words[:, 1], words[:, 2] = halves[1::2] ^ _SIGN, halves[::2]
    elif pa.types.is_floating(kind):
        # Adding 0 makes -0 equal to 0.
        bits = (np.asarray(values, np.float64) + 0.0).view(np.uint64)
        words[:, 1] = np.where(bits & _SIGN, ~bits, bits | _SIGN)
    elif pa.types.is_unsigned_integer(kind):
        words[:, 1] = np.asarray(values)
    else:
        values = values.view(f"int{kind.bit_width}") if pa.types.is_temporal(kind) else values
        words[:, 1] = np.asarray(values.cast(pa.int64())).view(np.uint64) ^ _SIGN
    points = np.empty(len(values), POINT)
    points["key"], points["tokens"] = words.view(POINT["key"])[:, 0], tokens
    return points


def populations_of(points: Points) -> Words:
    return points.view(">u8")[::4].astype(np.uint64)


def thinned(points: Points) -> Points:
    """Sorted, with at most POINTS for each population."""
    points = points[points["key"].argsort(kind="stable")]
    points = _joined(points, points["key"][1:] != points["key"][:-1])
    start, stop = _extent(points, points)
    below = edges_of(points["tokens"])
    steps = (below[:-1] - below[start]) * POINTS // np.maximum(below[stop] - below[start], 1)
    steps = np.where(stop - start > POINTS, steps, np.arange(len(points)))
    return _joined(points, (np.diff(steps) != 0) | (np.diff(start) != 0))


def shares_below(histogram: Points, points: Points) -> NDArray[np.float64]:
    """For each point, the share of its population's tokens that have a lower value."""
    start, stop = _extent(histogram, points)
    below = edges_of(histogram["tokens"])
    lower = below[np.ascontiguousarray(histogram["key"]).searchsorted(points["key"])]
    return np.asarray((lower - below[start]) / np.maximum(below[stop] - below[start], 1))


def _extent(histogram: Points, points: Points) -> tuple[Ints, Ints]:
    """Where each point's population starts and stops."""
    known, own = populations_of(histogram), populations_of(points)
    return known.searchsorted(own), known.searchsorted(own, "right")


def _joined(points: Points, differs: NDArray[np.bool_]) -> Points:
    """Each run of neighbours as its last, which alone can be heavy, with the tokens of all."""
    lasts = np.flatnonzero(np.append(differs, len(points) > 0))
    joined = points[lasts]
    joined["tokens"] = np.diff(points["tokens"].cumsum()[lasts], prepend=0)
    return joined
