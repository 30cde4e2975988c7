"""What is written is whole, is found by a build, and stays in its folder."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import pyzstd

import corpusops
from corpusops import DocumentDataset
from corpusops.documents import writing
from corpusops.errors import InputError, UsageError
from tests.documents.reference import data_files, json_lines, records_of
from tests.helpers import char_ids, make_records, tokens_of, write_recipe, write_shard

RECORDS = make_records(12)
both = pytest.mark.parametrize("form", ["json", "parquet"])


def dataset_of(records, npartitions=3):
    return DocumentDataset.from_pandas(pd.DataFrame(records), npartitions)


def write(dataset, form, folder, **options):
    getattr(dataset, f"to_{form}")(folder, **options)


def read(form, folder, **options):
    return getattr(DocumentDataset, f"read_{form}")(folder, **options)


@both
def test_the_output_is_a_source_for_a_build(tmp_path, form):
    write(dataset_of(RECORDS, 11), form, tmp_path / "in")
    sources = {"web": {"files": "in", "ready": "_SUCCESS"}}
    corpusops.build(write_recipe(tmp_path, sources=sources), workers=1)
    wanted = char_ids(record["text"] for record in RECORDS)
    assert tokens_of(corpusops.load(tmp_path / "out")) == wanted


@pytest.mark.parametrize(("compression", "ending"), [("zstd", ".zst"), ("gzip", ".gz"), (None, "")])
def test_pieces_of_one_file_join_in_order(tmp_path, compression, ending):
    dataset = dataset_of([record | {"file_name": "all.json"} for record in RECORDS])
    dataset.to_json(tmp_path, write_to_filename=True, compression=compression)
    assert data_files(tmp_path) == [f"all.jsonl{ending}"]
    assert json_lines(tmp_path / f"all.jsonl{ending}") == RECORDS


def test_json_is_zstd_with_a_checksum_by_default(tmp_path):
    dataset_of(RECORDS, 1).to_json(tmp_path)
    data = (tmp_path / "part-00000.jsonl.zst").read_bytes()
    with pytest.raises(pyzstd.ZstdError, match="checksum"):
        pyzstd.decompress(data[:-1] + bytes([data[-1] ^ 1]))


@both
def test_inputs_of_one_name_stay_apart(tmp_path, form):
    names = ["a/x.jsonl", "a/x.jsonl.gz", "b/x.jsonl", "é 1.json"]
    for at, name in enumerate(names):
        write_shard(tmp_path / "in" / name, RECORDS[3 * at : 3 * at + 3])
    dataset = DocumentDataset.read_json(tmp_path / "in", add_filename="origin", blocksize=150)
    write(dataset, form, tmp_path / "out", write_to_filename="origin")
    ending = ".jsonl.zst" if form == "json" else ".parquet"
    stems = ["a/x.jsonl", "a/x.jsonl.gz", "b/x", "é 1"]
    assert data_files(tmp_path / "out") == sorted(stem + ending for stem in stems)
    for at, stem in enumerate(stems):
        kept = records_of(read(form, tmp_path / "out" / (stem + ending)))
        assert kept == RECORDS[3 * at : 3 * at + 3]

    write(dataset, form, tmp_path / "out", write_to_filename="origin", keep_filename_column=True)
    assert set(read(form, tmp_path / "out").to_pandas().origin) == set(names)


@both
@pytest.mark.parametrize("option", ["write_to_filename", "partition_on"])
def test_no_value_leaves_the_folder_or_hides_from_a_build(tmp_path, form, option):
    values = ["../up", "../../up", str(tmp_path / "absolute"), "..", ".", "", None, "a/../../b"]
    values += [
        "_SUCCESS",
        ".staging/x",
        "_tmp/x",
        "lost+found/x",
        ".hidden",
        "README",
        "license.txt",
        "a\\..\\b",
        "\0\n",
    ]
    values += ["x" * 300, "x" * 301, "語" * 200, "*", "[a]", "%2F", "__HIVE_DEFAULT_PARTITION__"]
    records = [{"text": str(at), "_key": value} for at, value in enumerate(values)]
    folder = tmp_path / "a" / "b" / "out"
    write(dataset_of(records, 2), form, folder, keep_filename_column=True, **{option: "_key"})
    assert all(name.startswith("a/b/out/") for name in data_files(tmp_path))
    assert sorted(records_of(read(form, folder)), key=lambda one: int(one["text"])) == records


@both
def test_partition_on_makes_a_folder_for_each_value(tmp_path, form):
    records = [record | {"year": 2025 + at // 6} for at, record in enumerate(RECORDS)]
    write(dataset_of(records), form, tmp_path, partition_on="year")
    assert {name.split("/")[0] for name in data_files(tmp_path)} == {"year=2025", "year=2026"}
    assert records_of(read(form, tmp_path)) == records
    assert records_of(read(form, tmp_path / "year=2026")) == records[6:]
    if form == "parquet":
        assert pq.read_table(tmp_path).to_pylist() == records


@both
def test_a_second_write_leaves_nothing_of_the_first(tmp_path, form):
    dataset_of(RECORDS, 6).to_json(tmp_path, compression="gzip", partition_on="id")
    write(dataset_of(RECORDS, 6), form, tmp_path)
    write(dataset_of(RECORDS[:2], 1), form, tmp_path)
    assert records_of(read(form, tmp_path)) == RECORDS[:2]
    assert len(list(tmp_path.iterdir())) == 3
    write(dataset_of(pd.DataFrame(RECORDS)[:0]), form, tmp_path)
    assert len(read(form, tmp_path)) == 0


def test_files_of_others_are_neither_deleted_nor_mixed_in(tmp_path):
    dataset_of(RECORDS).to_json(tmp_path)
    (tmp_path / "README.md").write_text("Stays.")
    dataset_of(RECORDS).to_json(tmp_path)
    mine = write_shard(tmp_path / "mine.jsonl", RECORDS)
    before = data_files(tmp_path)
    with pytest.raises(UsageError, match=r"did not write.*\n  mine\.jsonl$"):
        dataset_of(RECORDS, 1).to_json(tmp_path)
    with pytest.raises(UsageError, match="is a file"):
        dataset_of(RECORDS, 1).to_json(mine)
    assert data_files(tmp_path) == before
    assert "README.md" in before


def test_a_folder_can_be_its_own_input(tmp_path):
    dataset_of(RECORDS).to_json(tmp_path)
    frame = DocumentDataset.read_json(tmp_path, files_per_partition=1).df
    DocumentDataset(frame[frame.id != "0-0"]).to_json(tmp_path)
    assert records_of(DocumentDataset.read_json(tmp_path)) == RECORDS[1:]


def test_a_query_that_fails_leaves_the_last_output(tmp_path):
    dataset_of(RECORDS).to_json(tmp_path)
    with pytest.raises(UsageError, match="Cannot write 'text' as JSON"):
        dataset_of([{"text": b"fine"}, {"text": b"\xff"}], 2).to_json(tmp_path)
    assert records_of(DocumentDataset.read_json(tmp_path)) == RECORDS
    assert (tmp_path / "_SUCCESS").exists()


def test_a_partition_that_is_still_staging_does_not_hide_why_a_write_failed(tmp_path, monkeypatch):
    rmdir = os.rmdir

    def late(path, **options):
        (Path(path) / "late").touch()
        rmdir(path, **options)

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="Cannot write 'text'"):
        patch.setattr(os, "rmdir", late)
        dataset_of([{"text": b"\xff"}], 1).to_json(tmp_path)
    assert list(tmp_path.rglob("late"))
    dataset_of(RECORDS).to_json(tmp_path)
    assert not list(tmp_path.rglob("late"))


@both
def test_a_write_that_dies_midway_cannot_be_read_until_it_is_redone(tmp_path, form, monkeypatch):
    write(dataset_of(RECORDS), form, tmp_path / "in")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "_join", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write(dataset_of(RECORDS[:2], 1), form, tmp_path / "in")
    assert not (tmp_path / "in/_SUCCESS").exists()
    with pytest.raises(InputError, match="DID-NOT-FINISH"):
        corpusops.build(write_recipe(tmp_path, max_rejected=1), workers=1)
    write(dataset_of(RECORDS[:2], 1), form, tmp_path / "in")
    assert records_of(read(form, tmp_path / "in")) == RECORDS[:2]
    assert len(data_files(tmp_path / "in")) == 1


def test_parquet_files_share_a_schema_with_every_nested_field(tmp_path):
    metas = [None, {"a": 1, "tags": {}}, {"a": 0.5, "late": [{"b": "x"}]}]
    dataset_of([{"text": "t", "meta": meta} for meta in metas]).to_parquet(tmp_path)
    assert pq.read_table(tmp_path)["meta"].to_pylist() == [
        None,
        {"a": 1.0, "tags": {"_empty": None}, "late": None},
        {"a": 0.5, "tags": None, "late": [{"b": "x"}]},
    ]


@pytest.mark.parametrize("npartitions", [1, 2])
@pytest.mark.parametrize("values", [[1, "a"], [{"a": [0.5]}, {"a": [True]}], [2**70, 1]])
def test_values_that_parquet_cannot_hold_are_refused(tmp_path, values, npartitions):
    with pytest.raises(UsageError, match="use to_json"):
        dataset_of({"x": pd.Series(values, dtype=object)}, npartitions).to_parquet(tmp_path)
    assert not (tmp_path / ".written").exists()


@both
def test_what_pandas_makes_is_written(tmp_path, form):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["b", None]),
            "score": pd.array([0.5, None], "Float64"),
            "vector": [np.arange(2), np.arange(1)],
            7: [np.nan, 1.5],
        },
        pd.Index(["x", "y"], name="id"),
    )
    write(DocumentDataset.from_pandas(frame, 2), form, tmp_path)
    assert records_of(read(form, tmp_path)) == [
        {"id": "x", "kind": "b", "score": 0.5, "vector": [0, 1], "7": None},
        {"id": "y", "kind": None, "score": None, "vector": [0], "7": 1.5},
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"write_to_filename": True}, "Read with `add_filename`"),
        ({"partition_on": "idd"}, "Did you mean 'id'"),
        ({"compression": "zst"}, "Did you mean 'zstd'"),
        ({"write_to_filename": "id", "partition_on": "text"}, "No column is left"),
    ],
)
def test_a_wrong_argument_writes_nothing(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        dataset_of(RECORDS).to_json(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
