"""What a build spends of the Hub's quotas, and what it does when they run out."""

import json
import random
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import StorageError, TransientError
from corpusops.storage import hub
from corpusops.storage.concurrency import each
from corpusops.storage.locations import storage_for
from corpusops.storage.snapshot import one_snapshot
from tests.helpers import make_records, write_recipe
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


@pytest.mark.parametrize(("workers", "group_rows"), [(1, 10**6), (2, 200)])
def test_a_parquet_file_costs_one_resolve_and_little_more_than_its_bytes(
    site, tmp_path, workers, group_rows
):
    """Beside the text lies a column that is not read. Blind reading ahead would fetch it."""
    rng, rows = random.Random(0), range(4000)
    table = {
        "text": [rng.randbytes(1000).hex() for _ in rows],
        "html": [rng.randbytes(5000) for _ in rows],
        "id": list(map(str, rows)),
    }
    options = {"row_group_size": group_rows, "use_dictionary": False, "write_batch_size": 50}
    pq.write_table(pa.table(table), tmp_path / "a.parquet", data_page_size=2**16, **options)
    site.files = {"in/a.parquet": (tmp_path / "a.parquet").read_bytes()}
    sources = {"web": {"files": f"{site.url}/in"}}
    recipe = write_recipe(tmp_path, sources=sources, segment_bytes=2**22)
    assert corpusops.build(recipe, workers=workers).documents == len(rows)
    assert site.calls["resolve"] == 1
    assert sum(site.sent) <= 1.05 * len(site.files["in/a.parquet"]) - 5000 * len(rows)


def test_a_plan_resolves_the_commit_once_and_shares_a_listing_between_days(site, tmp_path):
    site.page = 1000
    for day in range(1, 31):
        for name in ("a", "b"):
            line = json.dumps(make_records(1, f"{name}{day}")[0]).encode()
            site.files[f"{name}/2026-11-{day:02}/part.jsonl"] = line
    sources = {
        name: {"files": f"{site.url}/{name}/{{date}}", "since": "2026-11-01"} for name in "ab"
    }
    recipe = write_recipe(tmp_path, sources=sources)
    assert corpusops.build(recipe, workers=1, date="2026-11-30").documents == 60
    assert (site.calls["revision"], site.calls["resolve"]) == (1, 60)
    assert site.used["api"] <= 6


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


def test_a_listing_longer_than_the_quota_goes_on_from_its_page(site, clock):
    site.files, site.clock = {f"in/{number:02}": b"x" for number in range(30)}, clock
    site.quotas["api"] = 3
    listed = [one.location for one in storage_for(site.url).list(f"{site.url}/in")]
    assert listed == [f"{site.url}/{name}" for name in site.files]
    assert (site.calls["revision"], site.calls["tree"], site.calls["refused"]) == (1, 15, 5)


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
