"""What an ingest worker tells of itself: a progress bar draws it, and Airflow keeps it in XCom."""

from msgspec import Struct

LATEST = 8
"""How many entries each list holds, which keeps an XCom value small."""


class Place(Struct, frozen=True):
    """Where work went on from. `offset` is in decompressed bytes, or rows for Parquet."""

    shard: str
    segment: int
    offset: int


class Reached(Struct, frozen=True):
    """A checkpoint: the shard is stored from `start` up to `offset`."""

    shard: str
    segment: int
    start: int
    offset: int
    lines: int
    documents: int
    tokens: int


class Progress(Struct):
    """One try of one worker. It changes as the work goes on."""

    worker: int
    shards_total: int
    bytes_total: int
    """Stored bytes, so compressed ones: the only size that is known beforehand."""
    shard: str | None = None
    shards_done: int = 0
    shards_reused: int = 0
    """Of those done, the ones that an earlier try or another run had finished."""
    unreadable: list[int] = []
    """Of those done, the first few that cannot be read, by their place among its shares."""
    bytes_done: int = 0
    segments_built: int = 0
    segments_reused: int = 0
    documents: int = 0
    tokens: int = 0
    resumed: list[Place] = []
    checkpoints: list[Reached] = []
