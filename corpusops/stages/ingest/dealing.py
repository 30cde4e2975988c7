"""Dealing unfinished shards to workers, so that all finish at about the same time."""

import heapq
from collections import defaultdict

from corpusops.formats.work import PlannedShard, Share
from corpusops.inputs.readers.compression import codec_of
from corpusops.inputs.readers.formats import FORMATS

_LIKELY_RATIO = 8
_MAX_SKIPPERS = 16
"""Skipping is about ten times faster than tokenizing, so more sharers would gain nothing."""
_COST_OF_OPENING = 2**14
_TOLERANCE = 1.05


def deal(shards: list[PlannedShard], workers: int, segment_bytes: int) -> list[list[Share]]:
    """At most `workers` lists of shares, none empty.

    The largest shard goes to the least loaded worker. One that would overload even that worker
    is shared instead, by taking turns at its segments.
    """
    fair = sum(map(_cost, shards)) / workers
    loads = [(0.0, worker) for worker in range(workers)]
    dealt: dict[int, list[Share]] = defaultdict(list)
    for planned in sorted(shards, key=_cost, reverse=True):
        fits = loads[0][0] + _cost(planned) <= fair * _TOLERANCE
        period = 1 if fits else min(workers, _useful_sharers(planned, segment_bytes))
        turns: dict[int, list[int]] = defaultdict(list)
        for turn in range(period):
            load, worker = loads[0]
            heapq.heapreplace(loads, (load + _cost(planned) / period, worker))
            turns[worker].append(turn)
        for worker, own in turns.items():
            dealt[worker].append(
                Share(planned) if len(turns) == 1 else Share(planned, tuple(own), period)
            )
    return [dealt[worker] for worker in sorted(dealt)]


def _cost(planned: PlannedShard) -> int:
    return planned.shard.entry.size + _COST_OF_OPENING


def _useful_sharers(planned: PlannedShard, segment_bytes: int) -> int:
    entry = planned.shard.entry
    packed = codec_of(entry.location) or FORMATS[planned.shard.format].ranged
    segments = entry.size * (_LIKELY_RATIO if packed else 1) // segment_bytes + 1
    return min(segments, _MAX_SKIPPERS) if packed or entry.crc32c is not None else segments
