"""CSV and TSV: every cell is text, and what could be misread is refused."""

import csv
import io
import random

import pytest

import corpusops
from corpusops.errors import InputError, RecipeError, UsageError
from corpusops.inputs.readers import csv_shard, framing
from tests.helpers import write_shard
from tests.inputs.building import assert_holds, build, counts, documents, rejects

ROWS = 'id,text\n1,"Salt, then pepper."\n2,"Two\nlines."\n3,last\n'
TEXTS = ["Salt, then pepper.", "Two\nlines.", "last"]


def test_a_quoted_cell_holds_delimiters_and_line_ends(tmp_path):
    build(tmp_path, {"rows.csv": ROWS})
    assert_holds(tmp_path, TEXTS)
    assert documents(tmp_path, "id", "line", "offset") == [("1", 2, 8), ("2", 3, 31), ("3", 5, 46)]


def test_text_stays_text(tmp_path):
    texts = ["007", "NA", "null", "1e3", "true", "2026-01-02", " padded ", "\ufeffmark", "a\0b"]
    build(tmp_path, {"a.csv.gz": "text,id\n" + "".join(f"{one},{one}\n" for one in texts) + ",\n"})
    assert documents(tmp_path, "id") == [(text,) for text in texts]
    assert counts(tmp_path).empty == 1
    assert [row["text"] for row in corpusops.stream(tmp_path / "in")] == [*texts, ""]


@pytest.mark.parametrize(
    ("name", "delimiter", "source"),
    [
        ("a.tsv", "\t", {}),
        ("a.csv", ";", {"delimiter": ";"}),
        ("a.txt", "|", {"delimiter": "|"}),
        ("a.dat", "\t", {"format": "tsv"}),
    ],
)
def test_the_delimiter_follows_the_ending_or_the_recipe(tmp_path, name, delimiter, source):
    build(tmp_path, {name: f"id{delimiter}text\n1{delimiter}a, b\n"}, source)
    assert_holds(tmp_path, ["a, b"])


@pytest.mark.parametrize("delimiter", ["\\t", '"', "\n", "§"])
def test_a_delimiter_that_cannot_divide_cells_is_refused(tmp_path, delimiter):
    with pytest.raises(RecipeError, match="one ASCII character"):
        build(tmp_path, {"a.csv": ROWS}, {"delimiter": delimiter})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ROWS + '4,"cut', "never closed"),
        ("text,text\na,b\n", "two columns named 'text'"),
        ('id,text\r1,"a\nb"\r', "CR alone"),
    ],
)
def test_a_fault_of_the_whole_file_stops_the_build(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, {"a.csv": content}, max_rejected=1)


def test_a_bad_row_is_rejected_with_its_reason_and_its_neighbours_kept(tmp_path):
    content = b'id,text\n1,a\n2\n3,"b" c\n4,\xe9\n5,d\re\n\xef\xbb\xbfid,text\n6,f\n'
    build(tmp_path, {"a.csv": content}, max_rejected=1)
    assert_holds(tmp_path, ["a", "f"])
    reasons = [csv_shard.WRONG_CELLS, csv_shard.BAD_QUOTE, "not UTF-8", csv_shard.BAD_CR]
    found = [(line, reason) for _, line, _, reason in rejects(tmp_path)]
    assert found == list(enumerate([*reasons, csv_shard.HEADER_AGAIN], 3))
    with pytest.raises(InputError, match=r"a\.csv, line 3: a row with more or fewer"):
        list(corpusops.stream(tmp_path / "in"))


def test_columns_with_no_name_keep_their_cells(tmp_path):
    (row,) = corpusops.stream(write_shard(tmp_path / "a.csv", ",text,\n0,a,b\n"))
    assert (row["Unnamed: 0"], row["text"], row["Unnamed: 2"]) == ("0", "a", "b")


def test_document_still_reads_a_csv_file_as_plain_text(tmp_path):
    build(tmp_path, {"a.csv": "id,text\n1,a\n"}, {"document": "line"})
    assert_holds(tmp_path, ["id,text", "1,a"])


def test_a_stream_resumes_and_refuses_another_delimiter(tmp_path):
    shard = write_shard(tmp_path / "a.csv", ROWS)
    rows = list(corpusops.stream(shard))
    assert [(row["id"], row["text"]) for row in rows] == list(zip("123", TEXTS, strict=True))
    assert list(corpusops.stream(shard, start=rows[0]["file_loc"])) == rows[1:]
    with pytest.raises(UsageError, match="no file_loc"):
        corpusops.stream(shard, delimiter=";", start=rows[0]["file_loc"])


def test_random_bytes_read_as_pythons_strict_reader_does_or_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "CHUNK_BYTES", 7)
    rng, read = random.Random(0), 0
    for _ in range(200):
        cells = ["".join(rng.choices('""",\nxx', k=rng.randint(0, 4))) for _ in range(4)]
        content = "a,b\n{},{}\n{},{}\n".format(*cells)
        try:
            wanted = list(filter(None, csv.reader(io.StringIO(content), strict=True)))[1:]
        except csv.Error:
            wanted = [[]]
        rows = corpusops.stream(write_shard(tmp_path / "a.csv", content))
        if all(len(row) == 2 for row in wanted):
            assert [[row["a"], row["b"]] for row in rows] == wanted, content
            read += 1
        else:
            with pytest.raises(InputError):
                list(rows)
    assert 10 < read < 190


UNQUOTED = ['"It opens', "a row between", 'a disk of 5"', '"Whole"', '"Hello," she said']


@pytest.mark.parametrize("texts", [UNQUOTED[:3], UNQUOTED[:2], UNQUOTED[3:]])
def test_tsv_that_was_written_with_no_quoting_stops_and_asks(tmp_path, texts):
    content = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    with pytest.raises(InputError, match="quotes: text"):
        build(tmp_path, {"a.tsv": content.encode()}, max_rejected=1)
    build(tmp_path, {}, {"quotes": "text"})
    assert_holds(tmp_path, texts)
    rows = corpusops.stream(tmp_path / "in", quotes="text")
    assert [row["text"] for row in rows] == texts


def test_quotes_is_refused_where_there_is_no_table(tmp_path):
    with pytest.raises(InputError, match="has `quotes`, and no CSV file"):
        build(tmp_path, {"a.txt": b"a\tb\n"}, {"quotes": "text"})


def test_quoted_tsv_keeps_its_lines_and_tabs(tmp_path):
    build(tmp_path, {"a.tsv": b'id\ttext\n1\t"if a:\n\tb"\n2\t"two\nlines"\n'})
    assert_holds(tmp_path, ["if a:\n\tb", "two\nlines"])
    tmp_path /= "chosen"
    build(tmp_path, {"a.tsv": b'id\ttext\n1\t"a\nb\tc"\n2\td\n'}, {"quotes": "parse"})
    assert_holds(tmp_path, ["a\nb\tc", "d"])
