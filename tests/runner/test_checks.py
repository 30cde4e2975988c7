"""A version that looks wrong is held, and one that the recipe explains is not."""

import json
import shutil

import pytest

import corpusops
from corpusops.errors import DatasetError, HeldError, RecipeError, UsageError
from corpusops.housekeeping.history import versions
from corpusops.housekeeping.verify import verify
from corpusops.stages.publish.publishing import publish
from corpusops.store.store import Store
from tests.helpers import edit_recipe, make_records, run_cli, write_recipe, write_shard
from tests.runner.days import DAILY, SINCE, build, held, write_day
from tests.runner.test_rebuilds import ready_to_publish

NULLS = [{"text": None}] * 24 + [{"text": "one"}]


def test_a_day_with_half_its_shards_is_held_and_the_message_says_what_to_do(tmp_path):
    recipe = write_recipe(tmp_path, sources=DAILY, exports={"megatron": "exports"})
    write_day(tmp_path, 1, shards=4)
    write_day(tmp_path, 2, shards=2)
    good = build(recipe, 1)
    done = run_cli("build", recipe, "--date", "2026-12-02")
    store = Store(str(tmp_path / "out"))
    short = versions(store)[0]
    assert (done.returncode, short.held, short.dates, short.before) == (1, True, [], good.version)
    assert f"Source web has {short.tokens:,} tokens, and had {good.tokens:,}" in done.stderr
    assert "changed:\n  web/2026-12-01/2.jsonl\n  web/2026-12-01/3.jsonl\nTo" in done.stderr
    assert f"`corpusops promote {store.root}@{short.version}`" in done.stderr
    assert corpusops.load(recipe).version == good.version
    assert [one.name[:16] for one in tmp_path.glob("exports/*")] == [good.version]
    assert verify(store, short.version).ok
    assert corpusops.load(recipe, short.version).splits["train"].num_documents == 20
    assert held(recipe, 2).version == short.version
    assert "checks.max_shrink is 0.25" in run_cli("show", recipe).stdout

    accepted = json.loads(
        run_cli("build", recipe, "--date", "2026-12-02", "--accept", "--json").stdout
    )
    assert (accepted["published"], accepted["latest_moved"]) == (True, True)
    now = versions(store)[0]
    assert (now.held, {move.cause for move in now.moves}) == (False, {"accept"})
    assert now.moves[0].accepted == accepted["accepted"] != []
    assert not build(recipe, 2).latest_moved


def test_one_null_day_in_many_is_held_and_stays_held_beside_the_next_day(tmp_path):
    recipe = write_recipe(tmp_path, sources=SINCE)
    for day in (1, 2, 3, 5):
        write_day(tmp_path, day, shards=3)
    build(recipe, 3)
    write_shard(tmp_path / "in/2026-12-04/0.jsonl", NULLS)
    for day in (4, 5):
        message = str(held(recipe, day))
        assert "no text in 24 of the 25 records" in message
        assert "are in:\n  web/2026-12-04/0.jsonl\n" in message
    write_day(tmp_path, 4)
    assert build(recipe, 5).latest_moved


