import datetime
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import InputError, RecipeError
from corpusops.housekeeping.verify import verify
from corpusops.inputs.readers.parquet_shard import ParquetShard
from corpusops.runner.repair import repair
from corpusops.stages.annotate import checking, reading
from tests.curation.building import UNCHECKED, ask, built, recipe_of, scored
from tests.helpers import run_cli, stored, write_shard

TIME = datetime.datetime(2026, 1, 2, 3)
MISREAD = Path(__file__).parents[1] / "misread"


@pytest.fixture
def read_again(monkeypatch):
    """The shards that the columns stage opens."""
    opened, real = [], reading.open_shard
    monkeypatch.setattr(
        reading, "open_shard", lambda s, *a, **k: opened.append(s) or real(s, *a, **k)
    )
    return opened


def test_a_new_column_reads_the_shards_again_and_tokenizes_nothing(tmp_path, read_again):
    records = [{"text": ""}, *scored(50)]
    built(tmp_path, records, {"columns": ["url"]}, segment_bytes=2000)
    assert read_again == []
    recipe = recipe_of(tmp_path, web={"columns": ["url", "meta.score"]}, segment_bytes=2000)
    assert (corpusops.build(recipe, workers=1).segments_built, len(read_again)) == (0, 1)
    expected = [(one["url"], one["meta"]["score"]) for one in records[1:]]
    assert ask(corpusops.load(recipe), "select url, meta.score from documents") == expected
    built(tmp_path, web={"where": "meta.score > 3"}, segment_bytes=2000)
    assert len(read_again) == 1


def test_row_groups_that_were_stored_undivided_get_columns_and_repair(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.Table.from_pylist(scored(90)), tmp_path / "in/a.parquet", row_group_size=40)
    with monkeypatch.context() as patch:
        # As the first release cut it.
        patch.setattr(
            ParquetShard, "_divided", lambda self, groups: [self._first_rows[groups[-1] + 1]]
        )
        assert len(built(tmp_path, segment_bytes=1000).segments) == 3
    data = built(tmp_path, web={"columns": ["url"]}, segment_bytes=1000)
    assert len(data.segments) == 3
    assert ask(data, "select url from documents") == [(f"u0/{at}",) for at in range(90)]
    shutil.rmtree(tmp_path / "out/data/tokens")
    repair(data.store, verify(data.store, None), 1)
    assert verify(data.store, data.version).ok


def test_columns_come_from_tables_and_from_folders(tmp_path):
    table = {"text": ["a", "b"], "m": [{"n": 1}, None], "day": [datetime.date(2026, 1, 2), None]}
    (tmp_path / "in/lang=en").mkdir(parents=True)
    pq.write_table(pa.table(table), tmp_path / "in/lang=en/a.parquet")
    write_shard(tmp_path / "in/lang=pt%2DBR/a.jsonl", [{"text": "c", "m": {"n": 2.5}}])
    data = built(tmp_path, web={"columns": ["lang", "m.n", "day"]})
    rows = [("en", 1, datetime.date(2026, 1, 2)), ("en", None, None), ("pt-BR", 2.5, None)]
    assert ask(data, "select lang, m.n, day from documents") == rows


@pytest.mark.parametrize("segment_bytes", [1, 10**6])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1, 2.5], [None, 1.0, 2.5]),
        ([True, None, False], [True, None, False]),
        ([2**62, -1, None], [2**62, -1, None]),
        ([1, 2**64, float("nan")], [1, 2**64, None]),
        ([-1, 2**64 - 1, None], [-1, 2**64 - 1, None]),
        ([2**64 - 1, 10**20, 10**400], [2.0**64, 1e20, None]),
        ([[], ["a"], None], [[], ["a"], None]),
        ([[1], [0.5], []], [[1.0], [0.5], []]),
        ([{"a": 1}, ["b"], None], ['{"a":1}', '["b"]', None]),
        ([[1], ["b"], []], [["1"], ['"b"'], []]),
        ([[[0, 1.5]], [], [[2]]], [[[0.0, 1.5]], [], [[2.0]]]),
        (
            [{"a": 1}, {}, {"b": "c"}],
            [{"a": 1, "b": None}, dict.fromkeys("ab"), {"a": None, "b": "c"}],
        ),
        ([{}, None, {}], ["{}", None, "{}"]),
        ([{"a": 1}, {"A": 2}, None], ['{"a":1}', '{"A":2}', None]),
        ([float("nan"), "a", "2026-01-01"], [None, "a", "2026-01-01"]),
        (["2026-01-02", "2026-01-02T03:00", None], [TIME.replace(hour=0), TIME, None]),
        (["007", "null", "2026-01-01"], ["007", "null", "2026-01-01"]),
    ],
)
def test_a_column_does_not_depend_on_how_the_shard_is_cut(
    tmp_path, values, expected, segment_bytes
):
    records = [{"text": "a", "x": value} for value in values]
    data = built(tmp_path, records, {"columns": ["x"]}, segment_bytes=segment_bytes)
    assert [value for (value,) in ask(data, "select x from documents")] == expected


