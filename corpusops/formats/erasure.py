"""What an output remembers of the documents that were erased from it: only hashes."""

import datetime

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.formats.publication import Shard
from corpusops.formats.version import TokenizerInfo, digest

Hashes = NDArray[np.uint64]


class Erasure(Struct, frozen=True):
    at: datetime.datetime
    documents: int


class Ledger(Struct, frozen=True):
    erasures: list[Erasure] = []
    hashes: list[int] = []
    """Of the documents' texts, and their `record_hashes`."""
    chat_tokenizers: list[TokenizerInfo] = []
    """A conversation's text is what a template made of it. These made the erased ones."""
    successors: dict[str, str] = {}
    """For each version that had such documents, the one that took its place."""
    hashes_sha256: str = ""


def record_hashes(shard: Shard, offsets: Ints, field: str | None = None) -> Hashes:
    """They outlast an `edit`, and with no `field` another `text`. A changed file has others."""
    seed = digest([shard.entry.location, shard.entry.identity, field])
    return offsets.astype(np.uint64) + np.uint64(int(seed[:16], 16))
