import json

import pytest

import corpusops
from corpusops.errors import DatasetError, HeldError, UsageError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import moves
from corpusops.housekeeping.promotion import promote
from corpusops.stages.publish.publishing import publish
from corpusops.store.store import Store
from tests.helpers import make_records, run_cli, write_recipe, write_shard
from tests.runner.days import DAILY, build, held, write_day
from tests.runner.test_rebuilds import ready_to_publish


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "out"))


def grow(project, seed):
    write_shard(project.parent / f"in/{seed}.jsonl", make_records(3, seed))
    return build(project)


def test_a_promoted_day_gets_its_names_and_the_next_run_exports_it(tmp_path, store):
    recipe = write_recipe(tmp_path, sources=DAILY, exports={"megatron": "exports"})
    for day, shards in {1: 4, 2: 2, 3: 2}.items():
        write_day(tmp_path, day, shards)
    first, short = build(recipe, 1).version, held(recipe, 2).version
    done = json.loads(run_cli("promote", f"{recipe}@{short[:6]}", "--json").stdout)
    assert (done["moved"], done["rolled_back_from"]) == (["2026-12-02", "latest"], None)
    assert corpusops.load(recipe).version == corpusops.load(recipe, "2026-12-02").version == short
    third = build(recipe, 3)
    assert [one.version for one in third.exports] == [short, third.version]
    assert build(recipe, 3).to_export == [third.version]
    story = [(m.previous, m.version, m.cause) for m in moves(store) if m.name == "latest"]
    assert story == [
        (short, third.version, "build"),
        (first, short, "promote"),
        (None, first, "build"),
    ]
    assert f"latest {first} {short} promote" in " ".join(run_cli("versions", recipe).stdout.split())


def test_a_promoted_backfill_leaves_latest_until_it_is_promoted_again(tmp_path, store):
    recipe = write_recipe(tmp_path, sources=DAILY)
    for day, shards in {1: 4, 2: 2, 3: 4}.items():
        write_day(tmp_path, day, shards)
    _, latest, short = build(recipe, 1), build(recipe, 3).version, held(recipe, 2).version
    assert promote(store, short).moved == ["2026-12-02"]
    assert build(recipe, 3).to_export == [short, latest]
    assert promote(store, short).rolled_back_from == latest
    assert corpusops.load(recipe).version == short


def test_no_run_undoes_a_rollback_even_after_gc(project, store):
    good, bad = build(project).version, grow(project, 7).version
    assert promote(store, good).rolled_back_from == bad
    for _ in range(2):
        again = build(project, accept=True)
        assert (again.version, again.rolled_back, again.to_export) == (bad, True, [good])
        assert f"promote {store.root}@{bad}" in again.warnings[0]
        assert corpusops.load(project).version == good
        assert collect(store, 0, delete=True).dropped == [bad]
    newer = grow(project, 8).version
    assert corpusops.load(project).version == newer
    (project.parent / "in/8.jsonl").unlink()
    assert build(project).rolled_back
    promote(store, bad)
    assert (build(project).rolled_back, corpusops.load(project).version) == (False, bad)


def test_a_run_that_was_planned_before_a_rollback_does_not_undo_it(project, store):
    good, _ = build(project).version, grow(project, 7)
    write_shard(project.parent / "in/8.jsonl", make_records(3, 8))
    slow = ready_to_publish(project)
    promote(store, good)
    assert not publish(slow).latest_moved


def test_the_day_after_a_rollback_is_not_compared_with_the_day_rolled_back_from(tmp_path, store):
    recipe = write_recipe(tmp_path, sources=DAILY)
    for day, shards in {1: 2, 2: 6, 3: 2}.items():
        write_day(tmp_path, day, shards)
    good, _ = build(recipe, 1).version, build(recipe, 2)
    promote(store, good)
    assert build(recipe, 2).rolled_back
    third = build(recipe, 3)
    assert (third.compared_with, third.latest_moved) == (good, True)


def test_a_rollback_also_refuses_the_versions_between_until_it_is_undone(tmp_path, store):
    recipe = write_recipe(tmp_path, sources=DAILY)
    for day in (1, 2, 3):
        write_day(tmp_path, day)
    first, _, last = (build(recipe, day).version for day in (1, 2, 3))
    promote(store, first)
    assert (build(recipe, 2).rolled_back, corpusops.load(recipe).version) == (True, first)
    promote(store, last)
    assert (build(recipe, 2).rolled_back, corpusops.load(recipe).version) == (False, last)


def test_one_old_day_is_restored_without_moving_latest(tmp_path):
    recipe = write_recipe(tmp_path, sources=DAILY)
    write_day(tmp_path, 1), write_day(tmp_path, 2)
    old, latest = build(recipe, 1).version, build(recipe, 2).version
    write_day(tmp_path, 1, edition=1)
    wrong = build(recipe, 1).version
    said = run_cli("promote", f"{recipe}@{old}", "--date-only").stdout
    assert f"`2026-12-01` now points at version {old}, in place of {wrong}." in said
    assert build(recipe, 1).rolled_back
    assert [corpusops.load(recipe, one).version for one in ("2026-12-01", None)] == [old, latest]


def test_a_good_rebuild_ends_a_hold_even_of_a_slower_earlier_run(project, store):
    good = build(project).version
    (shard := project.parent / "in/s2.jsonl").rename(aside := project.parent / "aside")
    short, slow = held(project).version, ready_to_publish(project)
    aside.rename(shard)
    assert build(project).version == good
    assert "is held" not in run_cli("show", project).stdout
    with pytest.raises(HeldError, match=f"since given `latest` the version {good}"):
        publish(slow)
    with pytest.raises(UsageError, match=f"since given `latest` the version {good}"):
        promote(store, short)
    assert collect(store, 1).dropped == [short]
    with pytest.raises(UsageError, match="has no date"):
        promote(store, good, date_only=True)


def test_a_trial_and_a_damaged_version_are_not_promoted(project, store):
    old = build(project).version
    lost = next(project.parent.glob("out/data/index/*"))
    trial = publish(ready_to_publish(project, block_size=8)).version
    latest = grow(project, 7).version
    lost.unlink()
    with pytest.raises(UsageError, match="is a trial"):
        promote(store, trial)
    with pytest.raises(DatasetError, match=f"(?s){lost.name}.*--repair"):
        promote(store, old)
    assert corpusops.load(project).version == latest


def test_a_held_run_that_is_tried_again_after_its_promotion_ends_well(project, store):
    build(project)
    (project.parent / "in/s2.jsonl").unlink()
    planned = ready_to_publish(project)
    with pytest.raises(HeldError) as caught:
        publish(planned)
    promote(store, caught.value.version)
    assert publish(planned).to_export == [caught.value.version]
    assert not list(project.parent.glob("out/held/*"))
