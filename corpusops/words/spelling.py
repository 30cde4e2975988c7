"""The bytes that each token stands for, read from tokenizer.json with no tokenizer library."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of
from corpusops.tokenizer.sections import added_tokens, section, sections, steps, vocabulary

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_FROM_VISIBLE = [*range(256), *sorted(set(range(256)) - set(_VISIBLE))]
"""A byte-level vocabulary writes each byte that cannot be seen as a letter from U+0100 on."""
_CUT_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


class Spelling(NamedTuple):
    """Token k stands for text[edges[k] : edges[k + 1]]. A special token stands for a space."""

    text: NDArray[np.uint8]
    edges: Ints
    unknown: int = -1
    """The id of the token for what the tokenizer cannot spell, or -1."""


class _Model(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    byte_fallback: bool | None = None


def spelling_of(content: bytes) -> Spelling:
    parts = sections(content)
    model, ids = msgspec.json.decode(parts["model"], type=_Model), vocabulary(parts)
    components = (section(parts, name) for name in ("normalizer", "pre_tokenizer", "decoder"))
    kinds = {step.get("type") for one in components for step in steps(one)}
    # These cut the spaces away, so where nothing else marks a word, each token counts as one.
    spaceless = bool(kinds & _CUT_SPACES) and not kinds & {"ByteLevel", "Metaspace"}
    tokens = _spaced(list(ids), model, spaceless)
    if "ByteLevel" in kinds:
        own = [token.translate(_FROM_VISIBLE).encode("latin-1", "replace") for token in tokens]
    else:
        own = [token.replace("\u2581", " ").encode() for token in tokens]
    spelled = dict(zip(ids.values(), own, strict=True))
    for byte in range(256):
        if model.byte_fallback and (token := f"<0x{byte:02X}>") in ids:
            spelled[ids[token]] = bytes([byte])
    for one in added_tokens(parts):
        # An added token has no mark of a word's start or end, even where the others have.
        written = f" {one['content']} " if spaceless else one["content"]
        spelled[one["id"]] = b" " if one.get("special") else written.encode()
        ids.setdefault(one["content"], one["id"])
    unknown = ids.get(model.unk_token) if model.unk_token else model.unk_id
    pieces = [b" " if at == unknown else spelled.get(at, b" ") for at in range(max(spelled) + 1)]
    edges = edges_of(list(map(len, pieces)))
    text = np.frombuffer(b"".join(pieces), np.uint8)
    return Spelling(text, edges, -1 if unknown is None else unknown)


def _spaced(tokens: list[str], model: _Model, spaceless: bool) -> list[str]:
    """With a space where the model marks the start or the end of a word."""
    if prefix := model.continuing_subword_prefix:
        return [one[len(prefix) :] if one.startswith(prefix) else " " + one for one in tokens]
    if suffix := model.end_of_word_suffix:
        return [one[: -len(suffix)] + " " if one.endswith(suffix) else one for one in tokens]
    return [" " + one for one in tokens] if spaceless else tokens