@pytest.mark.parametrize("huge", ["-" + "9" * 4300, "9" * 5000], ids=["negative", "longer"])
def test_an_integer_of_thousands_of_digits_is_null_wherever_it_stands(tmp_path, huge):
    lines = [f'{{"text": "a", "x": {one}, "y": {{"k": [{one}]}}}}\n' for one in ("0.5", huge)]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/b.jsonl").write_text("".join(lines))
    data = built(tmp_path, [{"text": "b"}], {"columns": ["x", "y"]})
    found = ask(data, "select x, y from documents where shard = 'b.jsonl'")
    assert found == [(0.5, {"k": [0.5]}), (None, {"k": [None]})]


@pytest.mark.parametrize("segment_bytes", [1, 10**6])
def test_a_field_of_two_types_is_named_with_both_places(tmp_path, segment_bytes):
    write_shard(tmp_path / "in/b.jsonl", [{"text": "c"}, {"text": "d", "x": "7"}])
    records = [{"text": "a"}, {"text": ""}, {"text": "b", "x": 7}]
    both = r"a number in .*in/a\.jsonl, line 3, and text in .*in/b\.jsonl, line 2"
    with pytest.raises(InputError, match=both):
        built(tmp_path, records, {"columns": ["x"]}, segment_bytes=segment_bytes)


def test_a_field_that_no_record_has_fails_in_plan_and_lists_the_others(tmp_path):
    done = run_cli("plan", recipe_of(tmp_path, scored(5), {"where": "meta.scor > 1"}))
    assert done.returncode == 1
    assert "id, text, url, meta.score, meta.lang. Did you mean 'meta.score'?" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_field_beyond_the_sample_is_found_or_missed_by_the_build(tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_BYTES", 1)
    records = [*scored(1000), {"text": "last", "rare": 1}]
    data = built(tmp_path, records, {"columns": ["rare"]})
    assert ask(data, "select line from documents where rare = 1") == [(1001,)]
    with pytest.raises(RecipeError, match=r"No record .* 'absent'\. They have: id, text, url"):
        built(tmp_path, web={"columns": ["absent"]})


def test_a_field_with_a_built_in_name_is_kept_beside_it(tmp_path):
    records = [{"text": "a", "source": "wiki"}, {"text": "b", "source": "news"}]
    data = built(tmp_path, records, {"where": "source = 'news'"})
    query = "select source, record.source from documents where copies > 0"
    assert ask(data, query) == [("web", "news")]


def test_a_batch_and_a_single_value_may_have_many_megabytes(tmp_path):
    urls = [f"https://example.org/é/{at:0200}" for at in range(6000)] + ["x" * 2**21]
    records = [{"text": "a", "id": url, "url": url, "tags": [url, None]} for url in urls]
    write_shard(tmp_path / "gone.txt", "\n".join(urls[1::2]))
    web = {"where": "url = id and tags[1] = url and tags[2] is null"}
    data = built(tmp_path, records, web, curate={"exclude": "gone.txt"})
    assert ask(data, "select url from documents where copies > 0") == [(u,) for u in urls[::2]]


def test_plain_text_has_the_field_text(tmp_path):
    write_shard(tmp_path / "in/a.txt", "a\n\nbbb\n")
    data = built(tmp_path, web={"where": "len(text) > 1"})
    assert ask(data, "select line from documents where copies > 0") == [(3,)]


def test_a_time_is_the_same_whatever_its_unit(tmp_path):
    (tmp_path / "in").mkdir()
    for unit in ("ns", "us"):
        times = pa.array([datetime.datetime(2026, 1, 2, 3, 4, 5)], pa.timestamp(unit, "UTC"))
        pq.write_table(pa.table({"text": ["a"], "seen": times}), tmp_path / f"in/{unit}.parquet")
    data = built(tmp_path, web={"columns": ["seen"]})
    assert (
        ask(data, "select seen from documents")
        == [(datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC),)] * 2
    )


