import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusops.inputs.listing.folders import folder_values


@pytest.mark.parametrize("value", ["en", "a b/c=d%2F", "語", "", None])
def test_a_folder_gives_the_value_that_arrow_wrote_and_duckdb_reads(tmp_path, value):
    table = pa.table({"text": ["one"], "lang": pa.array([value], pa.string())})
    pq.write_to_dataset(table, tmp_path, partition_cols=["lang"])
    (file,) = tmp_path.rglob("*.parquet")
    assert folder_values(str(file.relative_to(tmp_path))) == {"lang": value}
    query = "select lang from read_parquet(?, hive_partitioning = true)"
    assert duckdb.execute(query, [str(file)]).fetchall() == [(value,)]


def test_only_folders_with_a_key_count_and_the_inner_one_wins():
    assert folder_values("gs://b/=x/n=1/plain/n=2/lang=en.jsonl") == {"n": "2"}
