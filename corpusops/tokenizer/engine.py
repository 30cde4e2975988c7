"""Encoding with two engines: gigatoken where it has earned trust, and the library for the rest.

Which of them encodes a text changes nothing but the speed.
"""

import random
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.tokenizer.fast import load_fast
from corpusops.tokenizer.library import Ids, is_old, library_version, load_library
from corpusops.tokenizer.pieces import PIECE_BYTES, excerpt, pieces
from corpusops.tokenizer.trust import Trust

Joined = tuple[NDArray[np.unsignedinteger], Ints]
"""The ids of some texts back to back, and how many each has."""

LITTLE_BYTES = 2**20
"""gigatoken is not loaded for less text than this."""
_SAMPLE_BYTES = 4096
"""How much of each batch the library encodes as well."""
_OLD_SAMPLE_BYTES = 1024
"""For 0.2x, which would otherwise take a sixteenth of a build."""


class Mismatch(Exception):
    """gigatoken gave other ids than the library. Discard what it made since the last checkpoint."""


class Engine:
    """One worker's encoder for one tokenizer.json.

    A special token that a text spells is ordinary text, unless `parse`.
    """

    def __init__(self, content: bytes, parse: bool = False) -> None:
        self._content, self._parse = content, parse
        self._library = load_library(content)
        self._random = random.Random(0)
        self._seen = 0
        self._tried = False
        self._trust: Trust | None = None

    def encode(
        self, texts: Sequence[bytes], bos: int | None = None, eos: int | None = None
    ) -> Joined:
        """Texts in UTF-8, each between `bos` and `eos`.

        After a Mismatch, the library encodes everything.
        """
        self._seen += sum(map(len, texts))
        if self._seen >= LITTLE_BYTES:
            self.is_fast()
        if not (texts and self._trust):
            each = self._library.encode(list(map(bytes.decode, texts)), self._parse)
            return self._framed(each, bos, eos)
        if max(map(len, texts)) > 2 * PIECE_BYTES:
            return self._encode_in_pieces(self._trust.fast.tokens, texts, bos, eos)
        return self._framed(self._each(texts), bos, eos)

    def is_fast(self) -> bool:
        """Whether gigatoken is trusted with this tokenizer. The first call loads and probes it."""
        if not self._tried and (fast := load_fast(self._content, self._parse)):
            trust = Trust(self._library, fast, self._parse)
            self._trust = trust if trust.passes_probe() else None
        self._tried = True
        return self._trust is not None

    def _encode_in_pieces(
        self, tokens: frozenset[bytes], texts: Sequence[bytes], bos: int | None, eos: int | None
    ) -> Joined:
        """Both engines need many times a text's size to encode it at once."""
        dtype = self._library.dtype
        # It grows in place, where joining arrays would hold all ids twice.
        joined = bytearray()
        counts: list[int] = []
        for long, group in groupby(texts, lambda text: len(text) > PIECE_BYTES):
            if not long:
                ids, lengths = self._framed(self._each(list(group)), bos, eos)
                joined += ids.data
                counts += lengths.tolist()
                continue
            for text in group:
                before = len(joined)
                for start, stop, repeated in pieces(text, tokens, self._right_ids):
                    ends = None if start else bos, None if stop < len(text) else eos
                    joined += self._framed(self._each([text[start:stop]]), *ends)[0][repeated:].data
                counts.append((len(joined) - before) // dtype.itemsize)
        return np.frombuffer(joined, dtype), np.array(counts, np.int64)

    def _framed(self, each: list[Ids], bos: int | None, eos: int | None) -> Joined:
        if self._parse:
            each = [_unframed(ids, bos, eos) for ids in each]
        return _joined(each, bos, eos, self._library.dtype)

    def _each(self, texts: Sequence[bytes]) -> list[Ids]:
        trust = self._trust
        assert trust
        each = trust.fast.encode(texts)
        doubtful = trust.doubtful(texts)
        right = self._library.encode([texts[at].decode() for at in doubtful], self._parse)
        for at, ids in zip(doubtful, right, strict=True):
            each[at] = ids
        if not self._sample_agrees(trust, texts, each, set(doubtful)):
            self._trust = None
            raise Mismatch
        return each

    def _sample_agrees(
        self, trust: Trust, texts: Sequence[bytes], each: list[Ids], doubtful: set[int]
    ) -> bool:
        left = size = _OLD_SAMPLE_BYTES if is_old() else _SAMPLE_BYTES
        for at in self._random.sample(range(len(texts)), min(len(texts), 8)):
            text = texts[at]
            if at in doubtful or left <= 0:
                continue
            if len(text) <= size:
                same = np.array_equal(each[at], self._right_ids(text.decode()))
            else:
                start = self._random.randrange(len(text) - size)
                same = trust.agree([excerpt(text, start, start + size)])
            if not same:
                return False
            left -= len(text)
        return True

    def _right_ids(self, text: str) -> Ids:
        return self._library.encode([text], self._parse)[0]


def slowness(engine: Engine, name: str) -> str | None:
    """What to tell the user where neither engine is quick."""
    if not is_old() or engine.is_fast():
        return None
    return (
        f"The tokenizer {name} is slow here: gigatoken is not used for it, and tokenizers "
        f"{library_version()} is many times slower than 1.x. transformers needs that older "
        "version, so run large builds in an environment without transformers."
    )


def _unframed(ids: Ids, bos: int | None, eos: int | None) -> Ids:
    """A rendered text may spell its own BOS and EOS, and must not get two."""
    ids = ids[1:] if len(ids) and ids[0] == bos else ids
    return ids[:-1] if len(ids) and ids[-1] == eos else ids


def _joined(
    each: list[Ids], bos: int | None, eos: int | None, dtype: np.dtype[np.unsignedinteger]
) -> Joined:
    before, after = (np.array([] if one is None else [one], dtype) for one in (bos, eos))
    counts = np.fromiter(map(len, each), np.int64, len(each)) + len(before) + len(after)
    if not each:
        return np.empty(0, dtype), counts
    parts: list[Ids] = [np.append(after, before)] * (2 * len(each) + 1)
    parts[0], parts[1::2], parts[-1] = before, each, after
    return np.concatenate(parts, dtype=dtype, casting="unsafe"), counts
