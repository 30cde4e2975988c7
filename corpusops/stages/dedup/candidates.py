"""Finding the candidates: the documents that share a bucket with an undecided one."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusops.errors import TransientError, counted
from corpusops.formats.file import File
from corpusops.spans import cell_of
from corpusops.stages.dedup.documents import documents_of
from corpusops.stages.dedup.order import BUCKET_SIZE, Order
from corpusops.stages.dedup.outcomes import kept_in
from corpusops.stages.exchange import Inbox, gathered, send_rows
from corpusops.storage.local import naming
from corpusops.store.store import Store
from corpusops.tables import sandbox

Arrays = Iterator[np.ndarray]

_ROWS = 2**16
_LEAST_MEMORY, _MEMORY_PER_DOCUMENT = 2**26, 4
_FACTS = ("rank", "num_tokens", "pools", "low", "high")
_MOST_VALUES = 2**29
"""What one join keeps on the disk, at 8 bytes each. More hashes are joined in slices."""

# Of a bucket's decided documents, only those can matter that `verify` would have kept in it.
# In a bucket that has room for all, neither can one whose sketch is far from every other's.
_QUERY = f"""
with
new as not materialized (
    from read_parquet({{new}}, hive_partitioning = false)
    select {{band}} as hash, rank, low, high where hash <> 0
),
old as (
    from read_parquet({{old}}, hive_partitioning = false)
    select {{band}} as hash, rank, low, high where hash in (select hash from new)
    qualify row_number() over (partition by hash, pools order by num_tokens, rank) <= {BUCKET_SIZE}
),
documents as not materialized (from new union all from old),
shared as (select hash from documents group by hash having count(*) > 1),
sharing as materialized (from documents semi join shared using (hash)),
buckets as materialized (
    select hash, min(rank) as first, count(*) > {BUCKET_SIZE} as crowded from sharing group by hash
),
members as not materialized (from sharing join buckets using (hash)),
few as (from members where not crowded)
select rank, first, {{number}}::utinyint as band from members where crowded
union all
select rank, min(rank) over (partition by hash), {{number}}::utinyint
from few one semi join few other on one.hash = other.hash and one.rank <> other.rank
    and bit_count(xor(one.low, other.low))::int + bit_count(xor(one.high, other.high)) <= {{bits}}
"""


def find_candidates(store: Store, order: Order, bands: list[int]) -> list[File]:
    """A row for each document of each shared bucket: its rank, the bucket's first, and the band.

    It goes to the span of its rank.
    """
    decided, spans = len(order.decided), order.spans
    count, ages = int(spans[-1]), (range(decided), range(decided, len(order.parts)))
    old, new = (_hashes(store, order, parts, bands) for parts in ages)
    if count * (len(_FACTS) + len(bands)) <= _MOST_VALUES:
        found = _joined(order, bands, old, new, count)
    else:
        found = _joined_in_slices(store, order, bands, old, new, count)
    addressed = (
        one.append_column("partition", pa.array(cell_of(spans, np.asarray(one["rank"]))))
        for one in found
    )
    return send_rows(store, addressed, len(spans) - 1)


def _joined(
    order: Order, bands: list[int], old: Arrays, new: Arrays, count: int
) -> Iterator[pa.Table]:
    """DuckDB can fail to spill a table that is near its limit, so that band gets more memory."""
    least, bits = max(_LEAST_MEMORY, _MEMORY_PER_DOCUMENT * count), order.comparison.sketch_bits
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder, "old.parquet"), bands, old)
        _write(Path(folder, "new.parquet"), bands, new)
        left = list(bands)
        for memory in least, 2 * least, 4 * least, 8 * least:
            with sandbox.connect(1, folder, memory) as duck, suppress(*sandbox.NO_ROOM):
                while left:
                    yield from _in_band(duck, folder, left[0], bits)
                    left.pop(0)
                return
    raise TransientError(
        f"Dedup ran out of memory or of room in {tempfile.gettempdir()} as it joined "
        f"{counted(count, 'signature')}. Give the worker more, and run again."
    )


def _in_band(duck: sandbox.Connection, folder: str, band: int, bits: int) -> Iterator[pa.Table]:
    """Through a file, so that a join that fails has given no row."""
    escaped = folder.replace("'", "''")
    old, new, found = (f"'{escaped}/{name}.parquet'" for name in ("old", "new", "found"))
    query = _QUERY.format(band=f"band{band}", number=band, bits=bits, old=old, new=new)
    duck.execute(f"copy ({query}) to {found} (use_tmp_file false)")
    with pq.ParquetFile(Path(folder, "found.parquet")) as rows:
        yield from map(pa.table, rows.iter_batches(_ROWS, use_threads=False))


def _joined_in_slices(
    store: Store, order: Order, bands: list[int], old: Arrays, new: Arrays, count: int
) -> Iterator[pa.Table]:
    """The hashes wait in the output, so that each signature is still read only once."""
    slices = -(-count * (len(_FACTS) + 1) // _MOST_VALUES)
    partitions = slices * len(bands)

    def sliced(arrays: Arrays) -> Iterator[pa.Table]:
        for array in arrays:
            facts = dict(zip(_FACTS, array, strict=False))
            for at, hashes in enumerate(array[len(_FACTS) :]):
                # The lowest bit is the same in all.
                own = (hashes >> np.uint64(1)).view(np.int64) % slices
                yield pa.table(facts | {"hash": hashes, "partition": at * slices + own})

    files = (send_rows(store, sliced(one), partitions) for one in (old, new))
    inboxes = [Inbox(store, own, partitions) for own in files]
    for at in range(partitions):
        old, new = ((np.vstack(rows.columns) for rows in one.rows(at)) for one in inboxes)
        yield from _joined(order, [bands[at // slices]], old, new, count // slices)


def _hashes(store: Store, order: Order, parts: range, bands: list[int]) -> Arrays:
    """Arrays with a column for each document, and the rows that `_write` names."""
    edges = order.edges
    for number in parts:
        part = order.parts[number]
        outcome = order.decided[number] if number < len(order.decided) else None
        kept = kept_in(store, outcome, part.count)
        for documents in documents_of(store, order.comparison, part):
            wanted = documents.takes_part & kept[documents.first :][: len(documents.index)]
            pools = np.bitwise_xor.reduce(documents.joins, axis=1)
            for own, hashes, sketches in documents.signatures(store):
                rows = np.flatnonzero(wanted[own]) + own.start
                ranks = edges[number] + documents.first + rows
                facts = [ranks, documents.index["num_tokens"][rows], pools[rows]]
                columns = [*facts, sketches[wanted[own]].T, hashes[:, bands][wanted[own]].T]
                yield np.vstack(columns, dtype=np.uint64, casting="unsafe")


def _write(path: Path, bands: list[int], arrays: Arrays) -> None:
    names = [*_FACTS, *(f"band{band}" for band in bands)]
    schema = pa.schema(dict.fromkeys(names, pa.int64()))
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with naming(str(path), "write"), pq.ParquetWriter(path, schema, **options) as writer:
        for held in gathered(arrays):
            writer.write_table(pa.table(list(np.hstack(held).view(np.int64)), schema))
