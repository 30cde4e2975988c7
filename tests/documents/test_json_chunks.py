"""The fast parser gives what the record-by-record reader gives, or nothing."""

import io
import itertools
import random

import pytest

from corpusops.documents.json_chunks import flat_schema, flat_table
from corpusops.inputs.readers.framing import BOM, cut_chunks
from corpusops.inputs.readers.json_shard import parse_object

GOOD = '{"s": "é\\n\\ud83d\\ude00", "i": -12, "f": 0.25, "b": true, "z": null}\n'.encode()
SCHEMA = flat_schema([parse_object(GOOD)])
VALUES = rb"""
    "2026-12-01" "1" "1.5" "true" "null" "NaN" "" "\u0000" "\ud800" "\udc00" "\ud800\u0041" "\x"
    1 -0 1.0 1e2 01 1. .5 +1 - 0x10 9007199254740993 9223372036854775807 9223372036854775808
    1e400 1e-400 5e-324 0.1234567890123456789012 NaN -NaN Inf -Inf Infinity true True null [] {}
""".split()
VALUES += [b'"\xff"', b'"\xed\xa0\x80"', b'"\xc0\x80"', b'"\t"', b'"\0"']
LINES = [
    *(b'{"%c": %b}' % pair for pair in itertools.product(b"sifbzx", VALUES)),
    *(b"", b" ", b"\r", b"null", b"[{}]", b"{}", b"{}{}", b"{} null {}", b"{}\0}", b"{}\r{}"),
    *(b'{"i": 1, "i": 2}', b'{"i": null, "i": 2}', b'{"i": 1, "i": null}', b'{"\\u0069": 1}'),
    *(b'{"i":\n1}{"i": 2}', b'{"s": "}\n{"}{}', b'{"i": 1,}', b"{/**/}", b"\xef\xbb\xbf{}"),
    *(b"{}}", b'{"i": 1}{"s": "}', b'{"s\\u0000": "a"}', b"{}\x0c{}"),
]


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
    rng, taken = random.Random(0), 0
    for _ in range(3000):
        data = bytearray(GOOD * 3)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 2)] = rng.choices(b'{}[]",:\\\n\r\0 -.e0\xff', k=1)
        taken += agrees(bytes(data))
    assert 0 < taken < 3000
