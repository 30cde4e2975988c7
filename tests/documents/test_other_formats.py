"""Reading Parquet, pickles, and whatever a function can read."""

import datetime
import decimal
import os
import pickle

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusops import DocumentDataset
from corpusops.documents.reading import SAMPLE_RECORDS
from corpusops.errors import InputError, UsageError
from tests.documents.reference import json_lines, records_of
from tests.helpers import make_records, write_shard
from tests.inputs.building import arrow

TYPED = pa.table(
    {
        "text": pa.array(["a", None], pa.large_string()),
        "view": pa.array(["a", None], pa.string_view()),
        "lang": pa.array(["en", "de"]).dictionary_encode(),
        "count": [2**63 - 1, None],
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "score": pa.array([0.5, None], pa.float32()),
        "flag": [True, None],
        "day": [datetime.date(2026, 12, 1), None],
        "time": [datetime.datetime(2026, 12, 1, 10, tzinfo=datetime.UTC), None],
        "price": [decimal.Decimal("1.10"), None],
        "raw": [b"bytes", None],
        "ids": [[2**60 + 1, None], None],
        "meta": [{"a": 2**60 + 1, "b": ["x"]}, {"a": None, "b": None}],
        "nothing": [None, None],
    }
)


def test_parquet_values_are_kept_through_both_writers(tmp_path):
    pq.write_table(TYPED, tmp_path / "a.parquet")
    dataset = DocumentDataset.read_parquet(tmp_path / "a.parquet")
    assert records_of(dataset) == TYPED.to_pylist()
    assert dataset.to_pandas().dtypes.equals(dataset.df.dtypes)

    dataset.to_parquet(tmp_path / "parquet")
    assert pq.read_table(tmp_path / "parquet").to_pylist() == TYPED.to_pylist()
    dataset.to_json(tmp_path / "json")
    texts = {"day": "2026-12-01", "time": "2026-12-01T10:00:00+00:00", "price": "1.10"}
    first, second = TYPED.to_pylist()
    wanted = [first | texts | {"raw": "bytes"}, second]
    assert json_lines(tmp_path / "json/part-00000.jsonl.zst") == wanted


def test_a_large_parquet_file_is_cut_between_row_groups(tmp_path):
    records = make_records(70)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet", row_group_size=10)
    for blocksize, partitions in ((1, 7), ((tmp_path / "a.parquet").stat().st_size // 3 + 1, 3)):
        dataset = DocumentDataset.read_parquet(tmp_path, blocksize=blocksize)
        assert dataset.df.npartitions == partitions
        assert records_of(dataset) == records
    names = DocumentDataset.read_parquet(tmp_path, columns=["id"], add_filename=True)
    assert list(names.df.file_name.compute()) == ["a.parquet"] * 70


def test_an_empty_parquet_file_has_its_columns(tmp_path):
    pq.write_table(TYPED.slice(0, 0), tmp_path / "a.parquet")
    frame = DocumentDataset.read_parquet(tmp_path).to_pandas()
    assert (len(frame), list(frame), frame["count"].dtype) == (0, TYPED.column_names, "Int64")


@pytest.mark.parametrize(
    ("last", "field"),
    [({"url": "x"}, "url"), ({"meta": {"a": 1, "b": 2}}, "meta"), ({"n": 0.5}, "n")],
)
def test_what_a_later_parquet_file_adds_is_never_lost(tmp_path, last, field):
    first = {"n": 1, "meta": {"a": 1}}
    pq.write_table(pa.Table.from_pylist([first] * SAMPLE_RECORDS), tmp_path / "a.parquet")
    pq.write_table(pa.Table.from_pylist([last]), tmp_path / "b.parquet")
    with pytest.raises(InputError, match=rf"b\.parquet, row 1: the field '{field}'.*input_meta"):
        DocumentDataset.read_parquet(tmp_path).to_pandas()
    kept = DocumentDataset.read_parquet(tmp_path, input_meta={field: "object"})
    assert records_of(kept)[-1] == dict.fromkeys(first) | last


def test_a_later_parquet_file_may_have_less(tmp_path):
    first = {"n": 0.5, "meta": {"a": 1, "b": "x"}}
    pq.write_table(pa.Table.from_pylist([first] * SAMPLE_RECORDS), tmp_path / "a.parquet")
    pq.write_table(pa.Table.from_pylist([{"n": 2, "meta": {"b": "y"}}]), tmp_path / "b.parquet")
    last = records_of(DocumentDataset.read_parquet(tmp_path))[-1]
    assert last == {"n": 2.0, "meta": {"a": None, "b": "y"}}


def test_folders_that_other_tools_partitioned_give_their_column(tmp_path):
    records = [{"text": "b", "lang": None}, {"text": "a", "lang": "en/US"}]
    pq.write_to_dataset(pa.Table.from_pylist(records), tmp_path, partition_cols=["lang"])
    assert records_of(DocumentDataset.read_parquet(tmp_path)) == records


@pytest.mark.parametrize("stream", [False, True])
def test_arrow_values_and_the_columns_of_an_empty_file_are_kept(tmp_path, stream):
    shard = write_shard(tmp_path / "a.arrow", arrow(TYPED, 1, stream))
    assert records_of(DocumentDataset.read_arrow(shard)) == TYPED.to_pylist()
    frame = DocumentDataset.read_arrow(write_shard(shard, arrow(TYPED[:0], 1, stream))).to_pandas()
    assert (len(frame), list(frame), frame["count"].dtype) == (0, TYPED.column_names, "Int64")


def test_csv_cells_are_text_until_a_type_is_declared(tmp_path):
    write_shard(tmp_path / "a.csv.gz", 'text;n;ok\nNA;007;TRUE\n"a\nb";;false\n')
    assert records_of(DocumentDataset.read_csv(tmp_path, ";")) == [
        {"text": "NA", "n": "007", "ok": "TRUE"},
        {"text": "a\nb", "n": "", "ok": "false"},
    ]
    typed = DocumentDataset.read_csv(tmp_path, ";", input_meta={"n": "int", "ok": "bool"})
    assert [(row["n"], row["ok"]) for row in records_of(typed)] == [(7, True), (None, False)]
    with pytest.raises(InputError, match=r"line 2, byte 10: the field 'text' holds 'NA'"):
        DocumentDataset.read_csv(tmp_path, ";", input_meta={"text": "float"}).to_pandas()
    assert [row["text"] for row in records_of(DocumentDataset.read_csv(tmp_path))] == ["NA", "a\nb"]


def test_a_bad_csv_row_is_an_error_with_its_place(tmp_path):
    write_shard(tmp_path / "a.tsv", "id\ttext\n1\ta\n2\n")
    with pytest.raises(InputError, match=r"a\.tsv, line 3, byte 12: .*fewer cells"):
        DocumentDataset.read_csv(tmp_path)


def test_a_separator_divides_text_into_rows(tmp_path):
    write_shard(tmp_path / "a.txt", "a\nb\n<end>\nc<end>")
    assert list(DocumentDataset.read_text(tmp_path, separator="<end>").to_pandas().text) == [
        "a\nb",
        "c",
    ]


def test_damaged_parquet_is_an_error(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["word"]}), path, compression=None, write_statistics=False)
    path.write_bytes(path.read_bytes().replace(b"word", b"wo\xffd"))
    with pytest.raises(InputError, match=r"a\.parquet is damaged"):
        DocumentDataset.read_parquet(tmp_path).to_pandas()


