from tests.storage.bucket import bucket_fixture  # noqa: F401
