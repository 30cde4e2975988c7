"""Which records each worker of a stream gets, and the integer that names a place among them."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.formats.publication import Shard

MAX_STREAM_WORKERS = 2**31
MAX_RECORDS = 2**36
"""No shard is taken to have more, so a `file_loc` that lies beyond is refused at once."""

_PLACES = 2**63


class StreamShare(NamedTuple):
    """A worker's part of a shard: `positions` of every `period` records."""

    shard: Shard
    positions: range
    period: int

    def owned(self, first: int, stop: int) -> Ints:
        """The numbers in [first, stop) of this share's records."""
        # A stride near the golden section spreads the positions, to share a small shard evenly.
        stride = round(self.period * 0.618)
        while math.gcd(stride, self.period) > 1:
            stride += 1
        numbers = np.arange(first, stop)
        positions = numbers % self.period * stride % self.period
        return numbers[(positions >= self.positions.start) & (positions < self.positions.stop)]


def shares_of(shards: Sequence[Shard], worker: int, workers: int) -> list[StreamShare]:
    """The shards lie end to end, and each worker takes an equal stretch of their bytes.

    So it has at most two shards in common with others, however many there are of either.
    """
    total = sum(shard.entry.size + 1 for shard in shards)
    shares, start = [], 0
    for shard in shards:
        size = shard.entry.size + 1
        first, stop = (
            min(max((total * edge - start * workers + size // 2) // size, 0), workers)
            for edge in (worker, worker + 1)
        )
        if first < stop:
            shares.append(StreamShare(shard, range(first, stop), workers))
        start += size
    return shares


class FileLocCodec:
    """Turns a share's and a record's numbers into a `file_loc`, and back.

    The two are packed in mixed radix and passed through a permutation of 63 bits that depends on
    `identity`. Every spare bit is thus fingerprint: a value from elsewhere comes back as a record
    that the share does not have.
    """

    def __init__(self, identity: object, shares: int) -> None:
        key = hashlib.sha256(msgspec.json.encode(identity)).digest()
        self._factor = int.from_bytes(key[:8]) % _PLACES | 1
        self._shift = int.from_bytes(key[8:16]) % _PLACES
        self._shares = max(shares, 1)

    def pack(self, share: int, record: int) -> int:
        return ((record * self._shares + share) * self._factor + self._shift) % _PLACES

    def unpack(self, file_loc: int) -> tuple[int, int] | None:
        packed = (file_loc - self._shift) * pow(self._factor, -1, _PLACES) % _PLACES
        record, share = divmod(packed, self._shares)
        return (share, record) if 0 <= file_loc < _PLACES and record < MAX_RECORDS else None
