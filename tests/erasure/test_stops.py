"""An erase that is killed, on a disk and in a bucket, and its cost."""

import itertools
import multiprocessing
import os
import shutil
from collections import Counter

import pytest

import corpusops
from corpusops.erasure.erase import erase
from corpusops.errors import DatasetError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.verify import verify
from corpusops.storage.locations import storage_for
from corpusops.store import erasures
from corpusops.store.store import Store
from tests.erasure.test_erasing import BAD, pages
from tests.erasure.traces import SECRET, files_in, holding, run
from tests.helpers import write_recipe, write_shard
from tests.runner.days import SINCE, build, date_of
from tests.storage.bucket import bucket_fixture  # noqa: F401

WHERE = f"id = '{SECRET}'"


def two_days(folder, root):
    source = {"web": SINCE["web"] | {"columns": ["url"]}}
    places = {"output": f"{root}/out", "exports": {"megatron": f"{root}/exports"}}
    recipe = write_recipe(folder, sources=source, **places)
    for day in (1, 2):
        write_shard(folder / f"in/{date_of(day)}/0.jsonl", pages(day, 3) + [BAD] * (day == 1))
        build(recipe, day)
    run("tag", f"{recipe}@{date_of(1)}", "paper")
    return recipe


def killed_at(number, store):
    """Whether an erase came to its change of that number, and died there."""

    def die():
        kind, count = type(storage_for(store.root)), itertools.count()
        for name in ("write", "update", "delete"):
            # No handler runs, so everything is left just as kill -9 would leave it.
            def change(*arguments, real=getattr(kind, name)):  # noqa: B008
                return os._exit(9) if next(count) == number else real(*arguments)

            setattr(kind, name, change)
        erase(store, SECRET, None, delete=True)

    process = multiprocessing.get_context("fork").Process(target=die)
    process.start()
    process.join()
    assert process.exitcode in (0, 9)
    return process.exitcode == 9


@pytest.mark.ci
@pytest.mark.parametrize("remote", [False, True])
def test_an_erase_that_is_killed_at_any_change_is_finished_by_the_next(tmp_path, bucket, remote):
    root = f"{bucket.url}/root" if remote else tmp_path / "root"
    recipe, store = two_days(tmp_path, root), Store(f"{root}/out")
    names = "latest", date_of(1), date_of(2), "paper"

    def files():
        return bucket.contents("root") if remote else files_in(root)

    def restore():
        bucket.remove("root") if remote else shutil.rmtree(root)
        for name, data in first.items():
            bucket.put(name, data) if remote else write_shard(name, data)

    first = files()
    assert holding(first)
    erase(store, SECRET, None, delete=True)
    wanted = [corpusops.load(store.root, name).version for name in names]
    for number in itertools.count(0, 17 if remote else 1):
        restore()
        if not killed_at(number, store):
            break
        assert all(verify(store, name).ok for name in names[::3])
        if store.stat("erasing.json"):
            with pytest.raises(DatasetError, match="has not ended"):
                build(recipe, 2)
        if number % 3 == 1:
            collect(store, 0, delete=True)
        if store.stat("erasing.json") or not store.stat("erased.json"):
            # Once the ledger has them, no selection is needed.
            erase(store, None if store.stat("erased.json") else SECRET, None, delete=True)
        assert holding(files()) == []
        assert [corpusops.load(store.root, name).version for name in names] == wanted
        assert all(verify(store, name).ok for name in names[::3])
        assert [one.documents for one in erase(store, None, None).erasures] == [1]
    assert number > 60
    assert not build(recipe, 2).published


def test_a_reader_of_a_bucket_stops_within_a_minute(tmp_path, bucket, monkeypatch):
    now, recipe = 0, two_days(tmp_path, bucket.url)
    monkeypatch.setattr(erasures, "monotonic", lambda: now)
    blocks = corpusops.load(recipe)["train"]
    assert len(blocks[0])
    new = run("erase", recipe, "--where", WHERE, "--delete")["versions"]
    now = 60
    with pytest.raises(DatasetError, match=f"were erased. Version ({'|'.join(new.values())})"):
        blocks[0]


def test_what_versions_share_is_searched_and_rewritten_once(tmp_path, monkeypatch):
    source = {"web": SINCE["web"] | {"columns": ["url"]}}
    recipe = write_recipe(tmp_path, sources=source, index_documents=3)
    for day in range(1, 9):
        write_shard(tmp_path / f"in/{date_of(day)}/0.jsonl", pages(day, 3) + [BAD] * (day == 1))
        build(recipe, day)
    read, written, load, put = Counter(), Counter(), Store.load, Store.put
    monkeypatch.setattr(Store, "load", lambda *a: read.update([a[1].path]) or load(*a))
    monkeypatch.setattr(Store, "put", lambda *a: written.update([a[1]]) or put(*a))
    receipt = run("erase", recipe, "--where", f"url like '{SECRET}%'", "--delete")
    assert len(receipt["versions"]) == written.pop("curation") == 8
    assert written == {"tokens": 1, "documents": 1, "columns": 1, "verdicts": 1, "index": 2}
    assert sum("/tokens/" in path for path in read.elements()) == 1
    assert max(read.values()) < 8
