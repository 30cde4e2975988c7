"""Counting the train documents whose text also stands in a split that a source fixes.

Hashed splits cannot share a text, but a source with `split: test` is put there whatever it holds.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import document_rows
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN
from corpusops.formats.work import IndexedSegment
from corpusops.store.store import Store

Hashes = NDArray[np.uint64]

_HASH = np.dtype("<u8")


def held_out_hashes(
    store: Store, groups: list[tuple[list[IndexedSegment], File | None]]
) -> dict[str, File]:
    """From each index shard's segments and verdicts. Empty texts are separators, and no leak."""
    found: dict[str, list[Hashes]] = defaultdict(list)
    for segments, verdicts in groups:
        copies, stop = None, 0
        for segment in segments:
            start, stop = stop, stop + segment.num_documents
            if len(segment.weights) > 1 or TRAIN in segment.weights or not segment.documents:
                continue
            hashes = document_rows(store.load(segment.documents), segment.num_documents)["hash"]
            if verdicts and copies is None:
                copies = np.frombuffer(store.load(verdicts), VERDICT)["copies"]
            (split,) = segment.weights
            found[split].append(hashes.copy() if copies is None else hashes[copies[start:stop] > 0])
    empty = np.array([xxh3_64_intdigest(b"")], _HASH)
    return {
        split: store.put("lists", np.setdiff1d(np.concatenate(own), empty).astype(_HASH).tobytes())
        for split, own in found.items()
    }


def count_leaks(store: Store, hashes: Hashes, held_out: dict[str, File]) -> dict[str, int]:
    counts = {}
    for split, file in held_out.items():
        own = np.frombuffer(store.load(file), _HASH)
        found = own.searchsorted(hashes, "right") > own.searchsorted(hashes, "left")
        counts[split] = int(np.count_nonzero(found))
    return counts