def test_a_field_of_the_records_wins_against_a_folder_of_its_name(tmp_path):
    write_shard(tmp_path / "in/year=2024/a.jsonl", [{"text": "a", "year": 2024}])
    write_shard(tmp_path / "in/year=999/a.jsonl", [{"text": "b", "year": 999}])
    data = built(tmp_path, web={"where": "year > 2020"})
    assert ask(data, "select year from documents where copies > 0") == [(2024,)]


def test_fields_that_differ_only_in_case_stay_apart(tmp_path):
    write_shard(tmp_path / "b.jsonl", [{"text": "b", "url": "y", "m": {"Lang": "en"}}])
    sources = {
        "a": {"files": "in", "columns": ["URL"]},
        "b": {"files": "b.jsonl", "columns": ["url", "m.Lang"]},
    }
    data = built(tmp_path, [{"text": "a", "URL": "x"}], sources=sources)
    rows = [("x", None, None), (None, "y", "EN")]
    assert ask(data, "select URL, d.url, m.lang.upper() from documents d") == rows


def kept_lines(folder, where, **settings):
    data = built(folder, web={"where": where}, checks=UNCHECKED, **settings)
    return [line for (line,) in ask(data, "select line from documents where copies > 0")]


def write_table(path, **columns):
    path.parent.mkdir(exist_ok=True)
    count = len(next(iter(columns.values())))
    pq.write_table(pa.table({"text": ["a"] * count} | columns), path)


def test_a_list_of_spans_is_a_list(tmp_path):
    shutil.copytree(
        MISREAD / "where-span-lists", tmp_path / "in", ignore=lambda *_: ["recipe.yaml"]
    )
    assert kept_lines(tmp_path, "len(attributes.spans) > 0") == [1]
    assert kept_lines(tmp_path, "attributes.spans[1][3] = 1") == [1]


def test_a_float32_is_its_digits_also_beside_doubles(tmp_path):
    write_table(tmp_path / "in/a.parquet", q=pa.array([0.6, 0.7, 0.8], pa.float32()))
    assert kept_lines(tmp_path, "q >= 0.7") == kept_lines(tmp_path, "q > 0.6") == [2, 3]
    write_shard(tmp_path / "in/b.jsonl", [{"text": "b", "q": 0.7}])
    assert kept_lines(tmp_path, "q >= 0.7") == kept_lines(tmp_path, "q > 0.6") == [2, 3, 1]


@pytest.mark.parametrize("ending", ["parquet", "jsonl"])
def test_infinity_is_a_number_and_no_quotient_is_null(tmp_path, ending):
    columns = {"a": [float("inf"), 0.0, 1.0, float("nan")], "b": [1, 0, 0, 1]}
    rows = [{"text": "a", "a": a, "b": b} for a, b in zip(*columns.values(), strict=True)]
    if ending == "parquet":
        write_table(tmp_path / "in/a.parquet", **columns)
    else:
        write_shard(tmp_path / "in/a.jsonl", rows)
    assert kept_lines(tmp_path, "a > 0") == kept_lines(tmp_path, "a / b > 0.5") == [1, 3]
    assert kept_lines(tmp_path, "b / b is null") == [2, 3]


def test_cells_that_spell_numbers_or_dates_are_still_text_where_only_that_fits(tmp_path):
    write_shard(
        tmp_path / "in/a.csv", "text,zip,day,n,m\na,90,2026-01-02,9,10\nb,91,2025-01-02,10,9"
    )
    assert kept_lines(tmp_path, "zip like '9%' and day like '2026%' and n < m") == [2]
    assert kept_lines(tmp_path, "n::double > 9.5") == [3]


def test_a_date_that_only_its_writer_can_read_is_not_compared_as_text(tmp_path):
    write_shard(tmp_path / "in/a.csv", "text,day\na,31/12/2025\nb,01/02/2026\n")
    with pytest.raises(RecipeError, match=r"'31/12/2025' in web/a.csv, line 2.*strptime"):
        kept_lines(tmp_path, "day >= '2026-01-01'")
    assert kept_lines(tmp_path, "strptime(day, '%d/%m/%Y') >= '2026-01-01'") == [3]


