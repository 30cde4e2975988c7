import pytest

from tests.exports.corpora import built
from tests.storage.bucket import bucket_fixture  # noqa: F401
from tests.storage.conftest import loopback_only  # noqa: F401


@pytest.fixture(scope="session")
def narrow(tmp_path_factory):
    return built(tmp_path_factory.mktemp("narrow"))


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    return built(tmp_path_factory.mktemp("wide"), wide=True)


@pytest.fixture(params=["narrow", "wide"])
def corpus(request):
    """With ids of two bytes, and of four."""
    return request.getfixturevalue(request.param)
