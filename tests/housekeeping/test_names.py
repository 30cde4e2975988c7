"""Neither a lost pointer nor a wrong clock moves a name to the wrong version, or costs one."""

import datetime
import shutil

import pytest

import corpusops
from corpusops.errors import DatasetError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import moves
from corpusops.housekeeping.verify import verify
from corpusops.runner.repair import repair
from corpusops.store.store import Store
from tests.helpers import make_records, stored, write_recipe, write_shard
from tests.runner.days import SINCE, build, write_day

with_and_without_moves = pytest.mark.parametrize("recorded", [True, False])


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "out"))


@with_and_without_moves
def test_gc_deletes_nothing_while_latest_is_lost(project, store, recorded):
    version, out = build(project).version, project.parent / "out"
    (out / "latest.json").unlink()
    if not recorded:
        shutil.rmtree(out / "moves")
    before = stored(out).items()
    for attempt in (lambda: collect(store, 0, delete=True), lambda: corpusops.load(out)):
        with pytest.raises(DatasetError, match=r"latest\.json is missing.*--repair"):
            attempt()
    assert before <= stored(out).items()
    repair(store, verify(store, None), 1)
    assert collect(store, 0, delete=True).kept == [version] == [corpusops.load(out).version]


@with_and_without_moves
def test_a_backfill_does_not_take_an_emptied_latest(tmp_path, recorded):
    recipe = write_recipe(tmp_path, sources=SINCE)
    for day in (1, 2, 3):
        write_day(tmp_path, day)
    latest = build(recipe, 3).version
    (tmp_path / "out/latest.json").write_text("")
    if not recorded:
        shutil.rmtree(tmp_path / "out/moves")
    assert not build(recipe, 1).latest_moved
    assert corpusops.load(recipe).version == latest


@pytest.mark.parametrize("days", [365, -365])
def test_one_build_with_a_wrong_clock_changes_no_order(project, store, monkeypatch, days):
    class Wrong(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return real.now(tz) + datetime.timedelta(days)

    real, built = datetime.datetime, []
    for turn in range(4):
        write_shard(project.parent / f"in/{turn}.jsonl", make_records(3, seed=10 + turn))
        with monkeypatch.context() as patch:
            patch.setattr(datetime, "datetime", Wrong if turn == 1 else real)
            built.insert(0, corpusops.build(project, 1, date="2020-01-01"))
        assert corpusops.load(project, "2020-01-01").version == built[0].version
        assert built[0].latest_moved
    newest_first = [one.version for one in built]
    assert [move.version for move in moves(store) if move.name == "latest"] == newest_first
    assert collect(store, 2, delete=True).kept == newest_first[:2]


def test_gc_records_the_dates_that_it_drops_and_they_stay_dropped(tmp_path, store):
    recipe = write_recipe(tmp_path, sources=SINCE)
    write_day(tmp_path, 1), write_day(tmp_path, 2)
    first, _ = build(recipe, 1).version, build(recipe, 2)
    collect(store, 0, drop_dated=True, delete=True)
    last = moves(store)[0]
    assert (last.name, last.cause, last.previous, last.version) == ("2026-12-01", "gc", first, None)
    assert verify(store, "latest").ok
    build(recipe, 1)
    assert [one.cause for one in moves(store) if one.name == last.name] == ["build", "gc", "build"]
