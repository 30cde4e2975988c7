"""Turning a chunk's plain texts into documents. Conversations have an encoder of the same shape."""

from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import Array, Ints
from corpusops.formats.version import TokenizerInfo
from corpusops.inputs.readers.interface import Texts
from corpusops.recipe.source import Reading
from corpusops.tokenizer.engine import Engine

Known = dict[int, Array]
"""Tokens that are stored already, by the hash of their text."""


class Encoded(NamedTuple):
    """The documents that a chunk's records became."""

    kept: NDArray[np.bool_]
    """For each record, whether it is a document."""
    tokens: NDArray[np.unsignedinteger]
    lengths: Ints
    hashes: NDArray[np.uint64]
    """Of each document's text."""
    mask: NDArray[np.bool_] | None
    """For each token, whether it carries loss. None where all do."""
    reasons: dict[int, str]
    """The records that the encoder rejected, beside those that the reader did."""
    by_prompt: NDArray[np.uint64] | None = None
    """For conversations: `hashes`, with the bits that decide the split taken from the prompt."""
    erased: int = 0
    """How many documents were taken out of it again."""


class Encoder(Protocol):
    def encode(self, parsed: Texts, table: Any, known: Known) -> Encoded:
        """`table` is the Arrow batch whose rows the records are, or None."""


class TextEncoder(NamedTuple):
    engine: Engine
    info: TokenizerInfo
    reading: Reading

    def encode(self, parsed: Texts, table: Any, known: Known) -> Encoded:
        """Empties `parsed.texts`, so that a long text is not held twice."""
        kept = np.fromiter(map(bool, parsed.texts), np.bool_, len(parsed.texts))
        kept |= self.reading.keep_empty
        kept[list(parsed.reasons)] = False
        texts = [(text or "").encode() for text in compress(parsed.texts, kept.tolist())]
        parsed.texts.clear()
        hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64)
        tokens, lengths = self.engine.encode(texts, self.info.bos, self.info.eos)
        return Encoded(kept, tokens, lengths, hashes, None, {})
