"""The words of a stored segment, a few documents at a time."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from corpusops.errors import DatasetError
from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.store.store import REPAIR, Store
from corpusops.words import spelling
from corpusops.words.cache import cached
from corpusops.words.kernel import Lexicon, Tokens

BATCH_TOKENS = 2**18
"""Few enough that a batch's words are still in the processor's cache for the next loop."""
BATCH_DOCUMENTS = 2**13


class TokenBatch(NamedTuple):
    """Consecutive documents. The kth is tokens[edges[k] : edges[k + 1]]."""

    first: int
    """Its first document's row in the segment."""
    tokens: Tokens
    edges: Ints


@lru_cache(maxsize=4)
def lexicon_of(store: Store, tokenizer: File) -> Lexicon:
    def spell() -> bytes:
        text, edges, *flags = spelling.spelling_of(store.load(tokenizer))
        return msgspec.msgpack.encode([text.tobytes(), edges.tobytes(), *flags])

    key = Path(spelling.__file__).read_bytes(), tokenizer.sha256
    text, edges, *flags = msgspec.msgpack.decode(cached(key, spell))
    arrays = np.frombuffer(text, np.uint8), np.frombuffer(edges, np.int64)
    return Lexicon(spelling.Spelling(*arrays, *flags))


def token_batches(
    store: Store, file: File | None, dtype: str, lengths: Tokens, checked: bool = True
) -> Iterator[TokenBatch]:
    """A token array, whose documents have `lengths`. Its digest is `checked` at the end."""
    edges = np.append(0, np.cumsum(lengths, dtype=np.int64))
    if file is None:
        yield TokenBatch(0, np.empty(0, dtype), edges)
        return
    damaged = DatasetError(f"{store.location(file.path)} is missing or damaged. {REPAIR}")
    entry = store.stat(file.path)
    if entry is None or not entry.size == file.size == edges[-1] * np.dtype(dtype).itemsize:
        raise damaged
    sha256, first = hashlib.sha256(), 0
    with store.open(entry) as stream:
        while first < len(lengths):
            stop = max(first + 1, int(edges.searchsorted(edges[first] + BATCH_TOKENS, "right")) - 1)
            stop = min(stop, first + BATCH_DOCUMENTS)
            own = edges[first : stop + 1] - edges[first]
            data = stream.read(int(own[-1]) * np.dtype(dtype).itemsize)
            # The loops have no bounds checks, and would read past a short array.
            if len(data) != own[-1] * np.dtype(dtype).itemsize:
                raise damaged
            if checked:
                sha256.update(data)
            yield TokenBatch(first, np.frombuffer(data, dtype), own)
            first = stop
    if checked and sha256.hexdigest() != file.sha256:
        raise damaged
