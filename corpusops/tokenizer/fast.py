"""gigatoken, with a bound on its cache. Nothing here says that its ids are right: see trust.py."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from operator import methodcaller
from typing import Any, ClassVar
from weakref import WeakSet

import psutil

from corpusops.tokenizer.library import Ids, id_dtype
from corpusops.tokenizer.sections import Sections, added_tokens, section, sections, with_sections

SWITCH = "CORPUSOPS_GIGATOKEN"
"""The environment variable that turns gigatoken off, when it is 0."""

CACHE_BYTES = 112 * 2**20
"""The caches are kept until the process has grown by this much, and is past `PROCESS_BYTES`."""
PROCESS_BYTES = 300 * 2**20
"""This leaves room under 500 MB for a cache's table to double to 128 MiB."""
_LAST_DOUBLING_BYTES = 48 * 2**20
"""One batch adds more only when the table has reached 128 MiB. It must not double again."""


class Fast:
    _all: ClassVar[WeakSet["Fast"]] = WeakSet()
    _floor: ClassVar[int] = sys.maxsize
    """The size of the process with empty caches. All tokenizers share one allowance above it."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._backend: Any = None
        # Each result has room to spare. Copied at once, it leaves its place in the CPU's cache to
        # the next, where a batch of them would push the tokenizer's tables out.
        self._narrow = methodcaller("astype", id_dtype(self._loaded().vocab_size))
        self._all.add(self)

    def encode(self, texts: Sequence[bytes]) -> list[Ids]:
        """Each text's ids. The texts should come to a few MB, as the cache grows with them."""
        backend, before = self._loaded(), _resident_bytes()
        # About as quick as its `encode_batch`, which imports awkward and fills a second cache.
        each = list(map(self._narrow, map(backend.encode, texts)))
        del backend
        self._bound_caches(before)
        return each

    @cached_property
    def tokens(self) -> frozenset[bytes]:
        """The text of every token. SentencePiece writes a space as ▁."""
        own = self._loaded().vocab.values()
        return frozenset([*own, *(token.replace("▁".encode(), b" ") for token in own)])

    def _loaded(self) -> Any:
        from gigatoken import Tokenizer

        if (backend := self._backend) is None:
            before = _resident_bytes()
            self._backend = backend = Tokenizer.from_json(self._content).backend
            Fast._floor += max(_resident_bytes() - before, 0)
        return backend

    @classmethod
    def _bound_caches(cls, before: int) -> None:
        resident = _resident_bytes()
        cls._floor = min(cls._floor, before)
        pressing = resident > PROCESS_BYTES or resident - before > _LAST_DOUBLING_BYTES
        if pressing and resident > cls._floor + CACHE_BYTES:
            cls.drop_caches()

    @classmethod
    def drop_caches(cls) -> None:
        """A cache cannot be measured or emptied, only dropped with its tokenizer."""
        for one in cls._all:
            one._backend = None
        # glibc would keep the caches' small blocks, and they would count as in use.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
        cls._floor = _resident_bytes()


def load_fast(content: bytes, parse: bool) -> Fast | None:
    """None where gigatoken is off, or does not take this kind of tokenizer."""
    spells_bytes = b'"ByteLevel"' in content or b'"<0x0A>"' in content
    return _load_fast(content, parse) if spells_bytes and os.environ.get(SWITCH) != "0" else None


@lru_cache(maxsize=2)
def _load_fast(content: bytes, parse: bool) -> Fast | None:
    """Cached, so that a worker's sources share one copy."""
    try:
        parts = sections(content)
        # It has no switch to read special tokens as text, so it must not know them.
        known = [one for one in added_tokens(parts) if parse or not one.get("special")]
        return Fast(with_sections(parts, added_tokens=known, **_respelled(parts)))
    except (ImportError, RuntimeError, ValueError):
        return None


def _respelled(parts: Sections) -> dict[str, object]:
    """transformers 5 writes SentencePiece's leading space with a regex that gigatoken refuses."""
    doubling = {"type": "Replace", "pattern": {"Regex": "\\A▁"}, "content": "▁▁"}
    *before, last = section(parts, "normalizer").get("normalizers") or [None]
    if last != doubling:
        return {}
    steps = [*before[:-1], {"type": "Prepend", "prepend": "▁"}, *before[-1:]]
    return {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss
