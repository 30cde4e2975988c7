"""`where`, `exclude`, `repeat`, `mix` and a source's own `splits`."""

import json
import random
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_hexdigest

import corpusops
from corpusops.errors import InputError, RecipeError
from corpusops.housekeeping.preview import preview
from corpusops.recipe.loading import load_recipe
from corpusops.stages.block.arrays import with_copies
from corpusops.stages.select import exclusion
from tests.curation.building import UNCHECKED, ask, built, ids_of, recipe_of, scored
from tests.helpers import run_cli, stored, write_shard


def test_null_drops_a_document_and_the_summary_counts_those(tmp_path):
    records = [
        {"text": "a", "q": 1},
        {"text": "b", "q": 0},
        {"text": "c"},
        {"text": "d", "q": None},
    ]
    recipe = recipe_of(tmp_path, records, {"where": "q > 0.5"})
    done = run_cli("build", recipe)
    assert re.search(r"web +filtered +3 +6\n", done.stdout)
    assert "`where` was null for 2 of the filtered documents of web." in done.stdout
    assert json.loads(run_cli("build", recipe, "--json").stdout)["dropped"] == {"filtered": 3}


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("meta.lang = 'de' -- a comment", [0, 4]),
        ("id like '%-3' and shard = 'a.jsonl' and NUM_TOKENS > 0", [3]),
        ("url.contains('/5')", [5]),
        ("meta.lang.upper().starts_with('D')", [0, 4]),
        ("len(list_filter([1, 2], lambda x: x = meta.score)) = 1", [1, 2]),
        ("year('2026-01-01'::date) - meta.score = 2026", [0]),
    ],
)
def test_where_is_sql(tmp_path, where, kept):
    assert ids_of(built(tmp_path, scored(6), {"where": where})) == [f"0-{at}" for at in kept]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"where": "meta.score >"}, "not an SQL expression"),
        ({"where": "true); select (1"}, "one statement"),
        ({"where": "meta.score"}, "must give true or false, and gives a number"),
        ({"where": "url > 0.5"}, "url is text. To read text as a number, write url::double"),
        ({"where": "lenght(url) > 1"}, "lenght"),
        ({"where": "max(meta.score) > 1"}, "aggregate"),
        ({"where": 'meta.lang = "en"'}, "'single' quotes"),
        ({"where": "random() < 0.5"}, r"random\(\), which may give another result"),
        ({"where": "hash(url) % 2 = 0"}, r"hash\(\), which may change .* md5_number"),
        ({"where": "url::date > current_date"}, "current_date"),
        ({"where": "now() > '2020-01-01'"}, r"now\(\)"),
        ({"where": "main.now() > '2020-01-01'"}, r"now\(\)"),
        ({"where": "ago(interval 1 day) > '2020-01-01'"}, "ago"),
        ({"where": "row_number() over () < 3"}, "own fields"),
        ({"where": "id in (select content from read_text('chars.json'))"}, "can read no file"),
        ({"where": "true) from read_text('chars.json') where (true"}, "can read no file"),
        ({"repeat": "meta.lang"}, "must give a number"),
    ],
)
def test_a_mistake_in_sql_fails_in_plan(tmp_path, rule, message):
    with pytest.raises(RecipeError, match=message):
        preview(load_recipe(recipe_of(tmp_path, scored(5), rule)))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"where": "x::int > 0"}, "where fails on web/a.jsonl, line 3"),
        ({"repeat": "try_cast(x as int)"}, "gives null for web/a.jsonl, line 3"),
        ({"repeat": "2 - len(x)"}, "gives -2 for web/a.jsonl, line 3"),
    ],
)
def test_a_document_that_sql_fails_on_is_named(tmp_path, rule, message):
    records = [{"text": "a", "x": x} for x in ("1", "2", "many", "4")]
    with pytest.raises(RecipeError, match=message):
        built(tmp_path, records, rule)


def test_rules_that_drop_everything_publish_nothing(tmp_path):
    with pytest.raises(InputError, match="drop every document: 5 filtered"):
        built(tmp_path, scored(5), {"where": "meta.score > 99"})


