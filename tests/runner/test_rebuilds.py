import datetime
import os

import pytest

import corpusops
from corpusops.errors import DatasetError, InputError, TransientError, UsageError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.preview import preview
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.publish.publishing import publish
from corpusops.store.store import Store
from tests.helpers import (
    ALPHABET,
    edit_recipe,
    make_records,
    stored,
    write_recipe,
    write_shard,
    write_tokenizer,
)


def foretold(recipe):
    before = stored(recipe.parent)
    found = preview(load_recipe(recipe))
    assert stored(recipe.parent) == before
    return found


def cold_version(recipe):
    copy = recipe.with_name("cold.yaml")
    copy.write_text(recipe.read_text())
    return corpusops.build(edit_recipe(copy, output="cold"), workers=1).version


def ready_to_publish(recipe, **options):
    planned = make_plan(load_recipe(recipe), Options(**options))
    run_stages(planned, before="publish")
    return planned


def test_with_no_change_nothing_is_built_or_published(project):
    assert len(foretold(project).new) == 3
    first = corpusops.build(project)
    before = stored(project.parent / "out")
    assert foretold(project).outcome == "unchanged"
    again = corpusops.build(project)
    assert (first.published, first.latest_moved) == (True, True)
    assert (again.version, again.published, again.latest_moved) == (first.version, False, False)
    assert (again.segments_built, again.segments_reused) == (0, first.segments_built)
    assert {path for path, _ in stored(project.parent / "out").items() - before.items()} == {
        "latest.json"
    }


def test_only_new_and_changed_shards_are_tokenized(project):
    corpusops.build(project)
    write_shard(project.parent / "in/new.jsonl", make_records(3, seed=7))
    write_shard(project.parent / "in/s1.jsonl.gz", make_records(3, seed=8))
    (project.parent / "in/s2.jsonl").unlink()
    found = foretold(project)
    assert (found.new, found.changed) == (["web/new.jsonl"], ["web/s1.jsonl.gz"])
    assert (found.reused, found.gone) == (["web/s0.jsonl.zst"], ["web/s2.jsonl"])
    result = corpusops.build(project, accept=True)
    assert (result.segments_built, result.version) == (2, cold_version(project))


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        ({"blocks": {"size": 32}}, "block_size"),
        ({"blocks": {"size": 64, "mode": "best_fit"}}, "mode"),
        ({"splits": {"train": 1, "validation": 1}}, "weights.train"),
        ({"sources": {"web": {"files": "in", "split": "test"}}}, "sources.web.split"),
    ],
)
def test_a_change_of_index_tokenizes_nothing_and_rewrites_no_token(project, change, setting):
    first = corpusops.build(project)
    tokens = stored(project.parent / "out/data/tokens")
    found = foretold(edit_recipe(project, **change))
    assert (found.outcome, setting in found.settings) == ("reindex", True)
    result = corpusops.build(project)
    assert (result.segments_built, result.published) == (0, True)
    assert first.version != result.version == cold_version(project)
    assert stored(project.parent / "out/data/tokens") == tokens


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"sources": {"web": {"files": "in", "text": "id"}}},
        {"sources": {"web": {"files": "in", "id": None}}},
        {"segment_bytes": 2000},
        {"tokenizer": {"name": "chars.json", "eos": None}},
        {"tokenizer": {"name": "chars.json", "bos": "<pad>"}},
    ],
)
def test_a_change_that_ingest_reads_reuses_nothing(project, change):
    first = corpusops.build(project)
    if not change:
        write_tokenizer(project.parent / "chars.json", ALPHABET[::-1])
    found = foretold(edit_recipe(project, **change))
    assert (len(found.changed), bool(found.settings)) == (3, True)
    result = corpusops.build(project)
    assert result.segments_reused == 0
    assert first.version != result.version == cold_version(project)


def test_an_edit_that_keeps_size_and_mtime_is_seen(project):
    first = corpusops.build(project)
    shard = project.parent / "in/s2.jsonl"
    status = shard.stat()
    shard.write_bytes(shard.read_bytes().replace(b"river", b"rover"))
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert first.version != corpusops.build(project).version == cold_version(project)


def test_touching_a_shard_leaves_the_version(project):
    first = corpusops.build(project)
    (project.parent / "in/s2.jsonl").touch()
    again = corpusops.build(project)
    assert (again.version, again.published, again.latest_moved) == (first.version, False, False)


def test_redo_builds_everything_again(project):
    first = corpusops.build(project)
    again = corpusops.build(project, redo=True)
    assert (again.version, again.segments_built) == (first.version, first.segments_built)


@pytest.mark.parametrize("kind", ["tokens", "documents", "index", "tokenizers"])
def test_work_whose_file_is_gone_is_not_reused(project, kind):
    corpusops.build(project)
    lost = next(project.parent.glob(f"out/data/{kind}/*"))
    content = lost.read_bytes()
    lost.unlink()
    corpusops.build(project)
    assert lost.read_bytes() == content


