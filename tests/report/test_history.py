"""The history page."""

import corpusops
from corpusops.recipe.loading import load_recipe
from corpusops.report import history
from corpusops.report.history import history_page
from corpusops.runner.build import run_stages
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.store.store import Store
from tests.helpers import edit_recipe, write_shard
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
