"""Listing the records that ingest rejected."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from corpusops.formats.arrays import RejectRow
from corpusops.formats.version import ShardSegments, placed
from corpusops.formats.work import Reject
from corpusops.store.store import Store


def first_rejects(store: Store, shards: Iterable[ShardSegments], limit: int) -> list[Reject]:
    """The first `limit` rejected records of each reason, reading no more lists than that needs."""
    found: list[Reject] = []
    taken: Counter[str] = Counter()
    for place in placed(shards):
        file, reasons = place.segment.rejects, place.segment.counts.reasons
        if not file or all(taken[reason] >= limit for reason in reasons):
            continue
        for line, offset, reason in msgspec.json.decode(store.load(file), type=list[RejectRow]):
            if taken[reason] < limit:
                taken[reason] += 1
                line += place.first_line
                found.append(Reject(place.source, place.shard, line, offset, reason))
    return found
