"""Counting the train documents whose text also stands in a split that a source fixes.

Splits under one set of weights share no text. But a source with `split: test` is put there
whatever it holds.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import document_rows
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN
from corpusops.formats.work import IndexedSegment
from corpusops.stages.jobs import Jobs
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store

Hashes = NDArray[np.uint64]

_HASH = np.dtype("<u8")


class HeldOutSegment(Struct, frozen=True):
    split: str
    documents: File
    count: int
    verdicts: File | None
    first: int
    """The place of its first document in `verdicts`."""


class HeldOutJob(Struct, frozen=True):
    segments: list[HeldOutSegment]


HELD_OUT = Jobs("held_out", 1, HeldOutJob, dict[str, File], lambda hashes: hashes.values())


def held_out_hashes(
    planned: Planned, groups: Iterable[tuple[list[IndexedSegment], File | None]]
) -> dict[str, File]:
    """For each fixed held-out split, from each index shard's segments and verdicts."""
    held_out = []
    for segments, verdicts in groups:
        firsts = accumulate((one.num_documents for one in segments), initial=0)
        held_out += [
            HeldOutSegment(split, one.documents, one.num_documents, verdicts, first)
            for one, first in zip(segments, firsts, strict=False)
            for split in one.weights
            if len(one.weights) == 1 and split != TRAIN and one.documents
        ]
    return HELD_OUT.run_here(planned, [HeldOutJob(held_out)], _hashes)[0] if held_out else {}


def _hashes(store: Store, job: HeldOutJob) -> dict[str, File]:
    """Empty texts are separators, and no leak."""

    def read(segment: HeldOutSegment) -> Hashes:
        return document_rows(store.load(segment.documents), segment.count)["hash"].copy()

    found: dict[str, list[Hashes]] = defaultdict(list)
    load_verdicts = lru_cache(maxsize=1)(store.load)
    for segment, hashes in zip(job.segments, store.each(read, job.segments), strict=True):
        kept = np.ones(segment.count, np.bool_)
        if segment.verdicts:
            verdicts = np.frombuffer(load_verdicts(segment.verdicts), VERDICT)
            kept = verdicts["copies"][segment.first : segment.first + segment.count] > 0
        found[segment.split].append(hashes[kept])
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
