"""Where gigatoken has shown that it gives the library's ids: a tokenizer, then each code point."""

import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.tokenizer.fast import Fast
from corpusops.tokenizer.library import Library, Unencodable

_PROBED = 0x7C0
"""The probe holds every code point below this one. UTF-8 starts all others with 0xDF or more."""
_NEWER_SCRIPTS = range(0x10000, 0x1D000)
"""Some of these compose in pairs under NFC, which no trial of a single code point would show."""
_UNSEEN, _SAME, _DOUBTFUL = range(3)
_AT_ONCE = 64

_TEXTS = (
    *("", " ", "\n", "a", " a", "a ", "  a  ", "\ta\t", "\r\n", "▁", "▁a ▁ b▁"),
    "It's they'RE we'Ve I'm you'll he'D can't o'clock ''s ' s 'S\u017f '\u017f rock'n'roll ’s",
    "1 12 123 1234 12345 1234567890 3.14 1,000,000 0x1F a1b22 ٣٤٥٦ ½ Ⅷ ２０２４ 2024-01-02",
    "a \n b\n\n\nc \r\n\r\n d\t\t e \u00a0 f\u2003\u3000g\u2028h\x85i\x0b\x0cj   \n   ",
    "def f(x):\n    return {'k': [x ** 2, ...]}  # ok\n\n\n\t}\n);\n//\n/* */\n</a>\n/b",
    "camelCase HTTPServer snake_case ÉCOLE Straße İstanbul ǅ https://example.org/a_b?c=1&d=%20",
    "café cafe\u0301 A\u030a \u212b \ufb01 \u1112\u1161\u11ab 한국어 q\u0323\u0307 \u0958 \u2126",
    "日本語のテキスト、カタカナ。中文，标点！abc漢字123 ไทย हिन्दी عَرَبِيّ Привет, мир!",
    "😀👍🏽 👨\u200d👩\u200d👧 🇩🇪 ❤\ufe0f \ufeff\ufffd\x00\x7f\u200b 𝔘𝔫𝔦 <0x0A> <0xE2>",
    *(run * 300 for run in ("a", " ", "\n", "=", "7", "ab", "語", " \n", "a ")),
)


class Trust:
    """Compares the two engines on one tokenizer."""

    def __init__(self, library: Library, fast: Fast, parse: bool) -> None:
        self._library, self.fast, self._parse = library, fast, parse
        self._verdicts = np.zeros(sys.maxunicode + 1, np.uint8)

    def agree(self, texts: Sequence[str]) -> bool:
        try:
            right = self._library.encode(texts, self._parse)
        except Unencodable:
            return False
        found = self.fast.encode([text.encode() for text in texts])
        return all(map(np.array_equal, found, right))

    def passes_probe(self) -> bool:
        return self.agree(_TEXTS) and self.agree(list(_probe_of(self._library)))

    def doubtful(self, texts: Sequence[bytes]) -> list[int]:
        """The places of the texts that hold a code point on which the engines may differ.

        Their Unicode tables are of other years, and the library's change with its version. So
        each code point is tried when it first occurs.
        """
        wide = list(filterfalse(bytes.isascii, texts))
        starts, codes = _unprobed_code_points(wide)
        verdicts = self._verdicts.take(codes)
        if not verdicts.all():
            self._judge(sorted(set(codes[verdicts == _UNSEEN].tolist())))
            verdicts = self._verdicts.take(codes)
        if not len(found := starts[verdicts == _DOUBTFUL]):
            return []
        places = np.flatnonzero(~np.fromiter(map(bytes.isascii, texts), np.bool_))
        holders = np.searchsorted(np.cumsum(list(map(len, wide))), found, "right")
        return sorted(set(places[holders].tolist()))

    def _judge(self, codes: list[int]) -> None:
        self._verdicts[codes] = _DOUBTFUL
        # A trial shows only what this vocabulary's merges reveal, so the newest get none.
        known = [
            code
            for code in codes
            if code not in _NEWER_SCRIPTS and unicodedata.category(chr(code)) != "Cn"
        ]
        for start in range(0, len(known), _AT_ONCE):
            some = known[start : start + _AT_ONCE]
            if not self.agree(["".join(map(in_company, some))]):
                some = [code for code in some if self.agree([in_company(code)])]
            self._verdicts[some] = _SAME


def in_company(code: int) -> str:
    """A code point among neighbours that show its class, its case and its combining order."""
    c = chr(code)
    return f"{c}'s {c}1234{c}\n\n{c}the {c}The!{c}.\na\u0345{c}\u0334  {c}{c}\n"


def _probe_of(library: Library) -> Iterator[str]:
    yield "".join(map(in_company, range(_PROBED)))
    added = [token.content for token in library.added.values()]
    yield "".join(f"a{one}b {one} c  {one}\n{one}{one}d{one[:-1]} " for one in added)
    yield "".join(added)
    yield " a ".join(_overlaps(library))
    yield from (f"{one} a{one}" for one in added[:: len(added) // 32 + 1])
    # The tokenizer's own words, with a space between them and without.
    yield library.decode(range(0, library.size, library.size // 2000 + 1))


def _overlaps(library: Library) -> Iterator[str]:
    """Added tokens that run into each other. The library has an order for them, by their flags."""
    rests: dict[str, dict[tuple[bool, bool], str]] = defaultdict(dict)
    for token in library.added.values():
        for cut in range(1, len(token.content)):
            rests[token.content[:cut]][token.special, token.normalized] = token.content[cut:]
    for token in library.added.values():
        for cut in range(1, len(token.content)):
            yield from (token.content + one for one in rests.get(token.content[cut:], {}).values())


def _unprobed_code_points(texts: list[bytes]) -> tuple[Ints, Ints]:
    """Where in the joined texts each code point from `_PROBED` on starts, and which it is."""
    padded = b"".join([*texts, bytes(3)])
    starts = np.flatnonzero(np.frombuffer(padded, np.uint8) >= 0xDF)
    words = np.ndarray(len(padded) - 3, ">u4", padded, strides=(1,))[starts].astype(np.uint32)
    codes = (words >> 12 & 0xF000) | (words >> 10 & 0xFC0) | (words >> 8 & 0x3F)
    # Right so far for those of three bytes, which nearly all are.
    two, four = np.flatnonzero(words < 0xE000_0000), np.flatnonzero(words >= 0xF000_0000)
    codes[two] = _PROBED | codes[two] >> 6 & 0x3F
    codes[four] = (codes[four] << 6 | words[four] & 0x3F) & 0x1F_FFFF
    return starts, codes.astype(np.int64)
