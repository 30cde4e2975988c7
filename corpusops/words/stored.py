"""The words of a stored segment, a few documents at a time."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.spans import edges_of
from corpusops.store.store import Store
from corpusops.words.kernel import Lexicon, Tokens
from corpusops.words.spelling import spelling_of

BATCH_TOKENS = 2**20
"""Few enough that a batch's words are still in the processor's cache for the next loop.

Signatures are stored batch by batch, so a change to either limit needs a new format of theirs."""
BATCH_DOCUMENTS = 2**13


class TokenBatch(NamedTuple):
    """Consecutive documents. The kth is tokens[edges[k] : edges[k + 1]]."""

    first: int
    """Its first document's row in the segment."""
    tokens: Tokens
    edges: Ints


@lru_cache(maxsize=4)
def lexicon_of(store: Store, tokenizer: File, symbols: bool = False) -> Lexicon:
    spelling = (
        lexicon_of(store, tokenizer).spelling if symbols else spelling_of(store.load(tokenizer))
    )
    return Lexicon(spelling, symbols)


def token_batches(
    store: Store, file: File | None, dtype: str, lengths: Tokens, checked: bool = True
) -> Iterator[TokenBatch]:
    """A token array, whose documents have `lengths`. Its digest is `checked` at the end."""
    edges = edges_of(lengths.astype(np.int64))
    if file is None:
        yield TokenBatch(0, np.empty(0, dtype), edges)
        return
    # The loops have no bounds checks, and would read past a short array.
    if file.size != edges[-1] * (width := np.dtype(dtype).itemsize):
        raise store.damage(file)
    cuts = [0]
    while (first := cuts[-1]) < len(lengths):
        stop = max(first + 1, int(edges.searchsorted(edges[first] + BATCH_TOKENS, "right")) - 1)
        cuts.append(min(stop, first + BATCH_DOCUMENTS))
    pieces = store.load_pieces(file, (np.diff(edges[cuts]) * width).tolist(), checked)
    for data, (first, stop) in zip(pieces, pairwise(cuts), strict=True):
        yield TokenBatch(first, np.frombuffer(data, dtype), edges[first : stop + 1] - edges[first])
