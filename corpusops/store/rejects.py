"""Listing the records that ingest rejected."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from corpusops.formats.arrays import RejectRow
from corpusops.formats.file import File
from corpusops.formats.version import ShardSegments, placed
from corpusops.formats.work import Reject
from corpusops.store.store import Store

_PIECE_BYTES = 2**20
_BETWEEN_ROWS = b'"],['


def first_rejects(store: Store, shards: Iterable[ShardSegments], limit: int) -> list[Reject]:
    """The first `limit` rejected records of each reason, decoding no more rows than that needs."""
    found: list[Reject] = []
    taken: Counter[str] = Counter()
    for place in placed(shards):
        file, reasons = place.segment.rejects, place.segment.counts.reasons
        if not file or all(taken[reason] >= limit for reason in reasons):
            continue
        for piece in _pieces(store, file):
            wanted = (msgspec.json.encode(reason) for reason in reasons if taken[reason] < limit)
            if not any(reason in piece for reason in wanted):
                continue
            for line, offset, reason in store.decode(file.path, piece, list[RejectRow]):
                if taken[reason] < limit:
                    taken[reason] += 1
                    line += place.first_line
                    found.append(Reject(place.source, place.shard, line, offset, reason))
    return found


def _pieces(store: Store, file: File) -> Iterator[bytes]:
    """A list that may have millions of rows, as short JSON arrays of whole rows."""
    if file.size <= _PIECE_BYTES:
        yield store.load(file)
        return
    rest = b""
    for data in store.load_pieces(file, _PIECE_BYTES):
        rows, between, rest = (rest + data).rpartition(_BETWEEN_ROWS)
        if between:
            yield rows + b'"]]'
            rest = b"[[" + rest
    yield rest
