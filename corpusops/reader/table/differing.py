"""Comparing the documents of two versions."""

from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import pyarrow as pa

from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.table.documents import DocumentTable
from corpusops.reader.table.query import sql
from corpusops.recipe.curate import EARLIER
from corpusops.tables import sandbox

_COLUMNS = ["source", "shard", "line", "offset", "id", "text_hash", "split", "copies", "dropped"]
# A document is not known by its line, which changes when one before it is taken out of the shard.
_NUMBERED = f"""(
    select *, row_number() over (partition by source, shard, id, text_hash order by "offset") as nth
    from (select * replace (split_part(source, '{EARLIER}', 1) as source) from {{}})
)"""
_DIFFERING = f"""
    select coalesce(b.source, a.source) as source, coalesce(b.shard, a.shard) as shard,
        coalesce(b.line, a.line) as line, coalesce(b.id, a.id) as id,
        a.split as split_before, b.split as split_after,
        a.copies as copies_before, b.copies as copies_after,
        a.dropped as dropped_before, b.dropped as dropped_after
    from {_NUMBERED.format("older")} a full join {_NUMBERED.format("newer")} b
    on a.source = b.source and a.shard = b.shard and a.id is not distinct from b.id
        and a.text_hash = b.text_hash and a.nth = b.nth
    where coalesce(a.copies, 0) != coalesce(b.copies, 0) or (a.copies > 0 and a.split != b.split)
    order by all"""
_HELD_OUT = """
    select split, sum(hash(text_hash)) as texts from documents
    where copies > 0 and split != 'train' group by all"""


def differing(before: VersionReader, after: VersionReader) -> Iterator[pa.RecordBatch]:
    """Those whose copies or split differ, with nulls for a version that lacks one. As `answer`."""
    tables = DocumentTable(before), DocumentTable(after)
    older, newer = (
        sandbox.Stream(one.schema(_COLUMNS), partial(one.batches, _COLUMNS)) for one in tables
    )
    with TemporaryDirectory(prefix="corpusops-") as spill, sandbox.connect(spill=spill) as duck:
        duck.register("older", older).register("newer", newer)
        try:
            reader = duck.sql(_DIFFERING).to_arrow_reader(2**16)
            yield pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader
        except (sandbox.SqlError, OSError) as error:
            raise older.failure or newer.failure or error from None


def held_out_texts(data: VersionReader) -> dict[str, int]:
    """For each held-out split, a number that stands for its texts in any order."""
    return {row["split"]: row["texts"] for row in sql(data, _HELD_OUT).to_pylist()}
