"""What the stages of dedup hand to each other.

A document's rank is its place in the order that decides who is kept: held-out documents before
train's, then by group, then by row in the group. The lower rank wins.
"""

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import Array
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.stages.dedup.signatures import SKETCH_WORDS

TRAIN = 1 << 62
GROUP_SHIFT = 32
ROW_MASK = 2**GROUP_SHIFT - 1

KEY = np.dtype(
    [("bucket", "<u4"), ("line", "<u4"), ("rank", "<i8"), ("sketch", "<u8", SKETCH_WORDS)]
)
"""A document in one band. A stored `rank` lacks the group, so that the file outlasts a shift.

In the band for equal texts, `sketch` holds the two hashes, and then zeros.
"""

LINK = np.dtype([("later", "<i8"), ("earlier", "<i8"), ("line", "<u4"), ("equal", "<u4")])
"""Two documents, by rank, that were compared and found alike. `line` is the earlier one's."""

FOLLOWS = 2
"""The `equal` of a link from a follower to its leader: the first equal text of the same group."""

SUSPECT = np.dtype([("rank", "<i8"), ("line", "<i8"), ("sketch", "<u8", SKETCH_WORDS)])
"""A document that is the later one of some link."""

OUTCOME = np.dtype(
    [
        ("match_line", "<i8"),
        ("match_shard", "<i4"),
        ("row", "<u4"),
        ("duplicates", "<u4"),
        ("reason", "<u4"),
    ]
)
"""The fields of a verdict, for a row of a group that is a duplicate or has any.

A kept row may occur several times, and then its `duplicates` add up.
"""


class SignedSegment(Struct, frozen=True, gc=False):
    signatures: File
    scope: str
    """Documents are compared only within one scope: their source's name, or empty."""
    trains: bool
    """False where the recipe gives train nothing of the source, so none of that can be a twin."""


class SignedGroup(Struct, frozen=True):
    """The signatures of a group's documents, and their verdicts so far."""

    segments: list[SignedSegment]
    verdicts: File
    near: bool
    empty: int
    """The number of tokens in an empty document."""

    @property
    def size(self) -> int:
        return self.verdicts.size // VERDICT.itemsize


def group_of(ranks: Array) -> Array:
    return (ranks & (TRAIN - 1)) >> GROUP_SHIFT
