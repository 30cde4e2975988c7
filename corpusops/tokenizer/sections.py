"""The one parser of tokenizer.json. A section that is not changed keeps its bytes."""

import codecs
from typing import Any

import msgspec

Sections = dict[str, msgspec.Raw]


class _Model(msgspec.Struct):
    vocab: dict[str, int] | list[tuple[str, float]]


def sections(content: bytes) -> Sections:
    """Raises ValueError, as everything here does."""
    return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=Sections)


def section(parts: Sections, name: str) -> dict[str, Any]:
    """A component such as the normalizer, which is empty where there is none."""
    return msgspec.json.decode(parts.get(name, b"null"), type=dict[str, Any] | None) or {}


def steps(component: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of a normalizer, a pre-tokenizer or a decoder, which may be a sequence of others."""
    inner = component.get("normalizers") or component.get("pretokenizers")
    if inner := inner or component.get("decoders"):
        return [step for one in inner for step in steps(one)]
    return [component] if component else []


def vocabulary(parts: Sections) -> dict[str, int]:
    """The id of each of the model's own tokens. A Unigram model lists its pieces in their order."""
    own = msgspec.json.decode(parts["model"], type=_Model).vocab
    return own if isinstance(own, dict) else {piece: at for at, (piece, _) in enumerate(own)}


def added_tokens(parts: Sections) -> list[dict[str, Any]]:
    found = parts.get("added_tokens", b"null")
    return msgspec.json.decode(found, type=list[dict[str, Any]] | None) or []


def with_sections(parts: Sections, **changed: object) -> bytes:
    return msgspec.json.encode(parts | changed)
