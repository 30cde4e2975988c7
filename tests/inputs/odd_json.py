"""JSON lines on which parsers tend to differ."""

import itertools
import random

GOOD = '{"s": "é\\n\\ud83d\\ude00", "i": -12, "f": 0.25, "b": true, "z": null}\n'.encode()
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


def damaged_at_random(count):
    """Three good lines, with a byte or two changed."""
    rng = random.Random(0)
    for _ in range(count):
        data = bytearray(GOOD * 3)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 2)] = rng.choices(b'{}[]",:\\\n\r\0 -.e0\xff', k=1)
        yield bytes(data)
