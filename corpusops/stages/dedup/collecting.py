"""Sending the candidates to their partitions, with all that `verify` needs of them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusops.formats.file import File
from corpusops.reader.shuffle import draws
from corpusops.spans import cell_of
from corpusops.stages.dedup.documents import documents_of
from corpusops.stages.dedup.order import Order
from corpusops.stages.dedup.signatures import digests
from corpusops.stages.exchange import Inbox, send_rows
from corpusops.store.store import Store
from corpusops.words.stored import token_batches

_FILE_BYTES = 2**33
"""As large as a disk of 20 GB allows, since each partition makes a request for each file."""


def collect(
    store: Store, order: Order, clusters: list[File], partitions: int, ranks: range
) -> list[File]:
    inbox = Inbox(store, clusters, len(order.parts))
    first, last = cell_of(order.edges, np.array([ranks[0], ranks[-1]]))
    tables = (
        one
        for part in range(first, last + 1)
        for one in _candidates(store, order, inbox, part, partitions, ranks)
    )
    return send_rows(store, tables, partitions, _FILE_BYTES)


def _candidates(
    store: Store, order: Order, clusters: Inbox, number: int, count: int, ranks: range
) -> Iterator[pa.Table]:
    part, comparison, base = order.parts[number], order.comparison, order.edges[number]
    shared, partitions = np.zeros(part.count, np.int64), np.zeros(part.count, np.uint16)
    for sent in clusters.rows(number):
        places = np.asarray(sent["rank"]) - base
        shared[places] = sent["bands"]
        partitions[places] = draws(0, np.asarray(sent["root"])) % count
    shared[: max(ranks.start - base, 0)] = shared[ranks.stop - base :] = 0
    if not shared.any():
        return
    for documents in documents_of(store, comparison, part, shared != 0):
        segment, index = documents.segment, documents.index
        lengths = index["num_tokens"]
        batches = token_batches(store, segment.tokens, comparison.dtype, lengths, checked=False)
        for own, hashes, sketches in documents.signatures(store):
            batch = next(batches) if comparison.threshold else None
            if not len(rows := np.flatnonzero(shared[documents.first :][own])):
                continue
            places = rows + own.start + documents.first
            is_shared = shared[places, None] >> np.arange(hashes.shape[1]) & 1
            columns = {
                "partition": partitions[places],
                "rank": base + places,
                "line": index["line"][own][rows].astype(np.int64) + segment.first_line,
                "num_tokens": lengths[own][rows].astype(np.int64),
                "text": index["hash"][own][rows].view(np.int64),
                "digest": hashes[rows, 0].view(np.int64),
                "low": sketches[rows, 0].view(np.int64),
                "high": sketches[rows, 1].view(np.int64),
                "buckets": _as_lists(np.where(is_shared, hashes[rows], 0)),
                "joins": _as_lists(documents.joins[own][rows]),
                "meets": _as_lists(documents.meets[own][rows]),
            }
            if batch:
                # A document that has no band is only ever equal to another, or not.
                compared = rows[banded := hashes[rows, 1] != 0]
                found = digests(batch.tokens, batch.edges, compared, index["hash"][own][compared])
                if segment.tokens and not np.array_equal(found, hashes[compared, 0]):
                    raise store.damage(segment.tokens)
                buffers = map(pa.py_buffer, (batch.edges * batch.tokens.itemsize, batch.tokens))
                tokens = pa.Array.from_buffers(pa.large_binary(), len(hashes), [None, *buffers])
                columns["tokens"] = tokens.take(pa.array(rows, mask=~banded))
            yield pa.table(columns)


def _as_lists(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
