"""Concurrent ranged reads, and the cache behind them."""

import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from corpusops.errors import DatasetError, StorageError, UsageError
from corpusops.storage.ranges import IN_FLIGHT, RangeReader

DATA = random.Random(0).randbytes(2**20)


@pytest.fixture(autouse=True)
def stored(bucket):
    bucket.put("a", DATA)


def check(reader, seed, count=100):
    starts = random.Random(seed).sample(range(0, len(DATA), 4096), count)
    found = reader.read_many([("gs://bucket/a", at, at + 4096) for at in starts])
    assert found == [DATA[at : at + 4096] for at in starts]


def test_results_keep_their_order_across_places_and_repeats(bucket, tmp_path):
    (tmp_path / "b").write_bytes(b"local")
    far, near = ("gs://bucket/a", 5, 9), (str(tmp_path / "b"), 1, 3)
    found = RangeReader().read_many([far, near, far, ("gs://bucket/a", 7, 7)])
    assert found == [DATA[5:9], b"oc", DATA[5:9], b""]
    assert len(bucket.requests()) == 1
    with pytest.raises(DatasetError, match="cut short"):
        RangeReader().read_many([far, ("gs://bucket/a", 5, 2**21)])


def test_many_requests_are_in_flight_and_no_more_than_the_limit(bucket):
    bucket.configure(latency=0.5)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(check, RangeReader(), count=50), range(2)))
    assert 32 <= bucket.get("most_in_flight") <= IN_FLIGHT


def test_faults_are_ridden_out(bucket):
    bucket.configure(fault_rate=0.2, faults=["503", "429", "cut", "lost"])
    check(RangeReader(), 0)


def test_a_cache_with_room_serves_a_later_reader(bucket, tmp_path):
    check(RangeReader(tmp_path, 2**21), 0, 256)
    check(pickle.loads(pickle.dumps(RangeReader(tmp_path, 2**21))), 1, 256)
    assert [one["kind"] for one in bucket.requests()] == ["download"] * 256 + ["stat"]


def test_a_cache_keeps_nothing_from_before_a_repair(bucket, tmp_path):
    bucket.put("a", bytes(len(DATA)))
    ranges = [("gs://bucket/a", at, at + 4096) for at in range(0, len(DATA), 4096)]
    assert set(RangeReader(tmp_path, 2**22).read_many(ranges)) == {bytes(4096)}
    bucket.put("a", DATA)
    for _ in range(2):
        check(RangeReader(tmp_path, 2**22), 0, 256)
    assert len(bucket.requests("download")) == 2 * 256


def test_a_small_cache_shared_by_processes_stays_right_bounded_and_cheap(bucket, tmp_path):
    reader = RangeReader(tmp_path, 50_000)
    check(reader, 9)
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.map_async(partial(check, reader, count=8), [*range(6)] * 6, 1).get(120)
    assert sum(one["bytes"] for one in bucket.requests("download")) <= (100 + 36 * 8) * 4096
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 50_000
    check(reader, 10, 8)
    bucket.configure(log=[])
    check(reader, 10, 8)
    assert bucket.requests() == []


def test_a_damaged_or_resized_cache_costs_only_requests(bucket, tmp_path):
    check(RangeReader(tmp_path, 2**20), 0, 30)
    (path,) = tmp_path.iterdir()
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    check(RangeReader(tmp_path, 2**20), 0, 30)
    assert len(bucket.requests("download")) == 31
    path.write_bytes(b"\xff" * len(content))
    for size in (2**20, 2**16, 2**12):
        check(RangeReader(tmp_path, size), 0, 30)
        assert path.stat().st_size <= size


def test_a_cache_that_cannot_work_is_a_clear_error(tmp_path):
    with pytest.raises(UsageError, match="at least"):
        RangeReader(tmp_path, 10)
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="cache"):
        check(RangeReader(tmp_path / "file"), 0, 1)