def test_a_first_version_is_held_for_empty_records_but_not_for_blank_lines(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", NULLS)
    write_shard(tmp_path / "book.txt", "one\n\n\n\n\ntwo\n")
    recipe = write_recipe(tmp_path)
    version = held(recipe).version
    with pytest.raises(DatasetError, match=f"{version} failed a check"):
        corpusops.load(recipe)
    assert build(edit_recipe(recipe, checks={"max_empty": None})).version == version
    assert not versions(Store(str(tmp_path / "out")))[0].held
    assert build(edit_recipe(recipe, checks={}, segment_bytes=50)).latest_moved
    assert build(edit_recipe(recipe, sources={"book": {"files": "book.txt"}})).empty == 4


def test_a_since_source_that_lost_its_old_shards_is_held(tmp_path):
    recipe = write_recipe(tmp_path, sources=SINCE)
    for day in (1, 2, 3):
        write_day(tmp_path, day, shards=3 if day < 3 else 1)
    build(recipe, 2)
    for path in tmp_path.glob("in/*/[12].jsonl"):
        path.unlink()
    assert "web/2026-12-02/2.jsonl" in str(held(recipe, 3))
    assert "of 2026-12-02" in str(held(recipe, 2))
    # Skipping today's missing files says nothing of the days before.
    held(edit_recipe(recipe, sources={"web": SINCE["web"] | {"skip": ["2026-12-03"]}}), 3)


def test_a_backfill_is_compared_with_the_day_before_and_not_with_latest(tmp_path):
    recipe = write_recipe(tmp_path, sources=DAILY)
    for day, shards in {1: 2, 2: 2, 3: 1, 4: 6}.items():
        write_day(tmp_path, day, shards)
    latest, first = build(recipe, 4), build(recipe, 1)
    assert (first.compared_with, build(recipe, 2).compared_with) == (None, first.version)
    assert "of 2026-12-02" in str(held(recipe, 3))
    assert corpusops.load(recipe).version == latest.version


@pytest.mark.parametrize(
    "source",
    [
        {"since": "2026-12-03"},
        {"since": None},
        {"skip": ["2026-12-01", "2026-12-02"]},
        {"files": "in/{date}/0.jsonl"},
        {"text": "id"},
    ],
)
def test_a_loss_that_the_recipe_explains_is_not_held(tmp_path, source):
    for day in (1, 2, 3):
        write_day(tmp_path, day)
    recipe = write_recipe(tmp_path, sources=SINCE)
    before = build(recipe, 3)
    after = build(edit_recipe(recipe, sources={"web": SINCE["web"] | source}), 3)
    assert after.tokens < 0.7 * before.tokens
    assert (after.latest_moved, after.accepted) == (True, [])


@pytest.mark.parametrize(
    "edit",
    [
        {"blocks": {"size": 8}},
        {"tokenizer": {"name": "chars.json", "bos": "<pad>"}},
        {"sources": {"web": {"files": ["in", "more.jsonl"]}}},
        "moved",
    ],
)
def test_an_edit_that_explains_nothing_hides_no_loss(project, tmp_path_factory, edit):
    build(project)
    write_shard(project.parent / "more.jsonl", make_records(1, seed=9))
    (project.parent / "in/s2.jsonl").unlink()
    if edit == "moved":
        project = shutil.move(project.parent, tmp_path_factory.mktemp("new") / "x") / project.name
    else:
        edit_recipe(project, **edit)
    assert "changed:\n  web/s2.jsonl\nTo" in str(held(project))


def test_a_small_source_is_judged_alone_and_the_limit_is_the_recipes(project):
    small = write_shard(project.parent / "small.jsonl", [{"text": "abc"}] * 8)
    edit_recipe(project, sources={"web": {"files": "in"}, "small": {"files": "small.jsonl"}})
    build(project)
    write_shard(small, [{"text": "abc"}] * 6)
    build(project)
    write_shard(small, [{"text": "abc"}] * 4)
    with pytest.raises(HeldError, match="Source small has 16 tokens, and had 24"):
        build(project)
    assert build(edit_recipe(project, checks={"max_shrink": 0.4})).published


def test_the_summary_names_new_changed_and_gone_shards(project):
    first = build(project)
    (project.parent / "in/s0.jsonl.zst").unlink()
    write_shard(project.parent / "in/s2.jsonl", make_records(70, seed=8))
    write_shard(project.parent / "in/s3.jsonl", make_records(70, seed=9))
    text = run_cli("build", project).stdout
    assert f"since version {first.version}: 1 new, 1 changed, 1 gone" in text
    assert "New:\n  web/s3.jsonl\n\nChanged:\n  web/s2.jsonl\n\nGone:\n  web/s0.jsonl.zst\n" in text


def test_a_copied_recipe_cannot_take_over_an_output_until_it_is_renamed(project):
    first = build(project)
    copy = edit_recipe(shutil.copy(project, project.with_name("copy.yaml")), name="other")
    with pytest.raises(RecipeError, match=f"dataset test.*corpusops rename {first.location} other"):
        build(copy)
    assert "now holds the dataset other" in run_cli("rename", copy, "other").stdout
    assert build(copy).version == first.version
    with pytest.raises(RecipeError, match="holds the dataset other"):
        build(project)


def test_new_days_do_not_hide_what_the_old_ones_lost(tmp_path):
    recipe = write_recipe(tmp_path, sources=SINCE)
    write_day(tmp_path, 1, shards=4), write_day(tmp_path, 2, shards=4)
    build(recipe, 1)
    write_day(tmp_path, 1, shards=1)
    assert "tokens in the days up to 2026-12-01, and had" in str(held(recipe, 2))


def test_a_null_day_is_held_in_a_first_build_of_many_days(tmp_path):
    write_day(tmp_path, 1, shards=4), write_day(tmp_path, 3, shards=4)
    write_shard(tmp_path / "in/2026-12-02/0.jsonl", NULLS)
    assert "24 of the 25" in str(held(write_recipe(tmp_path, sources=SINCE), 3))


def test_rules_that_drop_nearly_all_are_held_and_sampling_is_not(project):
    mix = {"mix": {"tokens": 300, "shares": {"web": 1}}}
    sampled = build(edit_recipe(project, curate=mix, splits={"train": 1}))
    assert list(sampled.dropped) == ["not_sampled"] and sampled.dropped["not_sampled"] > 170
    trial = publish(ready_to_publish(project, tokens=900))
    assert trial.trial and trial.splits["train"].num_tokens > 700
    edit_recipe(project, curate={}, sources={"web": {"files": "in", "where": "id like '0-_'"}})
    assert "lost 170 of its 180 documents" in str(held(project))
    assert build(project, accept=True).dropped == {"filtered": 170}
    with pytest.raises(UsageError, match="has no mix"):
        ready_to_publish(project, tokens=900)


def test_build_and_show_count_train_texts_that_a_fixed_split_has_too(project):
    write_shard(project.parent / "eval.jsonl", make_records(7, seed=1))
    write_shard(project.parent / "in/README.md", "No data.")
    sources = {
        "web": {"files": "in", "split": "train"},
        "ev": {"files": "eval.jsonl", "split": "test"},
    }
    done = run_cli("build", edit_recipe(project, sources=sources, splits={"train": 1}))
    sentence = "Train has 7 documents whose text is also in test."
    assert sentence in done.stderr and sentence in run_cli("show", project).stdout
    assert "Passed over 1 other file" in done.stdout
