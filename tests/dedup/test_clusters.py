from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from corpusops.spans import cell_of
from corpusops.stages.dedup.clusters import cluster
from corpusops.stages.exchange import Inbox, send_rows
from corpusops.store.store import Store

DOCUMENTS, PART = 600, 20


@pytest.mark.parametrize("span", [PART, 5 * PART, DOCUMENTS])
def test_chains_that_wander_through_the_spans_get_their_lowest_rank_as_root(tmp_path, span):
    store, rng = Store(str(tmp_path)), np.random.default_rng(0)
    edges, spans = (np.arange(0, DOCUMENTS + 1, step) for step in (PART, span))
    order = SimpleNamespace(edges=edges, spans=spans, parts=edges[1:])
    roots, bands, tables = np.arange(DOCUMENTS), np.zeros(DOCUMENTS, int), []
    for band in range(4):
        pairs = np.sort(rng.permutation(DOCUMENTS)[:200].reshape(-1, 2))
        for pair in pairs:
            roots[roots == roots[pair].max()] = roots[pair].min()
        bands[ranks := pairs.ravel()] |= 1 << band
        columns = {"rank": ranks, "first": pairs[:, 0].repeat(2), "band": [band] * len(ranks)}
        tables.append(pa.table(columns | {"partition": cell_of(spans, ranks)}))
    assert 30 < np.bincount(roots).max() < DOCUMENTS * 0.8

    files, _ = cluster(store, order, send_rows(store, tables, len(spans) - 1), 1)
    inbox = Inbox(store, files, len(order.parts))
    found = [
        (part, row["rank"], row["root"], row["bands"])
        for part in range(len(order.parts))
        for rows in inbox.rows(part)
        for row in rows.to_pylist()
    ]
    assert sorted(found) == [(at // PART, at, roots[at], bands[at]) for at in np.flatnonzero(bands)]
