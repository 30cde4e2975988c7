"""`text` and `text_hash` in `sql`."""

import json
import shutil

import duckdb
import pyarrow as pa
import pytest
from xxhash import xxh3_64_hexdigest

import corpusops
from corpusops.errors import DatasetError
from corpusops.reader.table.query import sql
from corpusops.reader.table.texts import DocumentTexts
from tests.curation.building import ask, built, scored
from tests.helpers import run_cli, write_shard, write_tokenizer

RECORDS = [one | {"edu": at * 37 % 300} for at, one in enumerate(scored(300))]
TEXTS = ["Hello,  World!\n", " leading space", "café 語 😀\0", "a </s> b <s>", "\ttab\r\n", "ǅ ▁ x"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    web = {"columns": ["edu"], "where": "edu >= 30"}
    data = built(folder, RECORDS, web, segment_bytes=5000)
    shutil.rmtree(folder / "in")
    return data


@pytest.fixture
def decoded(monkeypatch):
    counts, read = [], DocumentTexts.read
    monkeypatch.setattr(DocumentTexts, "read", lambda s, at: counts.append(len(at)) or read(s, at))
    return counts


def test_every_document_has_its_text_and_hash_with_the_shard_gone(data):
    expected = [(one["text"], xxh3_64_hexdigest(one["text"].encode())) for one in RECORDS]
    assert ask(data, "select text, text_hash from documents") == expected
    assert ask(data, "select count(text) from documents where dropped = 'filtered'") == [(30,)]


@pytest.mark.parametrize(
    ("query", "most"),
    [
        ("select id, left(text, 9) from documents where edu between 50 and 99 limit 5", 5),
        ("select id || TEXT, edu * 2 as twice from documents order by twice desc limit 5", 5),
        ("select * from documents order by edu limit 5 offset 3", 5),
        ("with t as (select text, edu from documents order by 2 limit 5) from t order by 1", 5),
        ("select text from documents where text ~ '.*e.*' and edu * 2 < 10", 10),
        ("select text from documents qualify rank() over (order by edu) <= 5 order by id", 5),
        (
            "select a.text, b.text from documents a left join documents b on a.edu = b.line "
            "where a.edu < 5 order by a.edu",
            10,
        ),
        ("select count(*), max(edu) from documents", 0),
        ("select text from documents order by edu", 300),
        ("select upper(text) as t from documents order by t desc limit 5", None),
        ("select distinct left(text, 3) from documents order by 1", None),
        ("select left(text, 3), count(*) from documents group by all order by 1", None),
        ("select max(text) from documents limit 1", None),
        ("select lag(text) over (order by edu), text from documents order by edu limit 5", None),
        ("select unnest(split(text, ' ')) from documents where edu = 3", None),
        ("select list_transform([text], lambda line: line || id) from documents limit 2", None),
        ("select d::text, text from documents d order by edu limit 2", None),
        ("select * from documents a join documents b using (edu) order by edu limit 2", None),
        ("select * exclude (id) from documents order by edu limit 2", None),
        ("select text from (select * replace (id as text) from documents) limit 2", None),
    ],
)
def test_a_query_gives_what_a_plain_table_would_and_decodes_few_rows(data, decoded, query, most):
    documents = sql(data, "from documents")
    decoded.clear()
    found = sql(data, query)
    expected = duckdb.from_arrow(documents).query("documents", query).to_arrow_table()
    assert found.column_names == expected.column_names
    assert [one.to_pylist() for one in found] == [one.to_pylist() for one in expected]
    assert most is None or sum(decoded) <= most


@pytest.mark.parametrize("ending", ["order by random() limit 5", "using sample 5"])
def test_a_sample_decodes_only_its_own_rows(data, decoded, ending):
    found = ask(data, f"select line, text from documents {ending}")
    assert [text for _, text in found] == [RECORDS[line - 1]["text"] for line, _ in found]
    assert sum(decoded) == 5


def test_an_integer_past_64_bits_stays_exact(data):
    query = "select sum(hash(id)) as large, sum(edu) as small from documents"
    large = sum(one for (one,) in ask(data, "select hash(id) from documents"))
    assert ask(data, query) == [(large, 44850)]
    assert sql(data, query).schema.field("small").type == pa.int64()
    assert ask(data, "select 1, (2 ** 127)::uhugeint") == [(1, str(2**127))]
    printed = run_cli("sql", data.address, query, "--json").stdout
    assert json.loads(printed) == [{"large": large, "small": 44850}]


def tokenizer_of(folder, kind):
    path = write_tokenizer(folder / "own.json")
    content = json.loads(path.read_text())
    vocab = content["model"]["vocab"]
    if kind == "lower":
        content["normalizer"] = {"type": "Lowercase"}
    elif kind == "wordpiece":
        vocab |= {f"##{one}": len(vocab) + at for at, one in enumerate(list(vocab))}
        content["model"] = {"type": "WordPiece", "vocab": vocab, "unk_token": "<unk>"}
        content["model"] |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 99}
        content["pre_tokenizer"] = {"type": "BertPreTokenizer"}
        content["decoder"] = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    else:
        vocab |= {"▁": len(vocab)} | {f"<0x{at:02X}>": len(vocab) + 1 + at for at in range(256)}
        space = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        steps = [{"type": "Prepend", "prepend": "▁"}, space]
        content["normalizer"] = {"type": "Sequence", "normalizers": steps}
        content["model"]["byte_fallback"] = True
    path.write_text(json.dumps(content))
    return path.name


@pytest.mark.parametrize("kind", ["lower", "wordpiece", "sentencepiece"])
def test_what_tokens_cannot_give_back_is_read_from_the_shard_or_refused(tmp_path, kind):
    old, new = tmp_path / "old", tmp_path / "new"
    write_shard(old / "in/a.jsonl.zst", [{"text": text} for text in TEXTS])
    built(old, tokenizer=tokenizer_of(old, kind), segment_bytes=60)
    data = corpusops.load(old.rename(new) / "out")
    assert data.sql("select text from documents order by line desc").text.tolist() == TEXTS[::-1]
    write_shard(new / "in/a.jsonl.zst", [{"text": text.replace("x", "y")} for text in TEXTS])
    with pytest.raises(DatasetError, match="do not give its text back"):
        data.sql("select text from documents")
    shutil.rmtree(new / "in")
    with pytest.raises(DatasetError, match="do not give its text back"):
        data.sql("select text from documents")
    if kind == "sentencepiece":
        assert data.sql("select text from documents where line < 6").text.tolist() == TEXTS[:5]


def test_the_text_is_the_edited_one_and_never_the_shards_own(tmp_path):
    (tmp_path / "clean.py").write_text("redact = lambda all: [t.replace('Ann', 'X') for t in all]")
    records = [{"text": "Ann is here"}, {"text": "Ann has a ☃"}]
    data = built(tmp_path, records, {"edit": "clean.py:redact"})
    assert ask(data, "select text from documents limit 1") == [("X is here",)]
    with pytest.raises(DatasetError, match="went through `edit`"):
        data.sql("select text from documents")
