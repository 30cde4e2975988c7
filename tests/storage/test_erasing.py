"""`erase` on S3. tests/erasure has the rest."""

import pytest

from corpusops.store.store import Store
from tests.erasure.test_stops import WHERE, two_days
from tests.erasure.traces import holding, run
from tests.runner.days import build


@pytest.mark.ci
def test_an_output_and_its_exports_on_s3_are_erased_from(tmp_path, s3):
    recipe, store = two_days(tmp_path, s3.url), Store(s3.url)
    assert len(run("erase", recipe, "--where", WHERE, "--delete")["exports"]) == 2
    assert holding({path: store.read_bytes(path) for path in s3.names()}) == []
    assert not build(recipe, 2).published