@pytest.mark.parametrize(
    ("name", "content", "by"),
    [
        ("gone.txt", "0-1\n0-3\nnone", "id"),
        ("gone.txt", "\ufeff0-1 \r\n\r\n0-3\r\n0-3\r\nnone\r\n", "id"),
        ("gone.gz", "u0/1\nu0/3\nnone\n", "url"),
        ("gone.list", "1\n3\n77\n", "meta.score"),
        ("gone.jsonl", [{"meta": {"score": n}} for n in (1, 3, 77)], "meta.score"),
        ("gone.csv", "why,id\na,0-1\nb,0-3\nc,none\n", "id"),
    ],
)
def test_a_list_excludes_by_any_field_and_counts_idle_entries(tmp_path, name, content, by):
    write_shard(tmp_path / name, content)
    data = built(tmp_path, scored(5), curate={"exclude": {"files": name, "by": by}})
    (listed,) = data.manifest.curation.exclusions
    assert (ids_of(data), listed.entries, listed.unmatched) == (["0-0", "0-2", "0-4"], 3, 1)


@pytest.mark.parametrize(
    ("values", "entry"),
    [
        (pa.array([2**63 + 1, 2**63 + 2, 5], pa.uint64()), 2**63 + 1),
        (pa.array([1234567890123.0, None, 0.5]), 1234567890123),
        (pa.array([b"http://a", b"http://b", None]), "http://a"),
        (pa.array([b"\xff\0", b"\xff\1", None]), "ff00"),
    ],
)
@pytest.mark.parametrize("name", ["gone.txt", "gone.parquet"])
def test_a_list_names_hashes_doubles_and_bytes_exactly(tmp_path, values, entry, name):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"text": list("abc"), "key": values}), tmp_path / "in/a.parquet")
    pq.write_table(pa.table({"key": values[:1]}), tmp_path / "gone.parquet")
    write_shard(tmp_path / "gone.txt", str(entry))
    data = built(tmp_path, curate={"exclude": {"files": name, "by": "key"}})
    assert ask(data, "select line from documents where dropped = 'excluded'") == [(1,)]


def test_numbers_of_any_length_are_told_apart(tmp_path):
    write_shard(tmp_path / "gone.txt", str(2**127 + 1))
    records = [{"text": "a", "md5": 2**127 + at, "hash": 2**63 + at} for at in range(4)]
    curate = {"exclude": {"files": "gone.txt", "by": "md5"}}
    data = built(tmp_path, records, {"where": "hash % 2 = 1"}, curate=curate)
    assert ask(data, "select hash from documents where copies > 0") == [(2**63 + 3,)]


def test_a_list_of_any_length_finds_each_of_its_entries(tmp_path):
    rng, records = random.Random(0), scored(70)
    for length in (1, 2, 3, 4, 5, 33, 64):
        gone = {one["id"] for one in rng.sample(records, length)}
        write_shard(tmp_path / "gone.txt", "\n".join(sorted(gone, reverse=True)))
        settings = {"curate": {"exclude": "gone.txt"}, "checks": UNCHECKED, "index_documents": 9}
        data = built(tmp_path, records, segment_bytes=5000, **settings)
        assert ids_of(data) == [one["id"] for one in records if one["id"] not in gone]
        assert data.manifest.curation.exclusions[0].unmatched == 0


def test_a_list_that_lacks_the_field_is_refused_with_its_line(tmp_path):
    write_shard(tmp_path / "gone.jsonl", [{"url": "a"}, {"uri": "b"}])
    with pytest.raises(InputError, match=r"Line 2 of .*gone\.jsonl has no field url.*: url, uri"):
        built(tmp_path, scored(5), curate={"exclude": {"files": "gone.jsonl", "by": "url"}})
    write_shard(tmp_path / "gone.csv", "uri;why\na;b\n")
    with pytest.raises(InputError, match="no reading with a column 'url', and starts 'uri;why'"):
        built(tmp_path, curate={"exclude": {"files": "gone.csv", "by": "url"}})


