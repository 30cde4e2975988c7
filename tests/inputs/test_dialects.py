"""Files as they are published: other delimiters, headers, escapes, encodings and keyed lists."""

import csv
import io
import json
import random

import pytest

import corpusops
from corpusops.errors import CorpusOpsError, InputError, RecipeError
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers import framing, nesting
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.source import Source
from tests.helpers import write_shard
from tests.inputs.building import arrow, assert_holds, build, counts, documents

TEXTS = ["Salt, then; pepper.", "Two\nlines in a café.", "last"]
ROWS = [[f"r{at}", text, str(at)] for at, text in enumerate(TEXTS)]
NAMES = ["id", "text", "n"]
BACKSLASH = {"escapechar": "\\", "doublequote": False}


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "source"),
    [
        (table([NAMES, *ROWS], delimiter=";"), {}),
        (table([NAMES, *ROWS], delimiter="\t"), {}),
        (table([["ID", " Text ", "N"], *ROWS], delimiter="|"), {}),
        (table([["id", "text", " N"], *ROWS]), {}),
        (table([["My export", "", ""], ["Made on 4 May"], [], NAMES, *ROWS], delimiter=";"), {}),
        ("\ufeffsep=:\r\n" + table([NAMES, *ROWS], delimiter=":"), {}),
        ("\ufeff" + table(ROWS, quoting=csv.QUOTE_ALL), {"header": NAMES}),
        (table(ROWS, delimiter=";"), {"header": NAMES}),
        (table([["ID", "Text", "N"], *ROWS]), {"header": NAMES}),
        (table([NAMES, *ROWS], delimiter="\t").encode("utf-16"), {"encoding": "utf-16"}),
        (table(ROWS).encode("cp1252"), {"encoding": "cp1252", "header": NAMES}),
    ],
)
def test_each_form_gives_the_documents_and_columns_of_the_clean_file(tmp_path, content, source):
    build(tmp_path, {"a.csv": content}, source | {"where": "n::int < 2", "columns": ["n"]})
    assert_holds(tmp_path, TEXTS[:2])
    assert documents(tmp_path, "id") == [("r0",), ("r1",)]
    assert counts(tmp_path).records == 3


def test_a_header_that_fits_as_it_is_keeps_the_ids_that_it_gave(tmp_path):
    build(tmp_path, {"a.csv": "ID,text\n7,a\n"})
    assert documents(tmp_path, "id") == [(None,)]


@pytest.mark.parametrize(
    ("name", "content", "source", "key"),
    [
        ("a.csv", "a;TEXT;b,Text\n1;2;3,4\n", {}, "`delimiter`"),
        ("a.csv", "id;body\n1;a\n", {}, "starts 'id;body'.*`delimiter`"),
        ("a.csv", 'id, text\n1, "hello"\n', {}, "space before a cell"),
        ("a.csv", "Text,TEXT\na,b\n", {}, "`text`"),
        ("a.csv", "body,kind\nlost,image\nhello,text\nmore,image\n", {}, "`text`"),
        ("a.csv", "body\nlost\ntext\nmore\n", {}, "`text`"),
        ("a.csv", "Which?,east,west\nWhy?,up,down\n", {}, "`header`"),
        ("a.csv", "Which?,A,A\n", {}, "`header`"),
        ("a.csv", "a,b,c\n", {"header": ["id", "text"]}, "`header`"),
        ("a.csv", "1;a, b\n2;c, d\n", {"header": ["id", "text"]}, "`delimiter`"),
        ("a.csv", "text\ncafé\n".encode("cp1252"), {}, "`encoding`"),
        ("a.csv", "text\nhello\n".encode("utf-16"), {}, "`encoding"),
        ("a.csv", "text\nhello\n".encode("utf-16"), {"encoding": "cp1252"}, "`encoding"),
        ("a.csv", "text\nhello".encode("utf-16")[:-1], {"encoding": "utf-16"}, "`encoding`"),
        ("a.csv", "text\ncafé\n", {"encoding": "cp1252"}, "is UTF-8"),
        ("a.csv", "text\na\n", {"encoding": "base64"}, "`encoding`"),
        ("a.csv", "text\na\n", {"escape": "\\\\"}, "`escape`"),
        ("a.csv", 'text,n\n"she said \\"hi\\", then left",1\n', {}, "`escape"),
        ("a.csv", 'text\n"she said \\"\nand left"\n', {}, "`escape"),
        ("a.csv", 'text\n"a disk of 5\\""\n', {}, "`escape"),
        ("a.json", json.dumps({"examples": [{"text": "a"}]}), {}, "`records`"),
        ("a.json", json.dumps({"examples": [{"text": "a"}]}, indent=1), {}, "`records`.*examples"),
        ("a.json", json.dumps({"data": [{"text": "a"}]}), {"records": "rows"}, "`records`.*data"),
        ("a.json", '{"a": [{"text": "a"}]}\n' * 2, {"records": "a"}, "not one whole JSON value"),
        ("a.json", '{"a": [{"text": "a"}], "b": "cu', {"records": "a"}, "not one whole JSON value"),
        ("a.jsonl", [{"text": ["a", "b"]}], {}, "in braces"),
        ("a.jsonl", [{"text": "a"}], {"header": ["text"]}, "`header`, and no CSV"),
    ],
)
def test_a_file_in_doubt_stops_and_names_the_key(tmp_path, name, content, source, key):
    for limit in (0, 1):
        with pytest.raises(CorpusOpsError, match=key) as stop:
            build(tmp_path, {name: content}, source, max_rejected=limit)
        assert "raise max_rejected" not in str(stop.value)


