"""History tells what happened, and `diff` what really differs."""

import shutil

import pytest

from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.comparison import diff
from corpusops.housekeeping.history import versions
from corpusops.store.catalog import read_manifest
from corpusops.store.store import Store
from tests.helpers import (
    ALPHABET,
    edit_recipe,
    make_records,
    write_recipe,
    write_shard,
    write_tokenizer,
)
from tests.runner.days import SINCE, build, write_day


def between(first, second):
    store = Store(second.location)
    return diff(*((store, read_manifest(store, one.version)) for one in (first, second)))


def infos(result):
    return {one.version: one for one in versions(Store(result.location))}


@pytest.mark.parametrize("matched_by", ["location", "content"])
def test_a_file_from_another_folder_renames_every_shard_and_adds_one(project, matched_by):
    first = build(project)
    write_shard(project.parent / "more/x.jsonl", make_records(3, seed=9))
    if matched_by == "location":
        write_shard(project.parent / "in/s2.jsonl", make_records(60, seed=8))
    second = build(edit_recipe(project, sources={"web": {"files": ["in", "more"]}}))
    if matched_by == "content":
        shutil.rmtree(project.parent / "out/publications")
    found = between(first, second)
    assert (found.added, found.removed) == (["web/more/x.jsonl"], [])
    assert (
        found.changed == ["web/in/s2.jsonl"] * (matched_by == "location") == second.shards_changed
    )


def test_a_new_tokenizer_or_segment_size_is_named_and_changes_no_shard(project):
    first = build(project)
    write_tokenizer(project.parent / "other.json", ALPHABET[::-1])
    write_shard(project.parent / "in/s2.jsonl", make_records(60, seed=8))
    second = build(edit_recipe(project, tokenizer="other.json"))
    third = build(edit_recipe(project, segment_bytes=900))
    found = between(first, second)
    assert found.changed == ["web/s2.jsonl"]
    assert "from chars.json (" in found.notes[0] and "to other.json (" in found.notes[0]
    found = between(second, third)
    assert (found.changed, found.notes[0][:21]) == ([], "segment_bytes changed")
    assert (found.moves[0].previous, found.moves[0].version) == (
        second.version,
        third.version,
    )


def test_a_version_follows_the_one_that_it_replaced_even_after_gc(project):
    good = build(project)
    bad = write_shard(project.parent / "in/bad.jsonl", make_records(20, seed=8))
    build(project)
    bad.unlink()
    build(project)
    write_shard(project.parent / "in/new.jsonl", make_records(3, seed=9))
    last = build(project)
    assert [one.version for one in infos(last).values() if one.first] == [good.version]
    collect(Store(last.location), 0, delete=True)
    (only,) = infos(last).values()
    assert (only.before, only.first) == (good.version, False)


def test_a_backfill_follows_the_day_before_it_and_removes_no_later_day(tmp_path):
    recipe = write_recipe(tmp_path, sources=SINCE)
    for day in (1, 2, 3):
        write_day(tmp_path, day)
    first, third, second = (build(recipe, day) for day in (1, 3, 2))
    backfill = infos(second)[second.version]
    assert (backfill.before, [one.name for one in backfill.moves]) == (
        first.version,
        ["2026-12-02"],
    )
    assert (len(second.shards_new), second.shards_gone) == (2, [])
    assert "the later day 2026-12-03" in between(third, second).notes[0]
