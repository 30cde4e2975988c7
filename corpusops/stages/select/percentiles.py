"""`percentile`, from a histogram of tokens for each index shard, and the sum of those.

A key is 8 bytes that name a population, and 16 that sort as the value does. Thinning moves less
than 1 / POINTS of a population's tokens past any value, and is done twice. Populations are hashed
into partitions, which are summed and looked into one at a time, so that no task holds the corpus.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import INT, Ints
from corpusops.formats.curation import Verdicts, in_train
from corpusops.formats.file import File
from corpusops.reader.shuffle import Words, key_of
from corpusops.spans import edges_of, groups
from corpusops.stages.exchange import Inbox, send
from corpusops.stages.select.groups import Group
from corpusops.stages.select.rules import Rule
from corpusops.store.store import Store

POINTS = 4096
"""A population with no more distinct values than this is exact."""
POINT = np.dtype([("key", "S24"), ("tokens", INT)])
Points = NDArray[np.void]
_SIGN = np.uint64(2**63)
_PARTITIONS = 32


def store_histogram(store: Store, group: Group, rules: dict[str, Rule], verdicts: Verdicts) -> File:
    frames = (
        (partition, thinned(points[own]).tobytes())
        for _, _, points in _points(store, group, rules, verdicts)
        for partition, own in _partitioned(points)
    )
    return send(store, frames, _PARTITIONS)


def sum_histograms(store: Store, files: list[File]) -> dict[int, File]:
    inbox = Inbox(store, files, _PARTITIONS)
    return {
        partition: store.put("keys", thinned(np.frombuffer(data, POINT)).tobytes())
        for partition in range(_PARTITIONS)
        if (data := b"".join(inbox.frames(partition)))
    }


def percentiles_of(
    store: Store, group: Group, rules: dict[str, Rule], verdicts: Verdicts, summed: dict[int, File]
) -> dict[str, NDArray[np.float64]]:
    """Each column, with a value for each of the verdicts. NaN stands for null."""
    columns = {}
    for name, places, points in _points(store, group, rules, verdicts):
        columns[name] = np.full(len(verdicts), np.nan)
        for partition, own in _partitioned(points):
            histogram = np.frombuffer(store.load(summed[partition]), POINT)
            columns[name][places[own]] = shares_below(histogram, points[own])
    return columns


def _partitioned(points: Points) -> list[tuple[int, Ints]]:
    return groups((populations_of(points) % _PARTITIONS).astype(np.int64))


def _points(
    store: Store, group: Group, rules: dict[str, Rule], verdicts: Verdicts
) -> Iterator[tuple[str, Ints, Points]]:
    """For each percentile, the train documents that have a value: their places and their points."""
    found: dict[str, list[tuple[Ints, Points]]] = defaultdict(list)
    for rows, documents in group.batches(store) if rules else ():
        own, rule = verdicts[documents], rules.get(rows.source)
        chosen = in_train(own)
        for name, (measured, *within) in (rule.percentiles if rule else {}).items():
            values, salt = measured.values(rows, own, chosen), key_of(rows.source, name)
            populations = np.full(len(values), salt, np.uint64)
            if within:
                names = within[0].names(rows, own, chosen).dictionary_encode()
                hashes = [
                    xxh3_64_intdigest(one.encode(), salt) for one in names.dictionary.tolist()
                ]
                populations = np.array([*hashes, salt], np.uint64)[names.indices.fill_null(-1)]
            valid = np.asarray(values.is_valid())
            places = np.flatnonzero(chosen)[valid]
            if len(places):
                tokens = rows.index["num_tokens"][places]
                points = points_of(populations[valid], values.drop_null(), tokens)
                found[name].append((places + documents.start, points))
    for name in list(found):
        places, points = map(np.concatenate, zip(*found.pop(name), strict=True))
        yield name, places, points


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
