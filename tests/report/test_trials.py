"""Trials and tags side by side, held against the tables `documents` of both versions."""

import shlex

import pytest

import corpusops
from corpusops.report import scans, trials
from corpusops.report.examples import document_page
from corpusops.report.history import history_page
from corpusops.report.trials import trials_page
from corpusops.store.store import Store
from tests.helpers import run_cli, write_recipe, write_shard
from tests.report.pages import HOSTILE, Page

AMPLE = 600
WHERE = f"n < 22 and id != '{HOSTILE}'"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The store, `latest`, a tagged trial that has one more shard, and another trial."""
    folder = tmp_path_factory.mktemp("trials")
    for name, numbers in (("b", range(15)), ("c", range(15, 30))):
        records = [{"id": str(n), "text": f"text {n}", "n": n} for n in numbers]
        write_shard(folder / f"in/{name}.jsonl", records)
    recipe = write_recipe(folder, sources={"web": {"files": "in", "where": "n >= 5"}})
    store, latest = Store(str(folder / "out")), corpusops.build(recipe, workers=1)
    assert "No trials or tags" in Page(trials_page(store)).text()
    other = corpusops.build(recipe, workers=1, overrides={"blocks.size": 32})
    write_shard(folder / "in/a.jsonl", [{"id": "new", "text": "a new one", "n": 7}])
    overrides = {"sources.web.where": WHERE, "sources.web.repeat": "1 + (n = 9)::int"}
    strict = corpusops.build(recipe, workers=1, overrides=overrides, tag="strict")
    return store, latest.version, strict.version, other.version


def test_each_column_has_its_overrides_its_settings_and_its_tokens(built):
    store, *versions = built
    page = Page(trials_page(store, seconds=AMPLE))
    rows = {name: cells for name, *cells in page.rows("trials")}
    assert [cell.split()[0] for cell in rows["Version"]] == versions
    assert page.texts("*[@id='trials']//thead//th") == ["Tags", "–", "strict", "–"]
    assert rows["Overrides"][::2] == ["–", "blocks.size=32"] and HOSTILE in rows["Overrides"][1]
    assert rows["sources.web.where"] == ["n >= 5", WHERE, "n >= 5"] and "mode" not in rows
    query = "select sum(copies * num_tokens) from documents"
    tokens = [corpusops.load(store.root, version=one).sql(query).iloc[0, 0] for one in versions]
    assert [int(cell.split()[0]) for cell in rows["Tokens of web"]] == tokens
    assert len(page.all("script")) == 1
    assert Page(history_page(store)).rows("versions")[0][-1] == "trial strict"


def test_the_documents_that_differ_are_counted_and_shown_with_both_verdicts(built):
    store, latest, strict, other = built
    pages = [Page(trials_page(store, strict, page=n, seconds=AMPLE)) for n in (1, 2, 3)]
    assert [one[0] for one in pages[0].tiles.values()] == ["8", "5", "1"]
    ids, before = (
        [a for one in pages for a in one.texts(path)]
        for path in ("dl[@class='fields']/div[dt='n']/dd", "p[@class='legend muted']/span")
    )
    was = {int(name): verdict.split()[0] for name, verdict in zip(ids, before, strict=True)}
    assert was == dict.fromkeys(range(5), "filtered") | dict.fromkeys([9, *range(22, 30)], "kept")
    assert pages[0].text("apart").startswith("0 documents of latest and 1 of strict")
    back = Page(trials_page(store, latest, strict, seconds=AMPLE))
    assert [one[0] for one in back.tiles.values()] == ["5", "8", "1"]
    assert not Page(trials_page(store, other, seconds=AMPLE)).all("article")


def test_a_comparison_that_ran_out_of_time_gives_a_command_that_ends_it(built, monkeypatch):
    monkeypatch.setattr(scans, "_STEP_SEGMENTS", 1)
    monkeypatch.setattr(trials, "COLUMNS", 1)
    page = Page(trials_page(built[0], seconds=0))
    assert page.links("a[@id='columns-more']")["More"]["columns"] == "2"
    done = run_cli(*shlex.split(page.all("pre")[0].text)[1:])
    assert done.returncode == 0 and "c.jsonl" in done.stdout


def test_held_out_tokens_are_set_apart_and_no_mix_is_blamed_for_a_held_out_drop(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", [{"text": f"text {n}", "n": n} for n in range(10, 70)])
    recipe = write_recipe(
        tmp_path,
        sources={"web": {"files": "in", "where": "n >= 30"}},
        splits={"train": 1, "validation": 1},
        curate={"mix": {"shares": {"web": 1}, "tokens": 80}},
    )
    trial = corpusops.build(recipe, workers=1, overrides={"sources.web.where": "n >= 0"}).version
    data = corpusops.load(recipe, trial)
    rows = {row[0]: row[1] for row in Page(trials_page(data.store)).rows("trials")}
    whole, held_out, train = (int(rows[name]) for name in list(rows)[-4:-1])
    assert held_out == data.splits["validation"].num_tokens == whole - train
    table = data.sql("select split, dropped from documents")
    for split, rules in (("train", {"mix"}), ("validation", {"held_out"})):
        number = table.index[(table.split == split) & (table.dropped == "not_sampled")][0]
        page = Page(document_page(data.store, data.manifest, number))
        assert {one.split(".")[0] for one in page.texts("*[@id='rules']//dt")} == rules
