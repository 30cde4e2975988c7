from hypothesis import given, settings
from hypothesis import strategies as st

from corpusops.formats.publication import Shard
from corpusops.formats.work import PlannedShard
from corpusops.stages.ingest.dealing import deal
from corpusops.storage.base import Entry

MB = 2**20


def shards_of(sizes):
    entries = [Entry(f"/in/{at}.jsonl.zst", size, "") for at, size in enumerate(sizes)]
    return [PlannedShard(Shard("web", one.location, "json", one), one.location) for one in entries]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 500 * MB), max_size=12), st.integers(1, 20))
def test_every_segment_has_exactly_one_worker(sizes, workers):
    shards = shards_of(sizes)
    dealt = deal(shards, workers, 8 * MB)
    assert len(dealt) <= workers
    assert all(dealt)
    for shard in shards:
        shares = [share for own in dealt for share in own if share.planned == shard]
        assert [sum(share.owns(number) for share in shares) for number in range(40)] == [1] * 40


def test_a_shard_is_shared_only_where_that_evens_the_load():
    def loads(sizes, workers):
        dealt = deal(shards_of([size * MB for size in sizes]), workers, 8 * MB)
        return [sum(one.load for one in own) // MB for own in dealt], sum(map(len, dealt))

    assert loads([100] * 4, 2) == ([200, 200], 4)
    assert loads([100] * 3, 2) == ([150, 150], 4)
    assert loads([90, 90], 3)[0] == [60, 60, 60]
