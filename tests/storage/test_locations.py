"""Which URLs are taken, and that a refusal never repeats a secret."""

import sys
import traceback

import pytest

from corpusops.errors import CorpusOpsError, RecipeError, UsageError
from corpusops.recipe.loading import load_recipe
from corpusops.storage.locations import resolve, storage_for
from corpusops.store.catalog import locate
from tests.helpers import write_recipe

WITH_SECRETS = [
    "https://user:SECRET@example.com/a.jsonl",
    "https://SECRET@example.com/a.jsonl",
    "https://user:SECRET/more@example.com/a.jsonl",
    "https://example.com/a.jsonl?X-Amz-Signature=SECRET",
    "https://example.com/a.jsonl?SECRET",
    "https://example.com/a.jsonl#token=SECRET",
    "s3://KEY:SECRET/more@bucket/a.jsonl",
    "s3://bucket/a.jsonl?X-Amz-Signature=SECRET",
    "gs://bucket/a.jsonl?access_token=SECRET",
    "hf://SECRET@datasets/owner/name",
    "ftp://user:SECRET@example.com/a.jsonl",
]


@pytest.mark.parametrize("url", WITH_SECRETS)
def test_a_url_with_a_secret_is_refused_wherever_it_stands(tmp_path, url):
    for settings in (
        {"output": url},
        {"tokenizer": url},
        {"exports": {"megatron": url}},
        {"sources": {"web": {"files": ["in", url]}}},
        {"sources": {"web": {"template": url + "{0}", "layout": [2]}}},
    ):
        with pytest.raises(RecipeError) as raised:
            load_recipe(write_recipe(tmp_path, **settings))
        assert "SECRET" not in "".join(traceback.format_exception(raised.value))
    with pytest.raises(CorpusOpsError) as raised:
        locate(url)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "gs://bucket",
        "gs://my_bucket.example/day-?/part=1/{date:%Y-%m-%d}/s{0:03}@2.jsonl",
        "s3://bucket/**/s?.jsonl",
        "hf://datasets/owner/name@refs/convert/parquet/*.parquet",
        "https://example.com:8443/s{0:03}.jsonl",
        "http://[::1]:8000/a.jsonl",
    ],
)
def test_ordinary_urls_stay_as_written(url):
    assert resolve(url + "/") == url


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("gcs://bucket/a", "cannot open gcs://.* gs://"),
        ("gs://", "name of a bucket"),
        ("gs://buck*/a", "name of a bucket"),
        ("https://example.com/*.jsonl", "cannot be listed"),
    ],
)
def test_a_url_that_cannot_work_says_why(url, message):
    with pytest.raises(UsageError, match=message):
        resolve(url)


def test_s3_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delitem(sys.modules, "corpusops.storage.s3", raising=False)
    with pytest.raises(UsageError, match=r"pip install boto3"):
        storage_for("s3://bucket/a")