def test_a_rebuild_neither_reads_a_list_nor_writes_a_data_file(tmp_path, monkeypatch):
    write_shard(tmp_path / "gone.txt", "0-1")
    write_shard(tmp_path / "test.jsonl", scored(2))
    sources = {
        "web": {"files": "in", "split": "train"},
        "held": {"files": "test.jsonl", "split": "test"},
    }
    recipe = recipe_of(tmp_path, scored(5), sources=sources, curate={"exclude": "gone.txt"})
    first, before = corpusops.build(recipe, 1), stored(tmp_path / "out/data")
    monkeypatch.delattr(exclusion, "read_entries")
    assert corpusops.build(recipe, 1).leaks == first.leaks == {"test": 1}
    assert stored(tmp_path / "out/data") == before


def test_a_source_with_no_records_may_have_rules(tmp_path):
    write_shard(tmp_path / "none.jsonl", "")
    rules = {"where": "meta.score > 2", "repeat": "meta.score - 2"}
    sources = {"web": {"files": "in"} | rules, "none": {"files": "none.jsonl"} | rules}
    assert ids_of(built(tmp_path, scored(5), sources=sources)) == ["0-4", "0-3", "0-4"]


def test_plan_knows_a_shard_whose_name_has_shifted(tmp_path):
    write_shard(tmp_path / "in/x/a.jsonl", scored(5))
    built(tmp_path, web={"files": ["in/x/a.jsonl"]})
    write_shard(tmp_path / "in/y/b.jsonl", scored(5, 1))
    recipe = recipe_of(tmp_path, web={"files": ["in/x/a.jsonl", "in/y/b.jsonl"]})
    found = preview(load_recipe(recipe))
    assert (found.new, found.reused, found.gone) == (["web/y/b.jsonl"], ["web/x/a.jsonl"], [])


def test_a_document_with_no_id_is_excluded_by_its_hash_and_an_edit_counts(tmp_path):
    write_shard(tmp_path / "gone.txt", "")
    records, curate = [{"text": text} for text in "abc"], {"exclude": "gone.txt"}
    assert len(ids_of(built(tmp_path, records, curate=curate))) == 3
    write_shard(tmp_path / "gone.txt", f"text_hash:{xxh3_64_hexdigest(b'b')}\n")
    assert preview(load_recipe(tmp_path / "recipe.yaml")).outcome == "reindex"
    assert built(tmp_path, curate=curate).documents("train")["line"].tolist() == [1, 3]
    (tmp_path / "gone.txt").unlink()
    with pytest.raises(InputError, match=r"gone\.txt"):
        preview(load_recipe(tmp_path / "recipe.yaml"))


def test_copies_cost_no_tokens_and_leave_held_out_splits_alone(tmp_path):
    splits = {"splits": {"train": 1, "test": 1}}
    plain = built(tmp_path, scored(200), **splits)
    data = built(tmp_path, web={"repeat": 2.5}, **splits)
    assert data.segments == plain.segments
    assert ids_of(data, "test") == ids_of(plain, "test")
    copies = Counter(Counter(ids_of(data)).values())
    assert set(copies) == {2, 3}
    assert 0.35 < copies[3] / copies.total() < 0.65


def test_copies_stand_apart_wherever_that_can_be():
    rng = np.random.default_rng(0)
    for _ in range(300):
        copies = rng.integers(1, rng.choice([3, 9]), rng.integers(1, 7))
        order = with_copies(np.arange(len(copies)), copies).documents
        assert np.bincount(order).tolist() == copies.tolist()
        if 2 * copies.max() <= copies.sum() + 1:
            assert np.diff(order).all()


def test_best_fit_puts_no_two_copies_in_one_block(tmp_path):
    data = built(tmp_path, scored(60), {"repeat": 3}, blocks={"size": 512, "mode": "best_fit"})
    traces = data["train"].trace_many(range(len(data["train"])))
    assert all(len({one.id for one in trace}) == len(trace) for trace in traces)
    assert all(a.id != b.id for a, b in pairwise(one for trace in traces for one in trace))


