"""Parsing a chunk of flat JSON records with Arrow, to the result of `parse_object`.

Wherever that could differ, the records are read one by one. So nothing here decides what is bad.
"""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from corpusops.inputs.readers.interface import Chunk

Records = list[dict[str, Any]]

_FLAT_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.large_string(),
    frozenset([str]): pa.large_string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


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
