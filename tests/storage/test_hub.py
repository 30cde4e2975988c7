"""What a build spends of the Hub's quotas, and what it does when they run out."""

import random
import threading

import pytest

from corpusops.errors import StorageError, TransientError
from corpusops.storage import hub
from corpusops.storage.concurrency import each
from corpusops.storage.locations import storage_for
from corpusops.storage.snapshot import one_snapshot
from tests.storage.sites import only

pytestmark = only("hf")

DATA = random.Random(0).randbytes(13 * 2**20)


@pytest.fixture(autouse=True)
def no_known_address():
    hub._download.cache_clear()


def test_a_file_is_resolved_once_and_again_when_its_address_lapses(site):
    site.files = {"a": DATA}
    storage, location = storage_for(site.url), f"{site.url}/a"
    assert storage.read(location) == storage.read(location) == DATA
    assert (site.calls["resolve"], sum(site.sent)) == (1, 2 * len(DATA))
    with storage.open(storage.stat(location)) as file:
        head = file.read(9)
        site.epoch += 1
        assert head + file.read() == DATA
    assert site.calls["resolve"] == 2


def test_a_snapshot_answers_as_single_calls_do_and_misses_later_commits(site):
    site.files = dict.fromkeys(["a/1", "a/b/2", "a/b/c/3", "a.b", "a0/4", "ab/5", "é/6"], b"x")
    storage = storage_for(site.url)
    places = [f"{site.url}{path}" for path in ("", "/a", "/a/b", "/a/1", "/a.b", "/é", "/no")]

    def look(place):
        listings = (sorted(storage.list(place, depth), key=repr) for depth in (1, 2, None))
        return storage.stat(place), *listings

    fresh = list(map(look, places))
    with one_snapshot():
        assert each(storage, look, places) == fresh
        site.files["a/new"] = b"x"
        site.calls.clear()
        assert each(storage, look, places) == fresh
    assert not site.calls
    assert look(places[1]) != fresh[1]


@pytest.mark.parametrize("quota", ["api", "resolvers"])
def test_a_quota_that_runs_out_is_waited_for(site, clock, quota):
    site.files, site.clock = {name: name.encode() for name in "abcde"}, clock
    site.quotas[quota] = 4
    for name, data in site.files.items():
        assert storage_for(site.url).read(f"{site.url}/{name}") == data
    assert site.calls["refused"] == clock.slept // 300 > 0


def test_a_stalled_hub_does_not_hang_a_plan(site, monkeypatch, impatient):
    monkeypatch.setattr(hub, "TIMEOUT_SECONDS", 0.05)
    over = threading.Event()
    monkeypatch.setattr(site, "answer", lambda *_: over.wait(60) and (500, {}, b""))
    try:
        with pytest.raises(TransientError, match="Timeout"):
            storage_for(site.url).stat(f"{site.url}/a")
    finally:
        over.set()


def test_a_gated_repository_is_named_as_one(site):
    site.files, site.gated = {"a": b"x"}, True
    with pytest.raises(StorageError, match=r"GatedRepo: Access .* restricted.*Accept") as raised:
        storage_for(site.url).read(f"{site.url}/a")
    assert "no such" not in str(raised.value)


def test_a_renamed_repository_is_followed(site):
    site.files = {"a": b"x"}
    assert storage_for(site.url).read("hf://datasets/owner/renamed/a") == b"x"