def mix_settings(**mix):
    return {
        "sources": {name: {"files": name} for name in "ab"},
        "curate": {"mix": {"shares": {"a": 3, "b": 1}} | mix},
        "segment_bytes": 8000,
        "index_documents": 70,
    }


def mixed(folder, **mix):
    if not (folder / "a").exists():
        write_shard(folder / "a/0.jsonl", scored(300, 1))
        write_shard(folder / "b/0.jsonl", scored(40, 2))
    return built(folder, **mix_settings(**mix))


def test_shares_are_met_and_a_larger_budget_keeps_the_smaller(tmp_path):
    before = Counter()
    for budget in (1000, 9000, 16_000, 55_000):
        data = mixed(tmp_path, tokens=budget)
        query = "select sum(copies * num_tokens), max(num_tokens), max(copies) - min(copies)"
        rows = ask(data, f"{query} from documents group by source order by source")
        for (tokens, longest, spread), share in zip(rows, (0.75, 0.25), strict=True):
            assert abs(tokens - budget * share) <= longest / 2
            assert spread <= 1
        assert before <= (before := Counter(ids_of(data)))


def test_the_largest_budgets_are_found(tmp_path):
    data = mixed(tmp_path)
    assert ask(data, "select min(copies), max(copies) from documents where source = 'b'") == [
        (1, 1)
    ]
    assert max(Counter(ids_of(data)).values()) == 1
    with pytest.raises(RecipeError, match=r"uses b .* max_repeat is 4") as refusal:
        mixed(tmp_path, tokens="3e9")
    largest = int(re.search(r"`tokens: (\d+)`", str(refusal.value))[1])
    assert max(Counter(ids_of(mixed(tmp_path, tokens=largest))).values()) == 4
    with pytest.raises(RecipeError, match="largest budget"):
        preview(load_recipe(recipe_of(tmp_path, **mix_settings(tokens=largest + 1))))


def test_each_source_may_have_its_own_validation_set(tmp_path):
    write_shard(tmp_path / "b/0.jsonl", scored(100, 1))
    sources = {"web": {"files": "in", "splits": {"train": 1, "val_web": 1}}, "b": {"files": "b"}}
    data = built(tmp_path, scored(100), sources=sources, splits={"train": 1, "val_b": 1})
    pairs = [("b", "train"), ("b", "val_b"), ("web", "train"), ("web", "val_web")]
    assert ask(data, "select distinct source, split from documents order by all") == pairs
    assert set(data.documents("val_web")["source"]) == {"web"}
    assert corpusops.load(data.address).manifest.curation is None


def test_spelling_out_a_default_changes_nothing(tmp_path, recwarn):
    plain = built(tmp_path, scored(5))
    web = {"text": "text", "loss": "assistant", "special_tokens": "text", "repeat": 1}
    recipe = recipe_of(tmp_path, web=web, curate=None)
    assert corpusops.build(recipe, workers=1).segments_built == 0
    assert corpusops.load(recipe).version == plain.version
    assert not recwarn


def test_plan_says_what_a_change_will_cost(tmp_path):
    write_shard(tmp_path / "eval.jsonl", [{"text": "one two three four five six seven eight"}])
    curate = {"decontaminate": {"quiz": {"files": "eval.jsonl"}}}
    built(tmp_path, scored(5), curate=curate)
    assert "Nothing has changed" in run_cli("plan", tmp_path / "recipe.yaml").stdout
    write_shard(tmp_path / "eval.jsonl", [{"text": "one two three four five six seven nine"}])
    assert preview(load_recipe(tmp_path / "recipe.yaml")).outcome == "reindex"
    said = run_cli("plan", recipe_of(tmp_path, web={"where": "meta.score > 1"})).stdout
    assert "It would tokenize nothing" in said
    assert "stored shards again, to collect `meta.score`" in said
