"""No test here may look for a cloud's default credentials, or reach anything but loopback."""

import os
import socket
import time

import pytest

from corpusops.storage import retries
from tests.storage.bucket import bucket_fixture  # noqa: F401
from tests.storage.s3_server import aws_settings, moto, s3  # noqa: F401
from tests.storage.sites import HubSite, S3Site, WebSite
from tests.storage.web_server import serving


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


class Clock:
    """Sleeping moves it on, and takes no time."""

    def __init__(self):
        self.now = time.time()
        self.slept = 0.0

    def sleep(self, seconds):
        self.slept += seconds

    def time(self):
        return self.now + self.slept

    monotonic = time


@pytest.fixture
def clock(monkeypatch):
    """The time as retries see it."""
    monkeypatch.setattr(retries, "time", clock := Clock())
    return clock


@pytest.fixture(scope="session")
def servers():
    """One address for all tests, as each client reads its endpoint once in a process."""
    current = []

    def answer(request):
        return current[-1](request)

    with serving(answer) as address, serving(answer) as cdn:
        os.environ.update(aws_settings(address))
        yield address, cdn, current


@pytest.fixture(params=["web", "rangeless", "s3", "hf"])
def site(request, servers, monkeypatch):
    address, cdn, current = servers
    site = {"s3": S3Site, "hf": HubSite}.get(request.param, WebSite)()
    site.url = {"s3": "s3://bucket", "hf": "hf://datasets/owner/name"}.get(request.param, address)
    site.cdn = cdn
    site.ranges = request.param != "rangeless"
    settings = aws_settings(address) | {"HF_TOKEN": "hf_dummy"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    if request.param == "hf":
        from huggingface_hub import constants

        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    current.append(site)
    return site
