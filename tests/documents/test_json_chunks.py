"""The fast parser gives what the record-by-record reader gives, or nothing."""

import io

import pytest

from corpusops.documents.json_chunks import flat_schema, flat_table
from corpusops.inputs.readers.framing import BOM, cut_chunks
from corpusops.inputs.readers.json_shard import parse_object
from tests.inputs.odd_json import GOOD, LINES, damaged_at_random

SCHEMA = flat_schema([parse_object(GOOD)])


def agrees(data):
    """Whether Arrow took the lines. If so, it must agree with `parse_object`."""
    (chunk,) = cut_chunks(io.BytesIO(data).read, "line", 2**62, 0)
    items = [line.removeprefix(BOM) for line in io.BytesIO(data) if line.strip()]
    if (table := flat_table(chunk, SCHEMA)) is not None:
        wanted = [dict.fromkeys(SCHEMA.names) | parse_object(item) for item in items]
        assert table.to_pylist() == wanted, data
    return table is not None


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b""])
def test_ordinary_lines_take_the_fast_way(end):
    assert agrees(GOOD + GOOD.rstrip() + end)


def test_odd_lines_agree_wherever_they_stand():
    taken = [
        agrees(data)
        for line in LINES
        for data in (line + b"\n" + GOOD, GOOD + line + b"\n", GOOD + line)
    ]
    assert 0 < sum(taken) < len(taken)


def test_lines_damaged_at_random_agree():
    assert 0 < sum(map(agrees, damaged_at_random(3000))) < 3000
