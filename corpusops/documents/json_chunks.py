"""Parsing a chunk of JSON records faster than one by one, with the result of `parse_object`.

Each function here gives None wherever its result could differ, and the records are then read one by
one. So none of them decides what a bad record is.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from corpusops.inputs.readers.interface import Chunk
from corpusops.inputs.readers.nesting import MAX_DEPTH, too_deep

Records = list[dict[str, Any]]

_decode = msgspec.json.Decoder(dict[str, Any]).decode
_SHALLOW_BYTES = 2 * MAX_DEPTH
_FLAT_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.large_string(),
    frozenset([str]): pa.large_string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


def strict_records(items: Sequence[bytes]) -> Records | None:
    """By the decoder that `parse_object` tries first.

    That also tests each record's depth with numpy, and the lock changing hands slows threads.
    """
    with suppress(ValueError, RecursionError):
        records = list(map(_decode, items))
        long = (pair for pair in zip(items, records, strict=True) if len(pair[0]) > _SHALLOW_BYTES)
        if not any(_nests_much(record) and too_deep(item) for item, record in long):
            return records
    return None


def _nests_much(record: dict[str, Any]) -> bool:
    nested = [value for value in record.values() if type(value) in (dict, list)]
    return bool(nested) and len(msgspec.json.encode(nested)) > _SHALLOW_BYTES


def flat_schema(records: Records) -> pa.Schema | None:
    """A guess at the next chunk's fields, if each of these records' has one plain type."""
    fields = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(records)):
        kinds = frozenset(type(record.get(name)) for record in records) - {type(None)}
        if kinds not in _FLAT_TYPES or not name.isprintable():
            return None
        fields[name] = _FLAT_TYPES[kinds]
    return pa.schema(fields) if fields else None


def flat_table(chunk: Chunk, schema: pa.Schema) -> pa.Table | None:
    """By Arrow, which makes no Python object and frees the lock.

    Given the schema, it guesses no type, and refuses any other field, kind of value or repeated
    key. What else it would let through is tested here.
    """
    # Arrow's parser takes a zero byte for the end of its input.
    if not _lines_are_braced(chunk) or b"\0" in chunk.data:
        return None
    try:
        table = pj.read_json(
            pa.BufferReader(chunk.data),
            pj.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
            pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    floats = (column.drop_null() for column in table.columns if column.type == pa.float64())
    # Past this a float may be a rounded integer, or `Inf`, which only Arrow reads.
    exact = all((np.abs(column.to_numpy()) < 2**53).all() for column in floats)
    return table if exact and len(table) == len(chunk.ends) else None


def _lines_are_braced(chunk: Chunk) -> bool:
    """Whether each line starts with `{` and ends with `}`.

    No JSON value holds `}`, a line end and `{` in a row. So each such line has one whole object or
    more, and as many rows as lines means exactly one.
    """
    codes, lasts = np.frombuffer(chunk.data, np.uint8), chunk.ends - 1
    for end in b"\n\r":
        lasts = lasts - (codes[lasts] == end)
    firsts = np.append(0, chunk.ends[:-1])
    return bool((codes[firsts] == ord("{")).all() and (codes[lasts] == ord("}")).all())
