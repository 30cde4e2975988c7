"""The bytes that each token stands for, read from tokenizer.json with no tokenizer library."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_FROM_VISIBLE = dict(enumerate(sorted(set(range(256)) - set(_VISIBLE)), 256))
"""A byte-level vocabulary writes each byte that cannot be seen as a letter from U+0100 on."""
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_KEEP_WORDS = {"Prepend", "Strip", "Sequence"}
"""Normalizers after which a text has the words that it had."""
_CUT_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


class Spelling(NamedTuple):
    """Token k stands for text[edges[k] : edges[k + 1]]. A special token stands for a space."""

    text: NDArray[np.uint8]
    edges: Ints
    lossless: bool
    """Whether every text has the same words before and after it is tokenized."""
    composes: bool = False
    """Whether the tokenizer first puts a text in NFC. `lossless` then holds of the result."""


BYTES = Spelling(np.arange(256, dtype=np.uint8), np.arange(257), True)
"""UTF-8 itself, as a vocabulary of 256 tokens."""


class _Model(msgspec.Struct):
    vocab: dict[str, int] | list[tuple[str, float]]
    type: str = ""
    unk_token: str | None = None
    unk_id: int | None = None
    byte_fallback: bool = False
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Tokenizer(msgspec.Struct):
    model: _Model
    added_tokens: list[_Added] = []
    normalizer: Any = None
    pre_tokenizer: Any = None
    decoder: Any = None


def spelling_of(content: bytes) -> Spelling:
    tokenizer = msgspec.json.decode(content.decode("utf-8-sig"), type=_Tokenizer)
    model = tokenizer.model
    vocab = model.vocab
    ids = vocab if isinstance(vocab, dict) else {one: at for at, (one, _) in enumerate(vocab)}
    steps = set(_types([tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder]))
    # These cut the spaces away, so where nothing else marks a word, each token counts as one.
    spaceless = bool(steps & _CUT_SPACES) and not steps & {"ByteLevel", "Metaspace"}
    spell = _speller(model, "ByteLevel" in steps, spaceless)
    spelled: dict[int | None, bytes] = {at: spell(token) for token, at in ids.items()}
    for one in tokenizer.added_tokens:
        # An added token has no mark of a word's start or end, even where the others have.
        written = f" {one.content} " if spaceless else one.content
        spelled[one.id] = b" " if one.special else written.encode()
    size = max([*ids.values(), *(one.id for one in tokenizer.added_tokens)]) + 1
    spelled[ids.get(model.unk_token) if model.unk_token else model.unk_id] = b" "
    pieces = [spelled.get(at, b" ") for at in range(size)]
    edges = np.cumsum([0, *map(len, pieces)], dtype=np.int64)
    normalizers = set(_types(tokenizer.normalizer))
    lossless = "ByteLevel" in steps and normalizers - {"NFC"} <= _KEEP_WORDS
    text = np.frombuffer(b"".join(pieces), np.uint8)
    return Spelling(text, edges, lossless, "NFC" in normalizers)


def _speller(model: _Model, byte_level: bool, spaceless: bool) -> Callable[[str], bytes]:
    prefix, suffix = model.continuing_subword_prefix, model.end_of_word_suffix

    def plain(token: str) -> bytes:
        if byte_level:
            return token.translate(_FROM_VISIBLE).encode("latin-1", "replace")
        if model.byte_fallback and (byte := _BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(byte[1])
        return token.replace("\u2581", " ").encode()

    def spell(token: str) -> bytes:
        if prefix:
            joins = token.startswith(prefix)
            return plain(token[len(prefix) :]) if joins else b" " + plain(token)
        if suffix:
            ends = token.endswith(suffix)
            return plain(token[: -len(suffix)]) + b" " if ends else plain(token)
        return b" " + plain(token) if spaceless else plain(token)

    return spell


def _types(step: Any) -> Iterator[str]:
    """The type of a step of the tokenizer's pipeline, and of every step inside it."""
    if isinstance(step, dict):
        yield from [step["type"]] if "type" in step else []
        step = list(step.values())
    if isinstance(step, list):
        for one in step:
            yield from _types(one)
