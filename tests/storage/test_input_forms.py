"""Arrow, CSV and the forms that are refused, where the files are remote."""

import pytest

import corpusops
from corpusops.errors import InputError
from tests.helpers import write_recipe
from tests.inputs.building import arrow, assert_holds, parquet
from tests.inputs.test_foreign import LOGS, POINTER
from tests.inputs.test_tables import TEXTS, saved

FORMS = {
    "in/a.csv": ("text\n" + "\n".join(TEXTS[:200])).encode(),
    "in/b.feather": arrow({"text": TEXTS[200:400]}, 30, compression="zstd"),
    **saved("in/c", TEXTS[400:]),
}


def build(folder, files, put, pattern):
    for name, content in files.items():
        put(name, content.encode() if isinstance(content, str) else content)
    corpusops.build(
        write_recipe(folder, sources={"web": {"files": pattern}}, segment_bytes=5000), 1
    )


def test_arrow_and_csv_are_read_from_a_bucket(tmp_path, bucket):
    build(tmp_path, FORMS, bucket.put, f"{bucket.url}/in")
    assert_holds(tmp_path, TEXTS)


@pytest.mark.parametrize("site", ["s3", "hf"], indirect=True)
def test_arrow_and_csv_are_read_from_a_site(tmp_path, site):
    build(tmp_path, FORMS, site.files.__setitem__, f"{site.url}/in")
    assert_holds(tmp_path, TEXTS)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz"])
def test_a_pointer_in_a_bucket_is_named(tmp_path, bucket, name):
    with pytest.raises(InputError, match="Git LFS pointer"):
        build(tmp_path, {name: POINTER}, bucket.put, f"{bucket.url}/{name}")


@pytest.mark.parametrize("pattern", ["t", "t/data/*.parquet", "t/data/0.parquet"])
@pytest.mark.parametrize("kind", LOGS)
def test_a_table_in_a_bucket_is_refused(tmp_path, bucket, kind, pattern):
    files = {"t/data/0.parquet": parquet({"text": ["a"]}), f"t/{LOGS[kind]}": "{}"}
    with pytest.raises(InputError, match=f"{bucket.url}/t is an? .*{kind} table"):
        build(tmp_path, files, bucket.put, f"{bucket.url}/{pattern}")


@pytest.mark.parametrize("site", ["s3", "hf"], indirect=True)
def test_a_table_at_the_top_of_a_site_is_refused(tmp_path, site):
    files = {"day=1/0.parquet": parquet({"text": ["a"]}), LOGS["Delta Lake"]: "{}"}
    with pytest.raises(InputError, match=f"{site.url} is a Delta Lake table"):
        build(tmp_path, files, site.files.__setitem__, f"{site.url}/day=1")
