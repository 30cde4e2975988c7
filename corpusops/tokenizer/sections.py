"""Reading and changing sections of a tokenizer.json without parsing its large vocabulary."""

import codecs
from typing import Any

import msgspec

Sections = dict[str, msgspec.Raw]


def sections(content: bytes) -> Sections:
    """Raises ValueError, as everything here does."""
    return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=Sections)


def section(parts: Sections, name: str) -> dict[str, Any]:
    """A component such as the normalizer, which is empty where there is none."""
    return msgspec.json.decode(parts.get(name, b"null"), type=dict[str, Any] | None) or {}


def added_tokens(parts: Sections) -> list[dict[str, Any]]:
    found = parts.get("added_tokens", b"null")
    return msgspec.json.decode(found, type=list[dict[str, Any]] | None) or []


def with_sections(parts: Sections, **changed: object) -> bytes:
    return msgspec.json.encode(parts | changed)
