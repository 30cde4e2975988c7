"""Finding the candidates: the documents that share a bucket with an undecided one."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusops.formats.file import File
from corpusops.stages.dedup.documents import documents_of
from corpusops.stages.dedup.order import BUCKET_SIZE, Order
from corpusops.stages.dedup.outcomes import kept_in
from corpusops.stages.exchange import gathered, send_rows
from corpusops.storage.local import naming
from corpusops.store.store import Store
from corpusops.tables import sandbox

_ROWS = 2**16
_LEAST_MEMORY, _MEMORY_PER_DOCUMENT = 2**26, 4

# Of a bucket's decided documents, only those can matter that `verify` would have kept in it.
_QUERY = f"""
with new as not materialized (select rank, {{band}} as hash from {{new}} where hash <> 0),
old as (
    select rank, {{band}} as hash from {{old}} where hash in (select hash from new)
    qualify row_number() over (partition by hash, pools order by num_tokens, rank) <= {BUCKET_SIZE}
),
documents as not materialized (from new union all from old),
shared as (select hash, min(rank) as first from documents group by hash having count(*) > 1)
select rank, first, {{number}}::utinyint as band, 0::utinyint as partition
from documents join shared using (hash)
"""


def find_candidates(store: Store, order: Order, bands: list[int]) -> File:
    """A row for each document of each shared bucket: its rank, the bucket's first, and the band."""
    memory = max(_LEAST_MEMORY, _MEMORY_PER_DOCUMENT * int(order.edges[-1]))
    decided = len(order.decided)
    with tempfile.TemporaryDirectory() as folder, sandbox.connect(1, folder, memory) as connection:
        tables = {}
        for name, parts in ("old", range(decided)), ("new", range(decided, len(order.parts))):
            _write(
                path := Path(folder, f"{name}.parquet"), bands, _hashes(store, order, parts, bands)
            )
            tables[name] = "'{}'".format(str(path).replace("'", "''"))

        def rows() -> Iterator[pa.Table]:
            for band in bands:
                query = _QUERY.format(band=f"band{band}", number=band, **tables)
                yield from map(pa.table, connection.sql(query).to_arrow_reader(_ROWS))

        return send_rows(store, rows(), 1)


def _hashes(store: Store, order: Order, parts: range, bands: list[int]) -> Iterator[np.ndarray]:
    """Arrays with a column for each document, and the rows that `_write` names."""
    edges = order.edges
    for number in parts:
        part = order.parts[number]
        outcome = order.decided[number] if number < len(order.decided) else None
        kept = kept_in(store, outcome, part.count)
        for documents in documents_of(store, order.comparison, part):
            wanted = documents.takes_part & kept[documents.first :][: len(documents.index)]
            pools = np.bitwise_xor.reduce(documents.joins, axis=1)
            for own, hashes in documents.signatures(store):
                rows = np.flatnonzero(wanted[own]) + own.start
                ranks = edges[number] + documents.first + rows
                facts = [ranks, documents.index["num_tokens"][rows], pools[rows]]
                columns = [*facts, hashes[:, bands][wanted[own]].T]
                yield np.vstack(columns, dtype=np.uint64, casting="unsafe")


def _write(path: Path, bands: list[int], arrays: Iterator[np.ndarray]) -> None:
    names = ["rank", "num_tokens", "pools", *(f"band{band}" for band in bands)]
    schema = pa.schema(dict.fromkeys(names, pa.int64()))
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with naming(str(path), "write"), pq.ParquetWriter(path, schema, **options) as writer:
        for held in gathered(arrays):
            writer.write_table(pa.table(list(np.hstack(held).view(np.int64)), schema))
