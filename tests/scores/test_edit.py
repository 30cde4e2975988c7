"""`edit`, which rewrites texts before they are tokenized."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import RecipeError
from tests.curation.building import UNCHECKED, ask, built, recipe_of
from tests.helpers import ROOT, char_ids, run_cli, tokens_of, write_shard

RECORDS = [
    {"id": "a", "head": "To", "body": "Write to jo.e+x@mail.example.org today."},
    {"id": "b", "head": "", "body": ""},
    {"id": "c", "head": "", "body": "Please enable JavaScript."},
    {"id": "d", "head": "On", "body": "Menu\nThis line is a whole sentence.\nShare"},
]


@pytest.fixture(autouse=True)
def examples(tmp_path):
    shutil.copy(ROOT / "examples/clean.py", tmp_path)


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(("text", "head"), [("body", ""), ("{head} {body}", "To ")])
def test_where_and_scores_see_the_edited_text_in_ingest_and_after(tmp_path, table, text, head):
    if table:
        (tmp_path / "in").mkdir()
        pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "in/a.parquet")
    else:
        write_shard(tmp_path / "in/a.jsonl", RECORDS)
    web = {"text": text, "edit": "clean.py:mask_emails"}
    for pattern in ("%email@example.com%", "%to email@%"):
        data = built(tmp_path, None, web | {"where": f"text like '{pattern}'"}, checks=UNCHECKED)
        assert tokens_of(data) == char_ids([expected := f"{head}Write to email@example.com today."])
    (tmp_path / "echo.py").write_text("same = list")
    data = built(tmp_path, None, web | {"scores": {"seen": "echo.py:same"}}, checks=UNCHECKED)
    assert ask(data, "select seen from documents where id = 'a'") == [(expected,)]


def test_an_emptied_text_is_an_empty_record_and_traces_lead_to_the_source_line(tmp_path):
    data = built(tmp_path, RECORDS, {"text": "body", "edit": "clean.py:drop_lines"})
    assert ask(data, "select id, line from documents") == [("a", 1), ("d", 4)]
    assert tokens_of(data) == char_ids([RECORDS[0]["body"], "This line is a whole sentence."])
    assert (data.manifest.counts.records, data.manifest.counts.empty) == (4, 2)
    assert data.manifest.sources[0].reading["edit"].startswith("clean.py:drop_lines@")
    assert "web/a.jsonl, line 4" in run_cli("trace", tmp_path / "out", "--block", "0").stdout


def test_a_changed_file_tokenizes_only_its_own_source_again(tmp_path):
    write_shard(tmp_path / "other/a.jsonl", [{"text": "Left alone"}])
    sources = {"web": {"files": "in", "text": "body", "edit": "clean.py:mask_emails"}}
    recipe = recipe_of(tmp_path, RECORDS, sources=sources | {"other": {"files": "other"}})
    assert [corpusops.build(recipe, workers=1).segments_built for _ in range(2)] == [2, 0]
    (tmp_path / "clean.py").write_text("def mask_emails(texts): return map(str.upper, texts)")
    assert corpusops.build(recipe, workers=1).segments_built == 1
    assert tokens_of(corpusops.load(recipe))[:5] == char_ids(["WRITE"])[:5]


@pytest.mark.parametrize(
    ("wrong", "message"), [("None", "gives None"), ("'\\ud800'", "surrogates"), ("1 / 0", "Zero")]
)
def test_a_failure_names_its_line_in_a_later_segment(tmp_path, wrong, message):
    (tmp_path / "e.py").write_text(
        f"f = lambda texts: [{wrong} if t == '9000' else t for t in texts]"
    )
    records = [{"text": str(n)} for n in range(1, 9100)]
    recipe = recipe_of(tmp_path, records, {"edit": "e.py:f"}, segment_bytes=50_000)
    with pytest.raises(RecipeError, match=rf"e.py:f fails on \S+a.jsonl at line 9000: .*{message}"):
        corpusops.build(recipe, workers=2)


def test_a_chat_source_takes_no_edit(tmp_path):
    with pytest.raises(RecipeError, match="a chat source takes none"):
        built(tmp_path, RECORDS, {"messages": "m", "edit": "clean.py:mask_emails"})
