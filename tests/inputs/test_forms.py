"""The many ways of saving a shard, each of which gives the documents of the clean file."""

import gzip
import io
import json
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pyzstd

from corpusops.inputs.readers.framing import BOM
from tests.helpers import COMPRESSORS
from tests.inputs.building import assert_holds, build, counts, documents, line, parquet

TEXTS = ["one", "café\u2028two\x85three\x0c", 'a "quote", [a] {b} \\', "語 😀\nlast"]
RECORDS = [{"id": f"n{at}", "text": text} for at, text in enumerate(TEXTS)]
LINES = [json.dumps(record, ensure_ascii=False).encode() for record in RECORDS]
CLEAN = b"\n".join(LINES) + b"\n"


def each_line(change):
    return b"".join(change(one) + b"\n" for one in LINES)


def with_field(value):
    return each_line(lambda one: b'{"other": ' + value + b", " + one[1:])


JSON_FORMS = {
    "clean": CLEAN,
    "bom": BOM + CLEAN,
    "bom on each line, as from cat": each_line(lambda one: BOM + one),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "no final newline": CLEAN[:-1],
    "blank lines": b"\n\n" + CLEAN.replace(b"\n", b"\n\n \t\n\r\n"),
    "raw form feed": CLEAN.replace(b"\\f", b"\f"),
    "escapes": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "key order": [dict(reversed(record.items())) for record in RECORDS],
    "padded": each_line(lambda one: b" \t" + one + b"  "),
    "nan": with_field(b"NaN"),
    "infinity": with_field(b"[Infinity, -Infinity, 1e999]"),
    "huge integer": with_field(b"9" * 5000),
    "huge integer beside nan": with_field(b"[NaN, " + b"9" * 5000 + b"]"),
    "lone surrogate elsewhere": with_field(b'"\\ud800"'),
    "compact array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False) + "\n",
    "array from Windows": BOM + json.dumps(RECORDS, indent=1).replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_saved_in_any_way_gives_the_clean_documents(tmp_path, form):
    result = build(tmp_path, {"a.json": JSON_FORMS[form]}, segment_bytes=100)
    assert_holds(tmp_path, TEXTS)
    assert documents(tmp_path, "id") == [(record["id"],) for record in RECORDS]
    assert (result.empty, result.rejected, counts(tmp_path).repaired) == (0, 0, 0)


def test_a_file_named_as_lines_is_an_array_only_if_its_first_line_is_a_bracket(tmp_path):
    shards = {"a.jsonl": JSON_FORMS["indented array"], "b.jsonl": b"[1]\n" + CLEAN}
    assert build(tmp_path, shards, max_rejected=0.5).rejected == 1
    assert_holds(tmp_path, TEXTS * 2)


def test_every_ending_is_read_in_either_case(tmp_path):
    codecs = {"": bytes, ".zstd": COMPRESSORS[".zst"], **COMPRESSORS}
    (tmp_path / "in").mkdir()
    for at, case in enumerate((str.lower, str.upper)):
        for kind in (".jsonl", ".json", ".ndjson"):
            for ending, compress in codecs.items():
                (tmp_path / "in" / case(f"{at}-{ending[1:]}{kind}{ending}")).write_bytes(
                    compress(CLEAN)
                )
    assert build(tmp_path, {}).shards == 36
    assert_holds(tmp_path, TEXTS * 36)


def in_pieces(compress, size, between=b""):
    return between.join(compress(CLEAN[at : at + size]) for at in range(0, len(CLEAN), size))


def long_window():
    compressor = pyzstd.ZstdCompressor({pyzstd.CParameter.windowLog: 31})
    return compressor.compress(CLEAN) + compressor.flush()


SKIPPABLE = struct.pack("<II", 0x184D2A50, 3) + b"abc"
FRAMES = {
    "many.jsonl.zst": lambda: in_pieces(pyzstd.compress, 7),
    "skippable.jsonl.zst": lambda: (
        SKIPPABLE + in_pieces(pyzstd.compress, 50, SKIPPABLE) + SKIPPABLE
    ),
    "long.jsonl.zst": long_window,
    "many.jsonl.gz": lambda: in_pieces(gzip.compress, 7, gzip.compress(b"")),
    "many.jsonl.bz2": lambda: in_pieces(COMPRESSORS[".bz2"], 50),
    "padded.jsonl.xz": lambda: in_pieces(COMPRESSORS[".xz"], 50, bytes(8)) + bytes(4),
}


@pytest.mark.parametrize("name", FRAMES)
def test_all_frames_of_a_compressed_file_are_read(tmp_path, name):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(FRAMES[name]())
    build(tmp_path, {})
    assert_holds(tmp_path, TEXTS)


def test_ids_of_any_type_are_kept_as_text(tmp_path):
    shard = line("a", id=7) + line("b", id=None) + line("c") + line("d", id=2**70)
    build(tmp_path, {"a.jsonl": shard, "b.parquet": parquet({"text": ["e"], "id": [b"\xff\0"]})})
    assert documents(tmp_path, "id") == [("7",), (None,), (None,), (str(2**70),), ("ff00",)]


def test_dotted_names_reach_into_objects_or_name_a_key(tmp_path):
    records = [
        {"doc": {"body": "a"}, "meta": {"url": "u"}},
        {"doc": {"body": "b"}},
        {"doc.body": "c", "meta.url": "v"},
    ]
    build(tmp_path, {"a.jsonl": records}, {"text": "doc.body", "id": "meta.url"})
    assert_holds(tmp_path, ["a", "b", "c"])
    assert documents(tmp_path, "id") == [("u",), (None,), ("v",)]


def with_empty_groups():
    table, file = pa.table({"text": TEXTS}), io.BytesIO()
    with pq.ParquetWriter(file, table.schema) as writer:
        for start, rows in [(0, 0), (0, 3), (3, 0), (3, 1), (4, 0)]:
            writer.write_table(table.slice(start, rows))
    return file.getvalue()


PARQUET_FORMS = {
    "string": lambda: parquet({"text": TEXTS, "other": range(4)}),
    "large string": lambda: parquet({"text": pa.array(TEXTS, pa.large_string())}),
    "string view": lambda: parquet({"text": pa.array(TEXTS, pa.string_view())}),
    "binary": lambda: parquet({"text": [text.encode() for text in TEXTS]}),
    "dictionary": lambda: parquet({"text": pa.array(TEXTS).dictionary_encode()}),
    "nested": lambda: parquet({"doc": [{"n": 1, "body": text} for text in TEXTS]}),
    "many row groups": lambda: parquet({"text": TEXTS}, row_group_size=1),
    "empty row groups": with_empty_groups,
}


@pytest.mark.parametrize("form", PARQUET_FORMS)
def test_parquet_of_any_column_type_gives_the_clean_documents(tmp_path, form):
    source = {"text": "doc.body"} if form == "nested" else {}
    build(tmp_path, {"a.parquet": PARQUET_FORMS[form]()}, source, segment_bytes=50)
    assert_holds(tmp_path, TEXTS)
    assert documents(tmp_path, "line", "offset") == [(1, 0), (2, 1), (3, 2), (4, 3)]


BOOK = "One é\n  two \n\n \t\n\nThree\u2028four\x0c.\n"
BOOK_DOCUMENTS = {
    "line": ["One é", "  two ", "Three\u2028four\x0c."],
    "paragraph": ["One é\n  two ", "Three\u2028four\x0c."],
    "file": [BOOK],
}


@pytest.mark.parametrize("document", BOOK_DOCUMENTS)
def test_plain_text_saved_in_any_way_gives_the_clean_documents(tmp_path, document):
    forms = [BOOK, "\ufeff" + BOOK, BOOK.replace("\n", "\r\n")]
    if document != "file":
        forms += [BOOK[:-1], BOOK + "\n\n ", "\n\n" + BOOK, "\ufeff\r\n" + BOOK]
    shards = {f"{at}{end}.txt{end}": form for at, form in enumerate(forms) for end in ("", ".gz")}
    build(tmp_path, shards, {"document": document}, segment_bytes=16)
    assert_holds(tmp_path, BOOK_DOCUMENTS[document] * len(shards))


def test_a_paragraph_has_the_place_of_its_first_line(tmp_path):
    build(tmp_path, {"a.txt": "\na\nb\n\n\n\nc\n"}, {"document": "paragraph"}, segment_bytes=3)
    assert documents(tmp_path, "line", "offset") == [(2, 1), (7, 8)]


def test_whitespace_nul_and_special_tokens_are_kept_exactly(tmp_path):
    texts = ["  lead", "trail \n", " ", "\n\t", "a\0b", "\0", "x</s>y", "</s>", "\r\n"]
    build(tmp_path, {"a.jsonl": b"".join(map(line, texts)), "b.parquet": parquet({"text": texts})})
    assert_holds(tmp_path, texts * 2)


def test_a_lone_surrogate_is_repaired_and_counted(tmp_path):
    shard = b'{"text": "a\\ud83db\\udc00", "id": "\\ud800"}\n{"text": "\\ud83d\\ude00"}\n'
    build(tmp_path, {"a.jsonl": shard})
    assert_holds(tmp_path, ["a\ufffdb\ufffd", "😀"])
    assert counts(tmp_path).repaired == 1


def test_a_valid_shard_with_no_records_is_an_empty_shard(tmp_path):
    shards = {f"a.jsonl{ending}": b"" for ending in ["", *COMPRESSORS]}
    shards |= {"b.jsonl": b"\n \n", "c.json": b" [ ]\n", "d.jsonl": BOM, "z.jsonl": line("z")}
    shards["e.parquet"] = parquet({"text": pa.array([], pa.string())})
    assert build(tmp_path, shards).shards == 10
    assert counts(tmp_path).records == 1


def test_empty_and_null_texts_are_counted_and_not_rejected(tmp_path):
    shards = {
        "a.jsonl": line("") + line(None) + line("a"),
        "b.parquet": parquet({"text": ["", None, "b"]}),
        "c.parquet": parquet({"text": [None]}),
    }
    result = build(tmp_path, shards, checks={"max_empty": None})
    assert (result.documents, result.empty, result.rejected) == (2, 5, 0)


def test_keep_empty_makes_documents_of_blank_lines_in_a_fixed_split(tmp_path):
    result = build(tmp_path, {"a.txt": "a\n\nb\n \n"}, {"split": "test", "keep_empty": True})
    assert_holds(tmp_path, ["a", "", "b", ""], "test")
    assert list(result.splits) == ["test"]


def test_a_split_that_gets_no_documents_is_published_empty_with_a_warning(tmp_path):
    result = build(tmp_path, {"a.jsonl": line("a")}, splits={"train": 1e9, "validation": 1})
    assert result.splits["validation"].num_documents == 0
    assert any("validation" in warning for warning in result.warnings)
