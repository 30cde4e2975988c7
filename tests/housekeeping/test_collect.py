import errno
import multiprocessing
import os
import socket
import time

import pytest

import corpusops
from corpusops.errors import DatasetError, InputError, TransientError
from corpusops.formats.work import Live
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import versions
from corpusops.housekeeping.verify import verify
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.runner.repair import repair
from corpusops.stages.ingest.segment import SegmentWriter
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.store.liveness import collecting, mark_live, refuse_if_building
from corpusops.store.store import Store
from tests.helpers import make_records, stored, write_shard


@pytest.fixture
def store(project):
    return Store(str(project.parent / "out"))


def build_with(project, seed, **options):
    write_shard(project.parent / "in/extra.jsonl", make_records(20, seed=seed))
    return corpusops.build(project, workers=1, **options).version


def test_gc_lists_first_and_keeps_the_newest_the_latest_and_the_dated(project, store):
    latest = build_with(project, 10)
    dated = build_with(project, 11, date="2026-12-01")
    old, newest = build_with(project, 12), build_with(project, 13)
    assert build_with(project, 10) == latest
    before = stored(store.root)
    listed = collect(store, 1)
    assert (listed.kept, listed.dropped) == ([newest, dated, latest], [old])
    assert stored(store.root) == before
    assert collect(store, 1, delete=True).files == listed.files
    assert set(before) - set(stored(store.root)) == set(listed.files)
    assert all(verify(store, version).ok for version in listed.kept)
    assert not (project.parent / "out/versions" / old).exists()
    assert collect(store, 0, drop_dated=True, delete=True).kept == [latest]
    with pytest.raises(DatasetError, match="no version 2026-12-01"):
        corpusops.load(project, "2026-12-01")
    assert verify(store, latest).files == len(
        [path for path in stored(store.root) if path.startswith(("data", "versions"))]
    ) - len(list(project.parent.glob("out/versions/*/.lock")))
    assert corpusops.build(project).segments_built == 0
    assert build_with(project, 12) == old
    assert verify(store, old).ok


def test_gc_clears_what_a_dead_try_left_and_nothing_of_the_user(project, store):
    corpusops.build(project)
    collect(store, 1, delete=True)
    alike = (f"data/raw/{'0' * 32}.json", f"publications/{'0' * 16}.pdf")
    for name in ("data/raw/mine.bin", "work/notes.txt", "versions/notes/a.txt", *alike):
        write_shard(project.parent / "out" / name, "mine")
    before = set(stored(store.root))

    def die_in_the_second_segment():
        commit, calls = SegmentWriter.commit, iter([True, False])
        SegmentWriter.commit = lambda self: commit(self) if next(calls) else os._exit(9)
        write_shard(project.parent / "in/extra.jsonl", make_records(90, seed=5))
        corpusops.build(project, workers=1)

    process = multiprocessing.get_context("fork").Process(target=die_in_the_second_segment)
    process.start()
    process.join()
    left = collect(store, 1, drop_unpublished=True, delete=True).files
    for part in (".spool-", "work/plans/", "work/checkpoints/", "work/live/", "data/documents/"):
        assert any(part in path for path in left)
    assert set(stored(store.root)) == before


def test_gc_refuses_while_a_build_is_live(project, store):
    def collect_meanwhile(_):
        with pytest.raises(TransientError, match="under way"):
            collect(store, 0, delete=True)
        refusals.append(True)

    refusals = []
    assert verify(store, corpusops.build(project, watch=collect_meanwhile).version).ok
    assert refusals


def test_a_run_with_no_process_to_ask_is_live_until_it_has_been_quiet_for_long(project, store):
    make_plan(load_recipe(project), Options())
    with pytest.raises(TransientError, match="under way"):
        collect(store, 1)
    for path in project.parent.glob("out/work/**/*"):
        os.utime(path, (0, time.time() - 7200))
    assert not collect(store, 1, delete=True).files
    assert collect(store, 1, drop_unpublished=True, delete=True).files


def test_a_second_gc_and_a_build_refuse_while_gc_runs(project, store):
    with collecting(store):
        with pytest.raises(TransientError, match="gc` is running"):
            collect(store, 1, delete=True)
        with pytest.raises(TransientError, match="gc` is running"):
            corpusops.build(project)
    assert not versions(store)
    assert not list(project.parent.glob("out/work/live/*"))