def test_a_shard_sealed_while_the_data_was_being_listed_is_reused(project, monkeypatch):
    corpusops.build(project, workers=1)
    sizes = Store.sizes
    monkeypatch.setattr(Store, "sizes", lambda self, at: {} if at == "data" else sizes(self, at))
    assert foretold(project).outcome == "unchanged"


def test_a_damaged_cache_is_made_again(project):
    first = corpusops.build(project)
    for path in project.parent.glob("out/work/**/*.json"):
        path.write_text("{")
    assert corpusops.build(project).version == first.version


@pytest.mark.parametrize("ending", ["json", "origins.json"])
def test_a_damaged_publication_record_is_made_again(project, ending):
    version = corpusops.build(project, workers=1).version
    (project.parent / f"out/publications/{version}.{ending}").write_text("{")
    corpusops.build(project)
    assert collect(Store(str(project.parent / "out")), 1).kept == [version]


def test_a_build_that_max_rejected_would_stop_is_foretold(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", '{"text": "good"}\nbroken\n')
    recipe = write_recipe(tmp_path, max_rejected=0.5)
    corpusops.build(recipe)
    assert foretold(recipe).outcome == "unchanged"
    assert foretold(edit_recipe(recipe, max_rejected=0.4)).outcome == "stop"
    with pytest.raises(InputError, match="max_rejected"):
        corpusops.build(recipe)


@pytest.fixture
def daily(tmp_path):
    for day in (1, 2, 3):
        write_shard(tmp_path / f"in/2026-12-0{day}/a.jsonl", make_records(10, seed=day))
    return write_recipe(tmp_path, sources={"web": {"files": "in/{date}", "since": "2026-12-01"}})


def test_latest_is_the_greatest_date_whatever_order_runs_finish_in(daily):
    results = {day: corpusops.build(daily, date=f"2026-12-0{day}") for day in (2, 3, 1)}
    assert [result.latest_moved for result in results.values()] == [True, True, False]
    assert [result.segments_built for result in results.values()] == [2, 1, 0]
    assert corpusops.load(daily).version == results[3].version
    assert corpusops.load(daily, version="2026-12-01").version == results[1].version
    assert corpusops.load(f"{daily}@2026-12-02").splits["train"].num_documents == 20
    with pytest.raises(DatasetError, match="no version 2026-11-30"):
        corpusops.load(daily, version=datetime.date(2026, 11, 30))


def test_a_missing_day_publishes_nothing_and_a_future_day_is_refused(daily):
    with pytest.raises(TransientError, match="2026-12-04"):
        corpusops.build(daily, date="2026-12-05")
    with pytest.raises(UsageError, match="in the future"):
        corpusops.build(daily, date="2999-01-01")
    assert not (daily.parent / "out/versions").exists()


def test_with_no_date_a_dated_recipe_builds_yesterday(tmp_path):
    today = datetime.datetime.now(datetime.UTC).date()
    for days in (0, 1):
        write_shard(tmp_path / f"in/{today - datetime.timedelta(days)}.jsonl", make_records(1))
    result = corpusops.build(write_recipe(tmp_path, sources={"web": {"files": "in/{date}.jsonl"}}))
    assert result.date == datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(1)


def test_without_date_in_the_recipe_the_later_plan_wins(project):
    first = corpusops.build(project, date="2026-12-09")
    extra = write_shard(project.parent / "in/extra.jsonl", make_records(3, seed=7))
    slow = ready_to_publish(project, date=datetime.date(2026, 12, 31))
    extra.unlink()
    assert not corpusops.build(project, date="2026-12-01").latest_moved
    late = publish(slow)
    assert (late.published, late.latest_moved) == (True, False)
    assert corpusops.load(project).version == first.version
    assert corpusops.load(project, "2026-12-31").version == late.version


def test_a_repeated_publish_still_knows_that_it_moved_latest(project):
    location = ready_to_publish(project)
    assert [publish(location).latest_moved for _ in range(2)] == [True, True]


def test_a_trial_publishes_its_version_and_moves_no_name(tmp_path):
    for cluster in range(2):
        write_shard(tmp_path / f"c{cluster}/s0.jsonl", make_records(5, seed=cluster))
    recipe = write_recipe(tmp_path, sources={"web": {"template": "c{0}/s0.jsonl", "layout": [2]}})
    first = corpusops.build(recipe)
    for options in ({"block_size": 8}, {"mode": "eos"}, {"select": {"web": [1]}}):
        trial = publish(ready_to_publish(recipe, date=datetime.date(2026, 12, 1), **options))
        assert (trial.trial, trial.published, trial.segments_built) == (True, True, 0)
        assert corpusops.load(recipe, trial.version).version != first.version
    assert corpusops.load(recipe).version == first.version
    assert not (tmp_path / "out/dates").exists()
    same = publish(ready_to_publish(recipe, block_size=64, select={"web": [[0, 1]]}))
    assert (same.trial, same.version) == (True, first.version)
