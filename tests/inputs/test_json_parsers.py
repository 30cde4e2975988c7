"""Which parser reads a record depends on its neighbours. What the record holds must not."""

import io

import pytest

from corpusops.inputs.readers.interface import parse_each
from corpusops.inputs.readers.json_shard import _whole_records, parse_object
from corpusops.inputs.readers.nesting import MAX_DEPTH
from tests.inputs.odd_json import GOOD, LINES, damaged_at_random

VALUES = [
    *(b"[" * depth + b"]" * depth for depth in (150, MAX_DEPTH - 1, MAX_DEPTH, 10**5)),
    *(b"9" * digits for digits in (20, 40, 3999, 4000, 4300, 4301)),
    *(b"-Infinity", b"-0.0", b"1E+2", b"-1e400", b"2.2250738585072011e-308", b"9" * 400 + b".0"),
    *(b'{"a": {"b": "\xff"}}', b'{"\xff": 1}', b'{"a": ["\\ud800"]}', b'"\\/\\b\x7f"'),
]


def agrees(data):
    """Whether the records were read whole. If so, they are those of `parse_object`."""
    items = io.BytesIO(data).readlines()
    if (whole := _whole_records(items, len(data))) is not None:
        # By their spelling, which tells 1 from 1.0 and finds NaN equal to itself.
        assert repr((whole, {})) == repr(parse_each(parse_object, items, None)), data
    return whole is not None


@pytest.mark.parametrize("before", [0, 20])
def test_odd_lines_agree_wherever_they_stand(before):
    lines = [*LINES, *(b'{"x": %b}' % value for value in VALUES)]
    assert 0 < sum(agrees(GOOD * before + line + b"\n" + GOOD) for line in lines) < len(lines)


def test_lines_damaged_at_random_agree():
    assert 0 < sum(map(agrees, damaged_at_random(5000))) < 5000


def test_records_that_are_mostly_nested_values_are_not_read_whole():
    record = b'{"text": "%b", "metadata": {"url": "b", "scores": [0.5, 1]}}\n'
    assert agrees(record % (b"a" * 1000) * 20)
    assert not agrees(record % b"a" * 20)