def test_a_long_gc_renews_its_mark(project, store, monkeypatch):
    build_with(project, 10), build_with(project, 11)
    mark, delete, times = project.parent / "out/work/gc.json", Store.delete, []

    def taking_for_ever(self, path):
        times.append(mark.stat().st_mtime)
        os.utime(mark, (0, 0))
        delete(self, path)

    monkeypatch.setattr("corpusops.housekeeping.collect._BATCH", 1)
    monkeypatch.setattr(Store, "delete", taking_for_ever)
    files = collect(store, 1, delete=True).files
    assert sum(map(bool, times)) == len(files) > 1


def test_a_task_that_gc_turns_away_leaves_its_run_live(project, store):
    plan = make_plan(load_recipe(project), Options()).plan
    with collecting(store):
        with pytest.raises(TransientError, match="gc` is running"):
            mark_live(store, plan.id, Live())
        with pytest.raises(TransientError, match="under way"):
            refuse_if_building(store)


@pytest.mark.parametrize("name", ["latest", "date"])
def test_gc_spares_the_data_of_a_named_version_that_lost_its_manifest(project, store, name):
    named = {"date": build_with(project, 10, date="2026-12-01"), "latest": build_with(project, 11)}
    (project.parent / "out/versions" / named[name] / "manifest.json").unlink()
    before = stored(store.root).items()
    with pytest.raises(DatasetError, match=f"@{named[name]} --repair"):
        collect(store, 5, delete=True)
    assert before <= stored(store.root).items()
    repair(store, verify(store, named[name]), 1)
    assert collect(store, 0, delete=True).dropped == []


def age(project, pattern="out/work/**/*"):
    for path in project.parent.glob(pattern):
        os.utime(path, (0, time.time() - 7200))


@pytest.mark.parametrize("before", ["ingest", "account", "block", "publish"])
def test_a_run_that_waited_through_a_gc_goes_on_with_all_its_work(project, store, before):
    build_with(project, 10)
    write_shard(project.parent / "in/new.jsonl", make_records(20, seed=12))
    planned = make_plan(load_recipe(project), Options())
    run_stages(planned, before=before)
    (project.parent / "in/extra.jsonl").unlink()
    if before != "ingest":
        (project.parent / "in/new.jsonl").unlink()
    # The run reuses a shard that only the dropped version has.
    corpusops.build(project, workers=1)
    age(project)
    garbage = collect(store, 0, delete=True)
    assert len(garbage.dropped) == 1
    assert garbage.unpublished_bytes
    assert verify(store, run_stages(planned)["publish"].version).ok


def test_the_tokens_of_a_failed_build_stay_until_gc_is_told(project, store):
    corpusops.build(project, workers=1)
    write_shard(project.parent / "in/bad.jsonl", '{"text": "good"}\nbroken\n')
    for told in (False, True):
        with pytest.raises(InputError, match="max_rejected"):
            corpusops.build(project, workers=1)
        garbage = collect(store, 0, drop_unpublished=told, delete=True)
        assert any("data/tokens" in path for path in garbage.files) == told
        assert bool(garbage.unpublished_bytes) != told


def test_a_later_build_does_not_revive_a_dead_run_and_its_own_checkpoint_does(project, store):
    planned = make_plan(load_recipe(project), Options())
    age(project)
    corpusops.build(project, workers=1)
    assert refuse_if_building(store) == [planned.plan.id]
    write_shard(project.parent / "in/new.jsonl", make_records(3, seed=12))
    run_stages(make_plan(load_recipe(project), Options()), before="account")
    age(project, "out/work/live/*"), age(project, "out/work/plans/*/*")
    with pytest.raises(TransientError, match="under way"):
        refuse_if_building(store)


@pytest.mark.parametrize("mark", ["work/gc.json", "work/live/dead.json"])
@pytest.mark.parametrize("started", [1, None], ids=["today's mark", "a mark of format 1"])
def test_a_process_id_that_is_used_again_blocks_nothing(project, store, mark, started):
    store.write(mark, Live(socket.gethostname(), os.getpid(), period=5, started=started))
    corpusops.build(project, workers=1)
    collect(store, 1, delete=True)
    assert not (project.parent / "out" / mark).exists()


@pytest.mark.parametrize("room_after", [0, 3, 10**6])
def test_gc_runs_on_a_full_disk(project, store, monkeypatch, room_after):
    old, new = build_with(project, 10, date="2026-12-01"), build_with(project, 11)
    listed, fsync, before = collect(store, 0, drop_dated=True), os.fsync, set(stored(store.root))

    def full(descriptor):
        if len(before - set(stored(store.root))) < room_after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    assert collect(store, 0, drop_dated=True, delete=True).dropped == [old]
    assert not set(listed.files) & set(stored(store.root))
    assert verify(store, new).ok
