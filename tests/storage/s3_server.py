"""s3://bucket, served by moto on loopback, with a way to come between it and the client."""

import logging
import os
import threading

import pytest


def aws_settings(endpoint):
    """With these, boto3 looks nowhere else for an address or for credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
    }


class Moto:
    def __init__(self):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._app, self.buckets = create_backend_app("s3"), 0
        # One request at a time, since moto checks a condition and writes in two steps.
        self.server = make_server("127.0.0.1", 0, self._answer)
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def _answer(self, environ, start_response):
        from werkzeug import Request, Response

        reply = self.between(Request(environ), lambda: Response.from_app(self._app, environ, True))
        reply = Response(reply[1], reply[0]) if isinstance(reply, tuple) else reply
        return reply(environ, start_response)

    def names(self):
        return [one["Key"] for one in self.client.list_objects_v2(**self.at).get("Contents", [])]


@pytest.fixture(scope="session")
def moto():
    server = Moto()
    # Never undone, so that a read which outlives its test still goes to loopback.
    os.environ.update(aws_settings(server.endpoint))
    yield server
    server.server.shutdown()


@pytest.fixture
def s3(moto, monkeypatch):
    """A new bucket. `between(request, forward)` may answer with a status and a body instead."""
    import boto3

    for name, value in aws_settings(moto.endpoint).items():
        monkeypatch.setenv(name, value)
    moto.between = lambda request, forward: forward()
    moto.buckets += 1
    moto.at, moto.url = {"Bucket": f"bucket{moto.buckets}"}, f"s3://bucket{moto.buckets}"
    moto.client = getattr(moto, "client", None) or boto3.Session().client("s3")
    moto.client.create_bucket(**moto.at)
    return moto
