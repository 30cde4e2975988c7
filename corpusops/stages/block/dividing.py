"""Dividing a version's segments into index shards, by their content alone."""

from corpusops.formats.version import ShardSegments
from corpusops.formats.work import PlannedShard
from corpusops.stages.plan.planned import Planned

INDEX_SEGMENTS = 1024
"""An index shard also ends here, so that very many small shards still fan out."""
DAY_DOCUMENTS = 512
"""With `since`, one that has this many ends with its day. Later days then leave it as it is."""


def divide(planned: Planned, shards: list[ShardSegments]) -> list[slice]:
    """Each index shard's segments, as places among all the shards' segments."""
    recipe = planned.plan.recipe
    days: list[object] = [None] * len(shards)
    if any(source.since for source in recipe.sources.values()):
        listed = [one.shard for one in planned.read("shards", list[PlannedShard])]
        days = [recipe.sources[one.source].since and (one.source, one.day) for one in listed]
    # With the erased ones, so that an erase moves no boundary.
    counts = [one.counts.documents + one.erased for shard in shards for one in shard.segments]
    days = [day for shard, day in zip(shards, days, strict=True) for _ in shard.segments]
    found, first, documents = [], 0, 0
    for stop, count in enumerate(counts, 1):
        documents += count
        if (
            stop in (len(counts), first + INDEX_SEGMENTS)
            or documents >= recipe.index_documents
            or (documents >= DAY_DOCUMENTS and days[stop] != days[stop - 1])
        ):
            found.append(slice(first, stop))
            first, documents = stop, 0
    return found
