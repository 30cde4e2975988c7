"""No test here may look for a cloud's default credentials, or reach anything but loopback."""

import socket

import pytest

from corpusops.storage import retries
from tests.storage.bucket import bucket_fixture  # noqa: F401


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    import google.auth

    strays, look_up = [], socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setattr(google.auth, "default", lambda **_: pytest.fail("Credential discovery"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    assert not strays


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.05)
