"""gs://bucket, served by a strict loopback server in a process of its own.

A test module gets the fixture by `from tests.storage.bucket import bucket_fixture  # noqa: F401`,
and its tests then take an argument named `bucket`.
"""

import atexit
import functools
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest


class Bucket:
    """Names are relative to the bucket. These calls go round HTTP: no log, latency or fault."""

    url = "gs://bucket"

    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.storage.bucket_server"],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._lock = threading.Lock()
        self.endpoint = f"http://127.0.0.1:{pickle.load(self._process.stdout)}"
        self.env = {"STORAGE_EMULATOR_HOST": self.endpoint}

    def configure(self, **settings):
        """`latency` in seconds, `fault_rate`, `faults`, `seed`, `script`, `log=[]` and so on."""
        self._call("configure", **settings)

    def put(self, name, data, **fields):
        self._call("put", name, data, **fields)

    def put_folder(self, folder, prefix):
        """Copy a local folder, such as a built dataset, and return its new location."""
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def contents(self, prefix=""):
        return self._call("contents", prefix)

    def names(self, prefix=""):
        return self._call("names", prefix)

    def remove(self, prefix):
        self._call("remove", prefix)

    def requests(self, kind=None):
        """The log: dicts of kind, name, status, bytes (sent), received, fault, at, query, token."""
        return [one for one in self.get("log") if kind in (None, one["kind"])]

    def get(self, name):
        """One of the server's attributes, such as `most_in_flight` or `connections`."""
        return self._call("get", name)

    def reset(self):
        self._call("reset")

    def close(self):
        self._process.kill()
        self._process.communicate()

    def _call(self, method, *arguments, **options):
        with self._lock:
            pickle.dump((method, arguments, options), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)


@functools.cache
def _running():
    server = Bucket()
    atexit.register(server.close)
    return server


@pytest.fixture(name="bucket")
def bucket_fixture(monkeypatch):
    """An empty bucket, which this process and its children reach through gs://bucket."""
    server = _running()
    server.reset()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.endpoint)
    monkeypatch.setenv("no_proxy", "127.0.0.1", prepend=",")
    yield server
    assert [one for one in server.requests() if one["status"] == 501] == []
