import json
import tempfile

import pytest

from corpusops.errors import DatasetError, UsageError
from corpusops.reader.table import rows
from corpusops.reader.table.query import answer
from corpusops.tables import sandbox
from tests.curation.building import ask, built, scored
from tests.helpers import run_cli, write_shard


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql")
    write_shard(folder / "more/a.jsonl", [{"text": "x", "id": "\x1b[2J"}])
    web = {"files": "in", "columns": ["url", "meta.lang"], "where": "meta.score >= 2"}
    sources = {"web": web, "more": {"files": "more"}}
    return built(folder, scored(40), sources=sources, segment_bytes=900, index_documents=12)


def test_it_answers_tokens_by_language_and_why_a_document_went(data, monkeypatch):
    monkeypatch.setattr(rows, "BATCH_DOCUMENTS", 7)
    frame = data.sql("select meta.lang, sum(num_tokens) as tokens from documents group by all")
    german = sum(len(one["text"]) + 1 for one in scored(40)[::4])
    assert frame.set_index("meta.lang")["tokens"]["de"] == german
    assert frame["tokens"].dtype == "int64"
    query = "select shard, line, dropped, copies from documents d where d.url = 'u0/31'"
    assert ask(data, query) == [("a.jsonl", 32, "filtered", 0)]


def test_the_table_has_every_column_and_may_be_read_twice(data):
    frame = data.sql("from documents where source = 'more'")
    assert list(frame) == [
        *["source", "shard", "line", "offset", "id", "num_tokens", "split", "copies", "dropped"],
        *["duplicates", "match_source", "match_shard", "match_line", "similarity"],
        *["leak_start", "leak_stop", "text_hash", "meta.lang", "meta.score", "url", "text"],
    ]
    assert frame[["url", "dropped", "match_line"]].isna().all(axis=None)
    assert ask(data, "select count(*) from documents a join documents b using (url)") == [(40,)]
    assert len(ask(data, "select d from documents d")[0][0]) == len(frame.columns)
    assert len(data.sql("describe documents")) == len(frame.columns)
    assert data.sql("select id from documents where false").columns.tolist() == ["id"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select urll from documents", "The columns of `documents`: source, shard"),
        ("select body from documents", "(?s)no column body.*under the source's `columns`"),
        ("select meta.x from documents", "There is no column meta"),
        ("select d.body from documents d", "There is no column body"),
        ("with t(a) as (select id as b from documents) select a, c from t", "no column c"),
        ("select [1].list_transform(lambda x: x), id, count(*) from documents", "GROUP BY"),
        ("select current_date, line as n, n + id from documents", "No function matches"),
        ("select range + id from documents, range(3)", "No function matches"),
        ("with t as (from documents) select nope(id) from t", "Function with name nope"),
        ("select * from train", "The only table is `documents`"),
        ("select offset from documents", "double quotes"),
        ("copy documents to 'out.csv'", "one SELECT"),
        ("select * from read_text('pyproject.toml')", "disabled"),
    ],
)
def test_a_wrong_query_is_explained_and_reaches_no_file(data, query, message):
    with pytest.raises(UsageError, match=message):
        data.sql(query)


def test_a_sort_larger_than_the_memory_limit_spills_to_a_private_folder(
    data, tmp_path_factory, monkeypatch
):
    temporary, working = tmp_path_factory.mktemp("temporary"), tmp_path_factory.mktemp("working")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.chdir(working)
    monkeypatch.setattr(sandbox, "available_cores", lambda: 1)
    monkeypatch.setattr(sandbox, "MEMORY_PER_THREAD", 2**26)
    rows = 10**6
    query = f"select n, repeat(n::text, 20) from range({rows}) t(n) order by n % 7, n desc"
    batches = answer(data, query)
    next(batches)
    numbers = next(batches)[0].to_pylist()
    (folder,) = temporary.iterdir()
    assert (folder.stat().st_mode & 0o777, any(folder.iterdir())) == (0o700, True)
    numbers += [n for batch in batches for n in batch[0].to_pylist()]
    assert numbers == sorted(range(rows), key=lambda n: (n % 7, -n))
    assert [*temporary.iterdir(), *working.iterdir()] == []


def test_the_command_prints_a_table_or_json_and_ids_stay_text(data):
    query = "select id, num_tokens from documents where source = 'more'"
    assert run_cli("sql", data.address, query).stdout.split() == [
        "id",
        "num_tokens",
        r"\x1b[2J",
        "2",
    ]
    printed = run_cli("sql", data.address, query, "--json").stdout
    assert (json.loads(printed), "\x1b" in printed) == ([{"id": "\x1b[2J", "num_tokens": 2}], False)


def test_a_version_with_no_curation_has_the_table_and_damage_is_named(tmp_path):
    plain = built(tmp_path, scored(9))
    assert ask(plain, "select split, sum(copies), max(dropped) from documents group by all") == [
        ("train", 9, None)
    ]
    next(tmp_path.glob("out/data/documents/*")).write_bytes(b"damaged")
    with pytest.raises(DatasetError, match="does not match its digest"):
        plain.sql("select count(*) from documents")
