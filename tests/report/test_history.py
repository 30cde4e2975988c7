"""The history page, and what a version says of its place in history."""

import pytest

import corpusops
from corpusops.errors import DatasetError, HeldError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.promotion import promote
from corpusops.recipe.loading import load_recipe
from corpusops.report import history
from corpusops.report.build import empty_page
from corpusops.report.figures import percent
from corpusops.report.history import Pages, history_page
from corpusops.report.trials import trials_page
from corpusops.report.version import version_page
from corpusops.runner.build import run_stages
from corpusops.stages.plan.freezing import Options, make_plan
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
from tests.report.pages import HOSTILE_NAME, Page


def test_a_version_is_held_against_the_last_that_was_no_trial(project, monkeypatch):
    store, shards = Store(str(project.parent / "out")), project.parent / "in"
    first = corpusops.build(project, workers=1)
    assert "It is the first version, with 3 shards" in Page(history_page(store)).text("changes")

    trial = run_stages(make_plan(load_recipe(project), Options(mode="eos")))["publish"]
    write_shard(shards / HOSTILE_NAME, [{"text": "new"}])
    write_shard(shards / "s2.jsonl", [{"text": "edited"}])
    (shards / "s1.jsonl.gz").unlink()
    last = corpusops.build(edit_recipe(project, blocks={"size": 32}), 1, accept=True)

    page, change = Page(history_page(store)), f"−{first.tokens - last.tokens:,}"
    assert [(row[0], *row[4:]) for row in page.rows("versions")] == [
        (last.version, f"{last.tokens:,}", change, "latest"),
        (trial.version, f"{first.tokens:,}", "0", "trial"),
        (first.version, f"{first.tokens:,}", "", ""),
    ]
    assert ["tokens", f"{first.tokens:,}", f"{last.tokens:,}", change] in page.rows("counts")
    assert page.rows("settings") == [["block_size", "64", "32"]]
    names = [page.text(kind) for kind in ("added", "changed", "removed")]
    assert names == [f"web/{HOSTILE_NAME}", "web/s2.jsonl", "web/s1.jsonl.gz"]
    heights = [bar.get("height") for bar in page.all("svg/a/rect")]
    assert heights == ["100.0%", "100.0%", f"{round(100 * last.tokens / first.tokens, 2)}%"]
    assert Page(history_page(store, trial.version)).rows("settings") == [["mode", "none", "eos"]]

    monkeypatch.setattr(history, "ROWS", 2)
    monkeypatch.setattr(history, "BARS", 2)
    oldest = Page(history_page(store, first.version))
    assert [row[0] for row in oldest.rows("versions")] == [first.version]
    assert [bar.get("class") for bar in oldest.all("svg/a/rect")] == ["chosen", "trial"]


def build(recipe, **options):
    return corpusops.build(recipe, workers=1, **options)


def store_of(recipe):
    return Store(str(recipe.parent / "out"))


def page_of(store, version):
    return Page(version_page(store, read_manifest(store, version)))


def test_a_shard_from_another_folder_is_the_one_change(project):
    build(project)
    write_shard(project.parent / "more/new.jsonl", [{"text": "new"}])
    build(edit_recipe(project, sources={"web": {"files": ["in", "more/new.jsonl"]}}))
    assert Page(history_page(store_of(project))).texts("h3") == ["1 shard added"]


def test_a_version_is_not_compared_with_one_that_was_abandoned(project):
    first, store = build(project), store_of(project)
    shard = write_shard(project.parent / "in/bad.jsonl", [{"text": "x" * 99}])
    bad = build(project)
    shard.unlink()
    build(project)
    write_shard(project.parent / "in/good.jsonl", [{"text": "y" * 9}])
    last, page = build(project), Page(history_page(store))
    assert page.texts("h3") == ["1 shard added"]
    assert [row[5] for row in page.rows("versions")] == ["+10", "+100", ""]
    assert [row[1:5] for row in page.rows("moves")] == [
        ["latest", first.version, last.version, "+10"],
        ["latest", bad.version, first.version, "−100"],
        ["latest", first.version, bad.version, "+100"],
        ["latest", "–", first.version, ""],
    ]
    undone = page.links("*[@id='moves']//a")["−100"]
    assert Page(history_page(store, **undone)).text("removed") == "web/bad.jsonl"


def test_a_backfill_removes_no_later_day_and_says_that_it_is_not_the_latest(tmp_path):
    for day in (1, 2, 3):
        write_shard(tmp_path / f"in/2026-01-0{day}/a.jsonl", make_records(5, day))
    source = {"files": "in/{date}/*.jsonl", "since": "2026-01-01"}
    recipe = write_recipe(tmp_path, sources={"web": source})
    store = store_of(recipe)
    third, first, second = (build(recipe, date=f"2026-01-0{day}").version for day in (3, 1, 2))
    assert "No day before 2026-01-01" in Page(history_page(store, first)).text("changes")
    page = Page(history_page(store, second))
    assert page.texts("h3") == ["1 shard added"]
    assert {row[1]: row[3] for row in page.rows("moves")} == {
        "latest": third,
        "2026-01-03": third,
        "2026-01-02": second,
        "2026-01-01": first,
    }
    bars = [title.split(":")[0] for title in page.texts("rect/title")]
    assert bars == [f"{one}, 2026-01-0{day}" for day, one in enumerate((first, second, third), 1)]
    older = page_of(store, first)
    assert (older.text("standing"), older.text("when")[-14:]) == ("older", "for 2026-01-01")
    assert older.text("not-latest").endswith(f"The latest is {third}, for 2026-01-03.")
    assert page_of(store, third).text("not-latest") is None

    trial = build(recipe, date="2026-01-02", overrides={"blocks.size": 32}).version
    page = Page(history_page(store, trial))
    assert second in page.text("changes") and page.texts("h3") == []
    assert page.rows("versions")[0][6] == "trial for 2026-01-02"
    assert page_of(store, trial).text("when").endswith("for 2026-01-02")
    assert ["Day", "2026-01-03", "2026-01-02"] in Page(trials_page(store)).rows("trials")


