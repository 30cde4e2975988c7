"""Finding files, dealing them to partitions, and reading JSON and text."""

import json

import pytest

from corpusops import DocumentDataset
from corpusops.errors import InputError, UsageError
from corpusops.inputs.readers import framing
from corpusops.inputs.readers.nesting import MAX_DEPTH
from tests.documents.reference import records_of
from tests.helpers import make_records, write_shard

RECORDS = [*make_records(20), {"id": "odd", "text": "a\u2028b\x85c\x0c \0"}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
FORMS = {
    "a.jsonl": "\n".join(LINES),
    "a.jsonl.zst": RECORDS,
    "a.JSON.GZ": RECORDS,
    "a.ndjson.bz2": RECORDS,
    "a.jsonl.xz": RECORDS,
    "windows.jsonl": "\ufeff" + "\r\n".join(LINES) + "\r\n",
    "blank [é].jsonl": "\n \n".join(f" {line} " for line in LINES) + "\n\n",
    "array.json": json.dumps(RECORDS),
    "indented.json.zst": json.dumps(RECORDS, indent=2),
    "misnamed.txt": RECORDS,
}


@pytest.fixture
def clusters(tmp_path):
    """Six shards, in two folders whose files have the same names."""
    parts = [make_records(5, seed) for seed in range(6)]
    for at, part in enumerate(parts):
        write_shard(tmp_path / f"c{at // 3}" / f"s{at % 3}.jsonl.zst", part)
    (tmp_path / "README.md").write_text("Not data.")
    return parts


@pytest.mark.parametrize("name", FORMS)
def test_every_form_that_a_build_takes_gives_the_same_records(tmp_path, name):
    path = write_shard(tmp_path / name, FORMS[name])
    assert records_of(DocumentDataset.read_json(path, blocksize=1000)) == RECORDS


@pytest.mark.parametrize(
    ("files", "options", "shards"),
    [
        ("", {}, [0, 1, 2, 3, 4, 5]),
        ("c1/s0.jsonl.zst", {}, [3]),
        ("*/s1.*", {}, [1, 4]),
        (["c1", "c0/s2.jsonl.zst", "c1/s0.jsonl.zst"], {}, [2, 3, 4, 5]),
        ("c{0}/s{1}.jsonl.zst", {"layout": [2, 3], "select": [None, [0, 2]]}, [0, 2, 3, 5]),
    ],
)
def test_files_are_found_as_a_recipe_finds_them(tmp_path, clusters, files, options, shards):
    places = [tmp_path / one for one in files] if isinstance(files, list) else tmp_path / files
    dataset = DocumentDataset.read_json(places, **options)
    assert records_of(dataset) == [record for at in shards for record in clusters[at]]


def test_small_files_share_a_partition(tmp_path, clusters):
    def lengths(**options):
        return DocumentDataset.read_json(tmp_path, **options).df.map_partitions(len).compute()

    largest = max(path.stat().st_size for path in tmp_path.rglob("*.zst"))
    assert list(lengths()) == [30]
    assert list(lengths(files_per_partition=4)) == [20, 10]
    assert list(lengths(blocksize=2 * largest)) == [10, 10, 10]
    assert list(lengths(blocksize="1B")) == [5] * 6


@pytest.mark.parametrize("blocksize", [64, 333, "1kB"])
def test_a_large_plain_file_is_cut_with_each_record_once(tmp_path, blocksize):
    dataset = DocumentDataset.read_json(
        write_shard(tmp_path / "a.jsonl", RECORDS), blocksize=blocksize
    )
    assert dataset.df.npartitions > 2
    assert records_of(dataset) == RECORDS


def test_file_names_tell_equal_names_apart(tmp_path, clusters):
    dataset = DocumentDataset.read_json(tmp_path, add_filename=True, columns=["text"])
    assert list(dataset.df.columns) == ["text", "file_name"]
    names = [f"c{at // 3}/s{at % 3}.jsonl.zst" for at in range(6) for _ in range(5)]
    assert list(dataset.df.file_name.compute()) == names
    named = DocumentDataset.read_json(tmp_path / "c0", add_filename="origin")
    assert records_of(named)[0] == {**clusters[0][0], "origin": "s0.jsonl.zst"}


def test_a_file_name_never_replaces_a_field(tmp_path):
    write_shard(tmp_path / "a.jsonl", [{"text": "a", "file_name": "mine"}])
    with pytest.raises(UsageError, match="field 'file_name' of its own"):
        DocumentDataset.read_json(tmp_path, add_filename=True).to_pandas()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "cut', "not valid JSON"),
        (b'{"text": "a"}{"text": "b"}', "not valid JSON"),
        (b'["text"]', "not a JSON object"),
        (b'{"text": "\xff"}', "not UTF-8"),
        (b'{"text": ' + b"[" * 100_000, "nested"),
        (b'{"text": ' + b"[" * MAX_DEPTH + b"]" * MAX_DEPTH + b"}", "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_an_error_with_its_place(tmp_path, line, reason):
    good = b'{"text": "' + b"x" * 987 + b'"}\n'
    write_shard(tmp_path / "a.jsonl.zst", good * 1500 + b"\n" + line + b"\n" + good)
    dataset = DocumentDataset.read_json(tmp_path)
    with pytest.raises(InputError, match=f"a.jsonl.zst, line 1,502, byte 1,500,001: .*{reason}"):
        len(dataset)


def test_later_chunks_of_a_file_are_read_as_the_first(tmp_path):
    def record(at):
        numbers = {"n": 2**62 + at if at % 3 else None, "score": at / 2 if at % 2 else at // 2}
        return {"text": f"é{at}" * 200, "day": "2026-12-01", "flag": at % 2 == 0, **numbers}

    records = list(map(record, range(3000)))
    write_shard(tmp_path / "a.jsonl.zst", records)
    assert records_of(DocumentDataset.read_json(tmp_path)) == records
    as_written = DocumentDataset.read_json(tmp_path, input_meta={"score": "object"})
    assert repr(records_of(as_written)[-4:]) == repr(records[-4:])
    write_shard(tmp_path / "a.jsonl.zst", [*records, {"late": 1}])
    with pytest.raises(InputError, match=r"line 3,001, byte .*'late'"):
        len(DocumentDataset.read_json(tmp_path))


def test_a_line_past_the_limit_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 2**15)
    write_shard(tmp_path / "a.jsonl", [{"text": "a"}, {"text": "b" * 2**16}])
    with pytest.raises(InputError, match=r"longer than .* at byte 14"):
        DocumentDataset.read_json(tmp_path).to_pandas()


def test_a_truncated_file_is_an_error(tmp_path):
    path = write_shard(tmp_path / "a.jsonl.zst", RECORDS)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match=r"a\.jsonl\.zst is cut short"):
        DocumentDataset.read_json(tmp_path).to_pandas()


def test_a_file_that_changes_after_listing_is_an_error(tmp_path):
    dataset = DocumentDataset.read_json(write_shard(tmp_path / "a.jsonl", RECORDS))
    write_shard(tmp_path / "a.jsonl", RECORDS[:3])
    with pytest.raises(InputError, match="changed"):
        len(dataset)
    assert len(DocumentDataset.read_json(tmp_path)) == 3


def test_files_with_no_records_are_no_obstacle(tmp_path):
    for at in range(20):
        write_shard(tmp_path / f"{at:02}.jsonl.zst", [])
    nothing = DocumentDataset.read_json(tmp_path)
    assert len(nothing.df[nothing.df.text.str.len() > 0]) == 0
    write_shard(tmp_path / "last.jsonl", RECORDS)
    assert records_of(DocumentDataset.read_json(tmp_path, files_per_partition=7)) == RECORDS


@pytest.mark.parametrize(
    ("document", "texts"),
    [("line", ["a", "b", "", "c"]), ("paragraph", ["a\nb", "c"]), ("file", ["a\nb\n\nc\n"])],
)
def test_plain_text_has_the_documents_of_a_build(tmp_path, document, texts):
    write_shard(tmp_path / "book.txt.gz", "a\r\nb\n\nc\n")
    assert list(DocumentDataset.read_text(tmp_path, document).to_pandas().text) == texts


def test_text_that_is_not_utf8_is_an_error(tmp_path):
    write_shard(tmp_path / "book.txt", b"fine\n\xe9\n")
    with pytest.raises(InputError, match="line 2, byte 5: the record is not UTF-8"):
        len(DocumentDataset.read_text(tmp_path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files_per_partition": 1, "blocksize": 5}, "not both"),
        ({"files_per_partition": 0}, "1 or more"),
        ({"blocksize": "huge"}, "64MiB"),
        ({"columns": ["txet"]}, "Did you mean 'text'.*input_meta"),
        ({"input_meta": {"id": "whole"}}, "input_meta must give"),
        ({"input_meta": "dict(id='str')"}, "input_meta must give"),
        ({"backend": "panda"}, "Did you mean 'pandas'"),
        ({"select": [0]}, "go with `template`"),
    ],
)
def test_a_wrong_argument_is_named(tmp_path, clusters, options, message):
    with pytest.raises(UsageError, match=message):
        DocumentDataset.read_json(tmp_path, **options)


def test_no_files_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no file that matches"):
        DocumentDataset.read_json(tmp_path / "*.jsonl")
    with pytest.raises(UsageError, match="input_files is empty"):
        DocumentDataset.read_json([])
