"""The signals `side` and `rows`: each document's row of a side file, by a key or row for row."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache, partial

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from corpusops.errors import InputError, TransientError, counted, first_few
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.compression import without_compression
from corpusops.inputs.readers.interface import parse_each
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.escapes import unescape
from corpusops.recipe.source import Reading, Source
from corpusops.signals.batches import Records
from corpusops.storage.base import Login
from corpusops.store.store import Store
from corpusops.tables.arrays import Column, as_type, from_table, from_values, to_values
from corpusops.tables.members import member
from corpusops.tables.types import JSON, TEXT, common_type
from corpusops.tables.written import written_type


def side_files(source: Source, key: str, shards: list[Shard], login: Login) -> list[Shard]:
    """For each shard, the file whose path under `files` ends the shard's own, endings aside."""
    name, score = f"{shards[0].source}'s score {key}", source.scores[key]
    side = Source(files=score.files, format=score.format)
    side = replace(side, since=source.since, skip=source.skip) if side.dated else side
    last_day = max((one.day for one in shards if one.day), default=None)
    files = list_shards(name, side, last_day, login=login)
    is_named = list(map(unescape, side.patterns)) == [files[0].entry.location]
    if is_named and (score.by or len(shards) == 1):
        return files * len(shards)
    stems, shorter = defaultdict(list), defaultdict(list)
    for one in files:
        stems[_stem(one.name)].append(one)
        # RedPajama has en.signals.json.gz for en.json.gz.
        shorter[_stem(_stem(one.name))].append(one)

    def fitting(shard: Shard) -> list[Shard]:
        parts = _stem(shard.entry.location).split("/")
        ends = ("/".join(parts[at:]) for at in range(len(parts)))
        return next((own for end in ends if (own := stems.get(end) or shorter.get(end))), [])

    found = list(map(fitting, shards))
    uses = Counter(one.name for own in found for one in own)
    if wrong := [a for a, b in zip(shards, found, strict=True) if [uses[c.name] for c in b] != [1]]:
        raise (TransientError if wrong[0].day else InputError)(
            f"Source {name} needs exactly one side file for each of these, with the same path "
            f"under {side.patterns[0]}:{first_few([one.entry.location for one in wrong])}\n"
            "For one file to serve all shards, let `files` name that very file."
        )
    return [own[0] for own in found]


def _stem(path: str) -> str:
    return os.path.splitext(without_compression(path))[0]


def prepare(store: Store, settings: str) -> Callable[[Records], Column]:
    name, by = msgspec.json.decode(settings, type=tuple[str, str | None])
    read = lru_cache(maxsize=1)(partial(_read, by, store.login))

    def joined(records: Records) -> Column:
        (rows, keys), side = read(records.sides[name]), records.sides[name].entry.location
        if not by:
            if records.total != len(rows.values):
                raise InputError(
                    f"{side} has {counted(len(rows.values), 'row')}, and "
                    f"{records.shard.entry.location} has {counted(records.total, 'record')}. "
                    "Make it again, or set `by` to a key."
                )
            return Column(rows.values.take(np.flatnonzero(records.kept) + records.first), rows.type)
        own = _keys(records.built_in("id") if by == "id" else records.column(by).values)
        return Column(rows.values.take(pa.array(map(keys.get, own), pa.int64())), rows.type)

    return joined


def _keys(values: pa.Array) -> list[str | None]:
    """As text, so that 7 finds "7"."""
    own = to_values(values if values.type == JSON else as_type(values, TEXT))
    return [None if one is None else str(one) for one in own]


def _read(by: str | None, login: Login, file: Shard) -> tuple[Column, dict[str | None, int]]:
    """Its rows as one struct, and the row of each key."""
    pieces, line, place = [from_values([])], 1, file.entry.location
    with open_shard(file, Reading(text=by or "text", id=None), login=login) as reader:
        for chunk in reader.piece(0, 1):
            if chunk.table is not None:
                pieces.append(from_table(pa.table(chunk.table).to_struct_array().combine_chunks()))
                continue
            raw = reader.raw(chunk)
            records, reasons = parse_each(reader.parse, raw.items, None)
            for at, reason in reasons.items():
                raise InputError(f"{place}, line {line + raw.lines[at]}: {reason}. Fix the row.")
            if file.format != "json":
                records = [{name: cell or None for name, cell in one.items()} for one in records]
            pieces.append(from_values(records, times=True))
            line += chunk.lines
    stored = common_type(one.values.type for one in pieces)
    rows = pa.concat_arrays([as_type(one.values, stored) for one in pieces])
    kind = common_type(one.type for one in pieces)
    if file.format in ("csv", "tsv") and len(rows):
        kind = pa.struct({one.name: written_type(rows.field(one.name)) for one in stored})
    keys = _keys(member(rows, f"row.{by}")) if by else []
    if None in keys:
        raise InputError(
            f"Row {keys.index(None) + 1} of {place} has no {by!r}. Set `by` to a field that the "
            f"rows share with the records, or to null to match row for row. They are {kind}."
        )
    if len(rows_by_key := dict(zip(keys, range(len(keys)), strict=True))) < len(keys):
        key, count = Counter(keys).most_common(1)[0]
        raise InputError(f"{place} has {count} rows whose {by} is {key!r}. Keep one of them.")
    return Column(rows, kind), rows_by_key