def test_a_new_tokenizer_is_named_and_changes_no_shard(project):
    build(project)
    write_tokenizer(project.parent / "other.json", ALPHABET[::-1])
    weights = {"train": 99999, "validation": 1}
    build(edit_recipe(project, tokenizer="other.json", segment_bytes=5000, splits=weights))
    page = Page(history_page(store_of(project)))
    assert "chars.json" in page.text("note-1") and "other.json" in page.text("note-1")
    assert "The shards are the same." in page.text("changes")
    assert ["weights.train", "0.8", "0.99999"] in page.rows("settings")


def test_after_gc_a_later_version_is_not_the_first_and_long_lists_have_pages(project):
    first, store = build(project).version, store_of(project)
    for number in range(25):
        write_shard(project.parent / f"in/x{number:02}.jsonl", [{"text": "x"}])
    build(project)
    pages = [Page(history_page(store, pages=Pages(added=number))) for number in (1, 2, 3)]
    added = [name for page in pages for name in page.texts("ul[@id='added']/li")]
    assert added == [f"web/x{number:02}.jsonl" for number in range(25)]
    assert pages[0].links("a[@id='added-more']")["More"]["added"] == "2"
    collect(store, 1, delete=True)
    page = Page(history_page(store))
    assert f"It followed {first}, which has since been deleted" in page.text("changes")
    assert page.rows("moves")[0][2] == f"{first} deleted"


def test_a_lost_latest_is_not_taken_for_a_dataset_with_nothing_published(project):
    assert "Nothing is published yet" in Page(empty_page(store_of(project))).text()
    build(project)
    (project.parent / "out/latest.json").unlink()
    with pytest.raises(DatasetError, match=r"latest.json is missing.* --repair` restores it"):
        empty_page(store_of(project))


def test_a_held_version_says_why_until_it_is_promoted_and_then_rolled_back(project):
    first, store = build(project), store_of(project)
    for shard in project.parent.glob("in/s[01].*"):
        shard.unlink()
    with pytest.raises(HeldError) as error:
        build(project)
    held = error.value.version
    page, tokens = page_of(store, held), read_manifest(store, held).counts.tokens
    (story,), lost = page.texts("div[@class='failure']"), percent(1 - tokens / first.tokens)
    assert story.startswith(f"max_shrink found {lost}, and allows 25%")
    assert f"has {tokens:,} tokens, and had {first.tokens:,}" in story
    assert story.endswith("web/s0.jsonl.zst web/s1.jsonl.gz")
    assert page.text("promote") == f"corpusops promote {store.root}@{held}"
    assert held in page_of(store, first.version).text("waiting")
    assert Page(history_page(store)).rows("versions")[0][-1] == "held"

    promote(store, held)
    assert (page_of(store, held).text("standing"), page_of(store, held).text("held")) == (
        "latest",
        None,
    )
    promote(store, first.version)
    assert page_of(store, held).text("standing") == "rolled back"
    causes = [row[5] for row in Page(history_page(store)).rows("moves")]
    assert [cause.split(" Source")[0] for cause in causes] == ["Rolled back", "Promoted", "A build"]


def test_a_held_rebuild_of_a_day_is_compared_with_that_day_and_its_note_ends_with_the_fix(tmp_path):
    write_shard(tmp_path / "in/2026-01-01/a.jsonl", make_records(2))
    shards = [
        write_shard(tmp_path / f"in/2026-01-02/{n}.jsonl", make_records(20, n)) for n in (1, 2)
    ]
    source = {"files": "in/{date}/*.jsonl", "since": "2026-01-01"}
    recipe, store = write_recipe(tmp_path, sources={"web": source}), Store(str(tmp_path / "out"))
    _, whole = (build(recipe, date=f"2026-01-0{day}").version for day in (1, 2))
    aside = shards[0].rename(tmp_path / "aside")
    with pytest.raises(HeldError) as error:
        build(recipe, date="2026-01-02")
    held = error.value.version
    page = Page(history_page(store, held))
    assert page.texts("h3") == ["1 shard removed"] and whole in page.text("changes")
    assert page.rows("versions")[0][5].startswith("−")
    assert page.rows("versions")[0][6] == "held for 2026-01-02"
    assert "with 2026-01-02 in the Date field" in page_of(store, held).text("held")

    build(recipe, date="2026-01-01")
    assert held in page_of(store, whole).text("waiting")
    aside.rename(shards[0])
    assert build(recipe, date="2026-01-02").version == whole
    assert page_of(store, whole).text("waiting") is None
    write_shard(tmp_path / "in/2026-01-02/late.jsonl", make_records(1, 9))
    build(recipe, date="2026-01-02")
    rows = {row[0]: row[6] for row in Page(history_page(store)).rows("versions")}
    assert (rows[whole], rows[held]) == ("formerly 2026-01-02", "superseded for 2026-01-02")
    assert "published another in its place" in page_of(store, held).text("not-latest")
