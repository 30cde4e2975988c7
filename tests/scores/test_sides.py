"""Side files, in the layouts that are published."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv, feather

import corpusops
from corpusops.errors import InputError, RecipeError, TransientError
from corpusops.housekeeping.preview import preview
from corpusops.recipe.loading import load_recipe
from tests.curation.building import UNCHECKED, ask, built, ids_of, recipe_of
from tests.helpers import edit_recipe, run_cli, write_shard

KEPT = "select id from documents where copies > 0"


def documents(name, count=30):
    return [{"id": f"{name}{n}", "url": f"u{n % 3}", "text": f"{name} {n}"} for n in range(count)]


def with_side(folder, where=None, **score):
    web = {"scores": {"tox": {"files": "side"} | score}} | ({"where": where} if where else {})
    return built(folder, None, web, segment_bytes=400, checks=UNCHECKED)


def test_the_misread_side_files_keep_the_calm_page(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "misread/where-side-files", tmp_path / "t")
    web = {"files": "documents/", "scores": {"tox": {"files": "attributes/tox/"}}}
    sources = {"a": web | {"where": "tox.attributes.tox < 0.5"}}
    corpusops.build(edit_recipe(tmp_path / "t/recipe.yaml", sources=sources), workers=1)
    assert ids_of(corpusops.load(tmp_path / "t/out")) == ["p1"]


def test_dolma_s_spans_in_any_order_and_a_changed_or_missing_file(tmp_path):
    def write_side(name, bad):
        rows = [
            {"id": f"{name}{n}", "source": "s", "attributes": {"a__b": [[0, 3, float(n == bad)]]}}
            for n in reversed(range(30))
        ]
        write_shard(tmp_path / f"side/{name}/0.jsonl.gz", rows)

    for name in "ab":
        write_shard(tmp_path / f"in/{name}/0.jsonl.gz", documents(name))
        write_side(name, 7)
    where, recipe = "tox.attributes.a__b[1][3] > 0.5", tmp_path / "recipe.yaml"
    assert ask(with_side(tmp_path, where), KEPT) == [("a7",), ("b7",)]
    assert preview(load_recipe(recipe)).outcome == "unchanged"
    write_side("b", 29)
    assert preview(load_recipe(recipe)).outcome == "reindex"
    assert ask(with_side(tmp_path, where), KEPT) == [("a7",), ("b29",)]
    shutil.rmtree(tmp_path / "side/b")
    with pytest.raises(InputError, match=r"exactly one side file.*\n.*in/b/0.jsonl.gz"):
        with_side(tmp_path, where)


def test_red_pajama_s_rows_count_empty_and_rejected_records(tmp_path):
    records = [{"text": f"page {n}" if n % 7 else "" if n else 5} for n in range(90)]
    write_shard(tmp_path / "in/en_head.json.gz", records)
    rows = [{"quality_signals": {"n": n}} for n in range(90)]
    write_shard(side := tmp_path / "side/en_head.signals.json.gz", rows)
    web = {"scores": {"q": {"files": "side", "by": None}}}
    recipe = recipe_of(tmp_path, None, web, segment_bytes=300, max_rejected=0.1)
    corpusops.build(recipe, workers=2)
    found = ask(corpusops.load(recipe), "select line - 1, q.quality_signals.n from documents")
    assert found == [(n, n) for n in range(90) if n % 7]
    write_shard(side, rows[1:])
    with pytest.raises(InputError, match=r"has 89 rows, and \S+ has 90 records"):
        corpusops.build(recipe, workers=1)


def test_marin_s_tables_may_hold_only_the_flagged_documents(tmp_path):
    (tmp_path / "side").mkdir()
    table = pa.table({"id": ["a4"], "attributes": [{"dup": True}]})
    for name, rows in ("a", table), ("b", table[:0]):
        write_shard(tmp_path / f"in/{name}.jsonl.zst", documents(name))
        pq.write_table(rows, tmp_path / f"side/{name}.parquet")
    for where in ("not coalesce(tox.attributes.dup, false)", "tox is null"):
        data = with_side(tmp_path, where)
        assert ask(data, "select id, tox.attributes.dup from documents where copies = 0") == [
            ("a4", True)
        ]
    assert ask(data, "select id from documents where tox is not null") == [("a4",)]
    assert "The score web.tox is null for 59 documents." in run_cli("show", tmp_path / "out").stdout


def test_one_small_file_serves_all_shards_and_a_function_s_where(tmp_path):
    for name in "ab":
        write_shard(tmp_path / f"in/{name}.jsonl", documents(name, 3))
    write_shard(tmp_path / "sites.csv", "url,rank,zip\nu0,9,007\nu1,10,\nother,1,1\n")
    (tmp_path / "m.py").write_text("same = list")
    scores = {"site": {"files": "sites.csv", "by": "url"}}
    scores["echo"] = {"function": "m.py:same", "where": "site.rank > 9"}
    data = built(tmp_path, None, {"scores": scores})
    found = ask(data, "select site.rank, site.zip, echo from documents where shard = 'b.jsonl'")
    assert found == [(9, "007", None), (10, None, "b 1"), (None, None, None)]
    with pytest.raises(InputError, match="exactly one side file"):
        with_side(tmp_path, files="sites.csv", by=None)


def test_keys_match_as_text_whatever_their_type(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", [{"id": one, "text": str(one)} for one in ("7", 8, "x")])
    write_shard(tmp_path / "side/a.jsonl", [{"id": one, "s": 1} for one in (7, "8", "x")])
    assert len(ask(with_side(tmp_path, "tox.s = 1"), KEPT)) == 3


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather, csv.write_csv])
def test_any_table_matches_row_for_row(tmp_path, write):
    write_shard(tmp_path / "in/a.jsonl", documents("a"))
    name = {pq.write_table: "s.parquet", csv.write_csv: "s.csv"}.get(write, "s.arrow")
    write(pa.table({"s": pa.array([n / 10 for n in range(30)], pa.float32())}), tmp_path / name)
    data = with_side(tmp_path, "tox.s between 0.7 and 0.8", files=name, by=None)
    assert ask(data, KEPT) == [("a7",), ("a8",)]


def test_two_sources_of_one_file_have_their_own_side_files(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", documents("a", 2))
    sources = {}
    for n in range(2):
        write_shard(tmp_path / f"side{n}/a.jsonl", [{"id": f"a{n}", "k": n}])
        scores = {"s": {"files": f"side{n}"}}
        sources[f"s{n}"] = {"files": "in", "scores": scores, "where": "s.k >= 0"}
    assert ask(built(tmp_path, sources=sources), KEPT) == [("a0",), ("a1",)]


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ('{"id": "a1", "s": 1}\n{"id": "a1", "s": 2}\n', InputError, "2 rows whose id is 'a1'"),
        ('{"id": "a1", "s": 1}\n{"s": 2}\n', InputError, "Row 2 of .* has no 'id'"),
        ('{"id": "a1", "s": 1}\n{"id": \n', InputError, "line 2: not valid JSON"),
        ('{"id": "a1", "s": 1}\n{"id": "a2", "s": "x"}\n', InputError, "line 2, and text in"),
        ('{"id": "a1", "score": 1}\n', RecipeError, "They have: tox.id, tox.score"),
        ('{"id": "z", "s": 1}\n', RecipeError, "tox is null for every document"),
    ],
)
def test_a_wrong_side_file_stops_the_build(tmp_path, rows, error, message):
    write_shard(tmp_path / "in/a.jsonl", documents("a"))
    write_shard(tmp_path / "side/a.jsonl", rows)
    with pytest.raises(error, match=message):
        with_side(tmp_path, "tox.s > 0")


def test_a_day_waits_for_its_side_file_and_a_moved_project_is_repaired(tmp_path):
    folder = tmp_path / "first"
    for day in (1, 2):
        write_shard(folder / f"in/2026-01-0{day}/0.jsonl", documents(f"d{day}", 2))
    write_shard(folder / "side/2026-01-01/0.jsonl", [{"id": "d10", "s": 1}])
    web = {"files": "in/{date}/", "since": "2026-01-01", "scores": {"t": {"files": "side/{date}/"}}}
    with pytest.raises(TransientError, match="2026-01-02"):
        corpusops.build(recipe := recipe_of(folder, None, web), workers=1, date="2026-01-02")
    write_shard(folder / "side/2026-01-02/0.jsonl", [{"id": "d21", "s": 2}])
    corpusops.build(recipe, workers=1, date="2026-01-02")
    out = folder.rename(tmp_path / "second") / "out"
    shutil.rmtree(out / "data/columns")
    assert (done := run_cli("verify", out, "--repair")).returncode == 0, done.stderr
    assert ask(corpusops.load(out), "select t.s from documents") == [(1,), (None,), (None,), (2,)]
