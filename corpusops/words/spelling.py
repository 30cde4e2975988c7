"""The bytes that each token stands for, read from tokenizer.json with no tokenizer library."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.tokenizer.sections import added_tokens, section, sections, steps, vocabulary

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_FROM_VISIBLE = dict(enumerate(sorted(set(range(256)) - set(_VISIBLE)), 256))
"""A byte-level vocabulary writes each byte that cannot be seen as a letter from U+0100 on."""
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_CUT_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


class Spelling(NamedTuple):
    """Token k stands for text[edges[k] : edges[k + 1]]. A special token stands for a space."""

    text: NDArray[np.uint8]
    edges: Ints
    unknown: int = -1
    """The id of the token for what the tokenizer cannot spell, or -1."""


def spelling_of(content: bytes) -> Spelling:
    parts = sections(content)
    model, ids = section(parts, "model"), vocabulary(parts)
    components = (section(parts, name) for name in ("normalizer", "pre_tokenizer", "decoder"))
    kinds = {step.get("type") for one in components for step in steps(one)}
    # These cut the spaces away, so where nothing else marks a word, each token counts as one.
    spaceless = bool(kinds & _CUT_SPACES) and not kinds & {"ByteLevel", "Metaspace"}
    spell = _speller(model, "ByteLevel" in kinds, spaceless)
    spelled = {at: spell(token) for token, at in ids.items()}
    for one in added_tokens(parts):
        # An added token has no mark of a word's start or end, even where the others have.
        written = f" {one['content']} " if spaceless else one["content"]
        spelled[one["id"]] = b" " if one.get("special") else written.encode()
        ids.setdefault(one["content"], one["id"])
    unknown = ids.get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    pieces = [b" " if at == unknown else spelled.get(at, b" ") for at in range(max(spelled) + 1)]
    edges = np.cumsum([0, *map(len, pieces)], dtype=np.int64)
    return Spelling(
        np.frombuffer(b"".join(pieces), np.uint8), edges, -1 if unknown is None else unknown
    )


def _speller(model: dict[str, Any], byte_level: bool, spaceless: bool) -> Callable[[str], bytes]:
    prefix, suffix = model.get("continuing_subword_prefix"), model.get("end_of_word_suffix")

    def plain(token: str) -> bytes:
        if byte_level:
            return token.translate(_FROM_VISIBLE).encode("latin-1", "replace")
        if model.get("byte_fallback") and (byte := _BYTE_TOKEN.fullmatch(token)):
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