@pytest.mark.parametrize("name", ["shard", "num_tokens"])
def test_a_field_is_not_hidden_by_a_built_in_column(tmp_path, name):
    write_shard(tmp_path / "in/a.jsonl", [{"text": "a", name: 7}, {"text": "b", name: 8}])
    with pytest.raises(RecipeError, match=rf"record\.{name} .* documents\.{name}"):
        kept_lines(tmp_path, f"{name} is not null")
    assert kept_lines(tmp_path, f"record.{name} = 8 and documents.{name}::text <> '8'") == [2]


def test_arrows_json_type_is_parsed(tmp_path):
    values = pa.array(['{"q": 0.9, "tags": ["a"]}', '{"q": 0.1}', None], pa.json_())
    write_table(tmp_path / "in/a.parquet", meta=values)
    assert kept_lines(tmp_path, "meta.q > 0.5") == kept_lines(tmp_path, "len(meta.tags) = 1") == [1]
    assert kept_lines(tmp_path, "meta['q'] < 0.5") == [2]


@pytest.mark.parametrize(
    ("case", "spoken"),
    [("arrow-json-turns", "The Nile."), ("arrow-json-tools", '"properties": {"city": {"type"')],
)
def test_turns_and_tools_of_arrows_json_type_are_parsed(tmp_path, case, spoken):
    recipe = shutil.copytree(MISREAD / case, tmp_path / "case") / "recipe.yaml"
    corpusops.build(recipe, 1)
    data = corpusops.load(recipe)
    assert spoken in data.decode(data["train"][0])


def test_of_the_text_only_the_answer_is_stored_and_it_serves_other_limits(tmp_path, read_again):
    write_shard(
        tmp_path / "in/a.jsonl", [{"text": "word " * 200 * n, "q": n} for n in range(1, 41)]
    )
    where = "length(text) > {} and q < {} and lower(text) not like '%lorem%'"
    assert kept_lines(tmp_path, where.format(38_000, 40)) == [39]
    assert sum(one.stat().st_size for one in (tmp_path / "out/data/columns").iterdir()) < 2000
    assert kept_lines(tmp_path, where.format(36_000, 39)) == [37, 38]
    assert read_again == []


def test_a_text_that_sql_fails_on_is_named_and_the_tokens_are_kept(tmp_path):
    records = [{"text": text, "digits": text.isdigit()} for text in ["1", "2", "three", "4"]]
    with pytest.raises(RecipeError, match=r"fails on web/a.jsonl, line 3"):
        built(tmp_path, records, {"where": "text::int > 1"}, segment_bytes=1)
    tokens = stored(tmp_path / "out/data/tokens")
    guarded = "case when digits then text::int > 1 else true end"
    assert kept_lines(tmp_path, guarded, segment_bytes=1) == [2, 3, 4]
    assert stored(tmp_path / "out/data/tokens") == tokens


@pytest.mark.parametrize("ending", ["parquet", "jsonl"])
def test_a_column_is_the_same_file_whichever_stage_made_it(tmp_path, ending):
    rows = [one | {"rare": [{"n": 1}] if one["url"] == "u0/70" else None} for one in scored(99)]
    versions = set()
    for folder, firsts in [(tmp_path / "a", []), (tmp_path / "b", [[], ["rare"]])]:
        write_shard(folder / "in/a.jsonl", rows)
        if ending == "parquet":
            (folder / "in/a.jsonl").unlink()
            pq.write_table(pa.Table.from_pylist(rows), folder / "in/a.parquet", row_group_size=9)
        for kept in [*firsts, ["rare", "meta", "url"]]:
            version = built(folder, web={"columns": kept}, segment_bytes=9000).version
        versions.add(version)
    assert len(versions) == 1


def test_typed_values_come_out_of_trace_and_sql(tmp_path):
    values = {"at": [TIME], "raw": [b"\xff"], "far": pa.array([2**31 - 1], pa.date32())}
    write_table(tmp_path / "in/a.parquet", **values, inf=[float("inf")])
    built(tmp_path, web={"columns": [*values, "inf"]})
    recipe = tmp_path / "recipe.yaml"
    for command in (["trace", recipe, "--block", 0], ["sql", recipe, "from documents"]):
        assert "2026-01-02" in run_cli(*command).stdout
        printed = run_cli(*command, "--json").stdout
        assert "2026-01-02T03:00:00" in str(json.loads(printed, parse_constant=pytest.fail))