def test_backslash_escapes_are_read_right_with_the_key_and_never_in_fragments(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(framing, "CHUNK_BYTES", 7)
    rng = random.Random(0)
    for _ in range(200):
        alphabet = '"",\nxx' + rng.choice(["", "\\"])
        texts = ["x" + "".join(rng.choices(alphabet, k=rng.randint(0, 4))) for _ in range(3)]
        content = table([["text"], *zip(texts)], quoting=csv.QUOTE_ALL, **BACKSLASH)
        shard = write_shard(tmp_path / "a.csv", content)
        assert [row["text"] for row in corpusops.stream(shard, escape="\\")] == texts, content
        if '"' in "".join(texts):
            source = Source(files=str(shard))
            opened = open_shard(list_shards("web", source)[0], source)
            with pytest.raises(InputError, match="`escape"), opened as reader:
                list(reader.chunks())


def test_a_backslash_that_escapes_nothing_stays(tmp_path):
    build(tmp_path, {"a.csv": 'text\n"C:\\new \\"a\\" \\\\"\n'}, {"escape": "\\"})
    assert_holds(tmp_path, ['C:\\new "a" \\'])


def test_doubled_quotes_after_a_backslash_need_no_key(tmp_path):
    texts = ["C:\\dir\\", 'print("\\"a\\", b")', '\\"\n']
    build(tmp_path, {"a.csv": table([["text"], *zip(texts)], quoting=csv.QUOTE_ALL)})
    assert_holds(tmp_path, texts)


def forms(texts):
    """A name, its settings, what comes first, each record, and what comes last."""
    objects = [json.dumps({"text": text}, ensure_ascii=False) for text in texts]
    rows = [table([[text, "1"]], quoting=csv.QUOTE_ALL, **BACKSLASH) for text in texts]
    start = '{"café": {"rows": [1]}, "other": ["rows"],\n "rows": [\n'
    listed = [*(one + ",\n" for one in objects[:-1]), objects[-1]]
    return {
        "lines": ("a.jsonl", {}, "", [one + "\n" for one in objects], ""),
        "keyed": ("a.json", {"records": "rows"}, start, listed, '],\n"é": [{"text": "no"}, 2]}\n'),
        "titled": ("a.csv.gz", {"escape": "\\"}, "Café\r\n\r\nTEXT,n\r\n", rows, ""),
        "bare": ("a.csv", {"escape": "\\", "header": ["text", "n"]}, "", rows, ""),
        "text": ("a.txt", {"separator": "€€"}, "", [text + "€€" for text in texts], ""),
    }


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("form", forms(["a"]))
def test_lines_and_offsets_are_the_files_own(tmp_path, monkeypatch, form, encoding):
    monkeypatch.setattr(framing, "CHUNK_BYTES", 50)
    monkeypatch.setattr(nesting, "_BLOCK", 64)
    rng = random.Random(form)
    texts = [f"{at} " + "".join(rng.choices('é"\\,]\nab', k=60)) + "." for at in range(60)]
    name, source, before, records, after = forms(texts)[form]
    places = []
    for record in records:
        places.append((before.count("\n") + 1, len(before.encode(encoding)) if before else 0))
        before += record
    source |= {"encoding": encoding}
    shards = {name: (before + after).encode(encoding)}
    build(tmp_path, shards, source, workers=2 if encoding == "utf-16" else 1, segment_bytes=1024)
    assert_holds(tmp_path, texts)
    assert documents(tmp_path, "line", "offset") == places
    # A new rule reads the shard again, and finds each document by its offset.
    build(tmp_path, {}, source | {"where": "text not like '7 %'"}, segment_bytes=1024)
    assert_holds(tmp_path, texts[:7] + texts[8:])
    rows = list(corpusops.stream(tmp_path / "in", **source))
    assert (
        list(corpusops.stream(tmp_path / "in", start=rows[30]["file_loc"], **source)) == rows[31:]
    )


def test_only_segments_whose_rejects_may_now_be_read_are_made_again(tmp_path):
    good = b'{"text": "a"}\n'
    shards = {"clean.jsonl": good, "broken.jsonl": good + b'{"te\n', "list.jsonl": good + b"{}\n"}
    shards["table.csv"] = b"text,n\na,1\nb\n"
    build(tmp_path, shards, joined := {"text": "{text}"}, max_rejected=1)
    assert build(tmp_path, {}, joined, max_rejected=1).segments_built == 0
    for path in (tmp_path / "out").rglob("*.json"):
        if b'"readers"' in path.read_bytes():
            path.write_bytes(path.read_bytes().replace(b'"readers":1', b'"readers":0'))
    assert build(tmp_path, {}, joined, max_rejected=1).segments_built == 2
    assert build(tmp_path, {}, joined, max_rejected=1).segments_built == 0


def test_the_splits_in_a_cache_of_datasets_are_not_read_as_one(tmp_path):
    shards = {
        f"my-data-{name}.arrow": arrow({"text": [name[:5]]}, stream=True)
        for name in ("test", "train-00000-of-00002", "train-00001-of-00002")
    }
    with pytest.raises(InputError, match="splits in a cache") as stop:
        build(tmp_path, shards | {"dataset_info.json": "{}"})
    build(tmp_path, {}, {"files": str(stop.value).split()[-1]})
    assert_holds(tmp_path, ["train", "train"])


def test_an_exclusion_list_may_have_semicolons_and_capitals(tmp_path):
    write_shard(tmp_path / "list.csv", "Why;ID\nasked;r1\n")
    build(tmp_path, {"a.csv": table([NAMES, *ROWS])}, curate={"exclude": "list.csv"})
    assert_holds(tmp_path, TEXTS[::2])


def test_an_unknown_key_is_offered_the_nearest_few(tmp_path):
    with pytest.raises(RecipeError, match=r"The nearest keys are \w+, \w+, \w+\. "):
        build(tmp_path, {}, {"skip_header_rows": 1})
