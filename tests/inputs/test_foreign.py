"""Forms that are not read are refused by name, and never as bad records."""

import pytest

import corpusops
from corpusops.errors import InputError
from tests.helpers import write_shard
from tests.inputs.building import arrow, assert_holds, build, parquet

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 52000\n"
WET = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 6\r\n\r\nrivers\r\n\r\n"
LOGS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5f2c.metadata.json",
}
ROWS = parquet({"text": ["deleted"]})


@pytest.mark.parametrize(
    "name", ["a.txt", "a.jsonl", "a.jsonl.zst", "a.json.gz", "a.parquet", "a.arrow", "a.csv", "a"]
)
def test_a_git_lfs_pointer_is_named_under_any_ending(tmp_path, name):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_text(POINTER)
    with pytest.raises(InputError, match=rf"{name} is a Git LFS pointer.*git lfs pull"):
        build(tmp_path, {}, max_rejected=1)
    with pytest.raises(InputError, match="Git LFS"):
        list(corpusops.stream(tmp_path / "in"))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("page.warc.wet", WET, "WARC, WET.*warcio"),
        ("page.warc.gz", WET, "WARC, WET"),
        ("page.txt", WET, "WARC, WET"),
        ("a.txt", "/annex/objects/SHA256E-s9--4d.txt\n", "git-annex"),
        ("a.jsonl.dvc", "outs:\n- md5: 4d\n", "DVC"),
        ("a.avro", b"Obj\x01\x04", "Avro"),
        ("a.orc", b"ORC\n\x03", "ORC"),
        ("a.xlsx", b"PK\x03\x04", "spreadsheet"),
        ("a.jsonl", "<!DOCTYPE html>\n<html>", "HTML"),
        ("a.jsonl", arrow({"text": ["a"]}, stream=True), "`format: arrow`"),
        ("a.txt", arrow({"text": ["a"]}), "`format: arrow`"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_form_that_is_not_read_is_named(tmp_path, name, content, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, {name: content}, max_rejected=1)


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    "source",
    [
        {"files": "in"},
        {"files": "in/t"},
        {"files": "in/t/data/day=1"},
        {"files": "in/**/*.parquet"},
        {"files": "in/*/*/*/*.parquet"},
        {"files": "in/t/data/day=1/0.parquet"},
        {"files": "link"},
        {"files": "links"},
        {"files": None, "template": "in/t/data/day=1/{0}.parquet", "layout": [1]},
    ],
    ids=str,
)
def test_a_table_format_is_refused_however_its_files_were_matched(tmp_path, kind, source):
    (tmp_path / "link").symlink_to("in/t/data")
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.parquet").symlink_to("../in/t/data/day=1/0.parquet")
    with pytest.raises(InputError, match=rf"in/t is an? .*{kind} table.*live rows"):
        build(tmp_path, {"t/data/day=1/0.parquet": ROWS, f"t/{LOGS[kind]}": "{}"}, source)


def test_parquet_beside_a_table_is_read(tmp_path):
    write_shard(tmp_path / "in/t/0.parquet", ROWS)
    shards = {f"t/{LOGS['Delta Lake']}": "{}", "t2/a.parquet": parquet({"text": ["kept"]})}
    build(tmp_path, shards, {"files": "in/*/a.parquet"})
    assert_holds(tmp_path, ["kept"])
