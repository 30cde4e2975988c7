"""The dataset's own methods, its back ends, and buckets."""

import importlib.util
import os
import subprocess
import sys

import pandas as pd
import pytest
from dask.dataframe.backends import PandasBackendEntrypoint
from dask.dataframe.dask_expr._backends import dataframe_creation_dispatch

import corpusops
from corpusops import DocumentDataset
from corpusops.errors import UsageError
from tests.documents.reference import records_of
from tests.helpers import char_ids, make_records, tokens_of, write_recipe, write_shard
from tests.storage.bucket import bucket_fixture  # noqa: F401
from tests.storage.sites import WebSite
from tests.storage.web_server import serving

RECORDS = [record | {"meta": {"at": at}} for at, record in enumerate(make_records(20))]


@pytest.fixture
def dataset(tmp_path):
    for at in range(10):
        write_shard(tmp_path / f"in/{at}.jsonl", RECORDS[2 * at : 2 * at + 2])
    return DocumentDataset.read_json(tmp_path / "in", files_per_partition=1)


def test_head_reads_as_far_as_it_must(dataset, tmp_path):
    late = DocumentDataset(dataset.df[dataset.df.id.isin(["0-17", "0-19"])])
    assert list(late.head().id) == ["0-17", "0-19"]
    (tmp_path / "in/9.jsonl").unlink()
    assert dataset.head(5).to_dict("records") == RECORDS[:5]
    assert list(dataset.head(0)) == ["id", "text", "meta"]


def test_persisted_documents_need_no_files(dataset, tmp_path):
    kept = dataset.persist().repartition(npartitions=3)
    (tmp_path / "in/0.jsonl").unlink()
    assert (len(kept), kept.df.npartitions, records_of(kept)) == (20, 3, RECORDS)
    assert list(kept.to_pandas().index) == list(range(20))


def test_a_query_gets_the_columns_that_it_uses(dataset):
    frame = dataset.df
    assert list(frame[["text", "id"]].compute()) == ["text", "id"]
    assert frame.meta.compute().tolist() == [record["meta"] for record in RECORDS]
    assert frame[frame.id == "0-3"].text.compute().tolist() == [RECORDS[3]["text"]]
    assert frame[[]].compute().shape == (20, 0)


def test_a_pandas_frame_keeps_its_order_and_objects():
    frame = pd.DataFrame(RECORDS).sample(frac=1, random_state=0)
    for options, partitions in (({}, 1), ({"npartitions": 3}, 3), ({"chunksize": 5}, 4)):
        dataset = DocumentDataset.from_pandas(frame, **options)
        assert dataset.df.npartitions == partitions
        pd.testing.assert_frame_equal(dataset.to_pandas(), frame)
    with pytest.raises(UsageError, match="from_pandas"):
        DocumentDataset(frame)


def cudf_uses(dataset, folder):
    return [
        dataset.to_cudf,
        lambda: DocumentDataset.from_cudf(pd.DataFrame(RECORDS)),
        lambda: DocumentDataset.read_json(folder, backend="cudf"),
    ]


def test_without_cudf_the_error_says_what_to_install(dataset, tmp_path):
    if importlib.util.find_spec("dask_cudf"):
        pytest.skip("dask-cudf is installed")
    for use in cudf_uses(dataset, tmp_path / "in"):
        with pytest.raises(UsageError, match="pip install dask-cudf"):
            use()


def test_cudf_is_reached_through_dasks_dispatch(dataset, tmp_path, monkeypatch):
    moved = []

    class StandIn(PandasBackendEntrypoint):
        @classmethod
        def to_backend(cls, data):
            moved.append(list(data.columns))
            return data

    monkeypatch.setitem(dataframe_creation_dispatch._lookup, "cudf", StandIn())
    for use in cudf_uses(dataset, tmp_path / "in"):
        assert len(use()) == 20
    assert moved.count(["id", "text", "meta"]) == 3


def test_without_dask_the_error_says_what_to_install():
    code = "import sys, corpusops; sys.modules['dask'] = None; corpusops.DocumentDataset"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert run.stderr.endswith("pip install 'dask[dataframe]'\n")


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_a_bucket_is_read_written_and_built_from(dataset, tmp_path, bucket, form):
    remote = DocumentDataset.read_json(bucket.put_folder(tmp_path / "in", "raw"), add_filename=True)
    clean = f"{bucket.url}/clean"
    getattr(remote, f"to_{form}")(clean, write_to_filename=True)
    assert records_of(getattr(DocumentDataset, f"read_{form}")(clean, blocksize=100)) == RECORDS

    getattr(DocumentDataset(remote.df[remote.df.file_name == "0.jsonl"]), f"to_{form}")(clean)
    assert len(bucket.names("clean/")) == 3
    corpusops.build(write_recipe(tmp_path, sources={"web": {"files": clean}}), workers=1)
    wanted = char_ids(record["text"] for record in RECORDS[:2])
    assert tokens_of(corpusops.load(tmp_path / "out")) == wanted


def test_a_web_server_is_read_in_ranges_and_never_written(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = WebSite()
    site.files = {path.name: path.read_bytes() for path in (tmp_path / "in").iterdir()}
    with serving(site) as address:
        remote = DocumentDataset.read_json(address + "/{0}.jsonl", layout=[3], blocksize=100)
        assert remote.df.npartitions > 3
        assert records_of(remote) == RECORDS[:6]
        with pytest.raises(UsageError, match="Write to a local folder, to gs://"):
            remote.to_json(address + "/out")


def test_a_function_gets_local_copies_of_remote_files(bucket):
    for folder in "ab":
        bucket.put(f"raw/{folder}/x.csv", f"text\n{folder}\n".encode())

    def read(files):
        assert all(os.path.isfile(file) and file.endswith("/x.csv") for file in files)
        return pd.concat(map(pd.read_csv, files))

    dataset = DocumentDataset.read_custom(f"{bucket.url}/raw", "csv", read)
    assert records_of(dataset) == [{"text": "a"}, {"text": "b"}]
