"""Making a lost JSON column again, for a version that was stored before columns had types."""

import datetime
from itertools import compress
from typing import Any

import msgspec

from corpusops.formats.arrays import bytes_as_text
from corpusops.formats.curation import CurationFiles
from corpusops.formats.work import Account, PlannedShard
from corpusops.inputs.listing.folders import folder_values
from corpusops.signals.batches import Records
from corpusops.stages.annotate.reading import read_again
from corpusops.stages.plan.planned import Planned
from corpusops.tables.arrays import to_values


def restore_json_columns(planned: Planned, files: CurationFiles, damaged: set[str]) -> None:
    listed, account = planned.read("shards", list[PlannedShard]), planned.read("account", Account)
    columns = iter(files.columns)
    for one, shard in zip(listed, account.shards, strict=True):
        own = [next(columns).items() for _ in shard.segments]
        if fields := list(
            {name for files in own for name, file in files if file and file.path in damaged}
        ):
            for _, batches in read_again(planned, one, shard.segments, fields):
                values: dict[str, list[Any]] = {field: [] for field in fields}
                for batch in batches:
                    for field in fields:
                        values[field] += _values(batch, field)
                for column in values.values():
                    planned.store.put("columns", _encode(column), ending="json")


def _values(batch: Records, field: str) -> list[Any]:
    own, folder = batch.parsed.typed[field], folder_values(batch.shard.entry.location).get(field)
    values = compress(own if isinstance(own, list) else to_values(own), batch.kept)
    texts = (bytes_as_text(one) if type(one) is bytes else one for one in values)
    return [folder or None if one is None else one for one in texts]


def _unknown(value: Any) -> Any:
    """A time in nanoseconds comes as pandas' own type, and was spelled like the others."""
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), value.timetz())
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_unknown, decimal_format="number").encode