def test_pickles_are_read_with_their_objects_and_named_index(tmp_path):
    records = [{"id": at, "text": f"t{at}", "meta": {"at": [at]}} for at in range(4)]
    frame = pd.DataFrame(records).set_index("id")
    frame[:2].to_pickle(tmp_path / "a.pkl")
    write_shard(tmp_path / "b.pkl.zst", pickle.dumps(frame[2:]))
    assert records_of(DocumentDataset.read_pickle(tmp_path, files_per_partition=1)) == records
    named = DocumentDataset.read_pickle(tmp_path, columns=["id"], add_filename=True)
    assert records_of(named)[-1] == {"id": 3, "file_name": "b.pkl.zst"}


def test_what_is_no_pickled_frame_is_an_error(tmp_path):
    with pytest.raises(InputError, match="cannot be unpickled"):
        DocumentDataset.read_pickle(write_shard(tmp_path / "a.jsonl", make_records(1)))
    with pytest.raises(UsageError, match="gave a list, not a DataFrame"):
        DocumentDataset.read_pickle(write_shard(tmp_path / "a.pkl", pickle.dumps([1])))


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_only_read_pickle_unpickles(tmp_path):
    sign = tmp_path / "unpickled"
    path = write_shard(tmp_path / "a.pkl", pickle.dumps(MakesFolder(sign)))
    for read in (
        DocumentDataset.read_json,
        DocumentDataset.read_parquet,
        DocumentDataset.read_text,
    ):
        with pytest.raises(InputError):
            read(path).to_pandas()
    assert not sign.exists()
    with pytest.raises(UsageError):
        DocumentDataset.read_pickle(path)
    assert sign.exists()


def read_tables(files, sep):
    return pd.concat(pd.read_csv(file, sep=sep) for file in files)


def test_a_function_reads_each_partitions_files(tmp_path):
    for at in range(4):
        write_shard(tmp_path / f"{at}.csv", f"text;n\nt{at};{at if at < 3 else ''}\n")
    (tmp_path / "notes.md").write_text("Not a table.")
    dataset = DocumentDataset.read_custom(tmp_path, "csv", read_tables, 2, sep=";")
    assert dataset.df.npartitions == 2
    assert records_of(dataset) == [
        {"text": f"t{at}", "n": at if at < 3 else None} for at in range(4)
    ]
    named = DocumentDataset.read_custom(tmp_path, "csv", read_tables, add_filename=True, sep=";")
    assert list(named.to_pandas().file_name) == [f"{at}.csv" for at in range(4)]
    with pytest.raises(InputError, match=r"No file ends in \.tsv"):
        DocumentDataset.read_custom(tmp_path, "tsv", read_tables)


def test_a_function_is_given_the_options_that_it_takes(tmp_path):
    def describe(files, file_type, **options):
        return pd.DataFrame({"seen": [(len(files), file_type, options)], "other": [1]})

    for name in ("a.html", "b.html"):
        write_shard(tmp_path / name, "")
    dataset = DocumentDataset.read_custom(tmp_path, "html", describe, columns=["seen"], level=3)
    options = {"backend": "pandas", "add_filename": False, "columns": ["seen"], "input_meta": None}
    assert records_of(dataset) == [{"seen": (2, "html", options | {"level": 3})}]


def test_a_column_that_a_function_gives_late_is_an_error(tmp_path):
    write_shard(tmp_path / "a.csv", "text\n" + "a\n" * SAMPLE_RECORDS)
    write_shard(tmp_path / "b.csv", "text,url\nb,c\n")
    with pytest.raises(InputError, match=r"b\.csv, row 1: the field 'url'.*input_meta"):
        len(DocumentDataset.read_custom(tmp_path, "csv", read_tables, 1, sep=","))
