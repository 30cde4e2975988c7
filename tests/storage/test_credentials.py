"""A connection's key signs requests, and shows up nowhere."""

import json
import logging
import threading
import traceback

import google.auth
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from corpusops.errors import StorageError, TransientError
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.storage import gcs_client
from corpusops.storage.gcs import GcsStorage
from corpusops.storage.gcs_credentials import login_from
from tests.helpers import make_records, write_recipe, write_shard
from tests.storage.web_server import serving

TOKEN = "dummy-access-token"


@pytest.fixture(scope="module")
def pem():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture
def key(pem, bucket, monkeypatch):
    """A dummy key, whose token service and storage are both on loopback."""

    def answer(request):
        granted = request.path == "/token"
        body = (
            {"access_token": TOKEN, "expires_in": 3600} if granted else {"error": "invalid_grant"}
        )
        return 200 if granted else 400, {}, json.dumps(body).encode()

    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", bucket.endpoint)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    with serving(answer) as address:
        yield {"private_key": pem, "client_email": "a@example.com", "token_uri": f"{address}/token"}


@pytest.mark.parametrize("form", ["mapping", "text", "path"])
def test_a_key_signs_every_request_and_is_stored_nowhere(key, bucket, tmp_path, caplog, form):
    caplog.set_level(logging.DEBUG)
    (tmp_path / "key.json").write_text(json.dumps(key))
    extras = {
        "mapping": {"keyfile_dict": key, "project": "dummy", "key_path": ""},
        "text": {"extra__google_cloud_platform__keyfile_dict": json.dumps(key)},
        "path": {"key_path": str(tmp_path / "key.json")},
    }
    login = login_from(extras[form])
    write_shard(tmp_path / "in/a.jsonl", make_records(5))
    recipe = load_recipe(write_recipe(tmp_path, output="gs://bucket/out"))
    result = run_stages(make_plan(recipe, Options(), login=login))
    assert {one["token"] for one in bucket.requests()} == {f"Bearer {TOKEN}"}
    seen = repr([bucket.contents(), caplog.text, result, login])
    assert TOKEN not in seen
    assert key["private_key"].splitlines()[1] not in seen


def test_returning_to_a_connection_opens_nothing_new(key, bucket):
    for email in ("a@example.com", "b@example.com") * 3:
        GcsStorage(login_from({"keyfile_dict": key | {"client_email": email}})).read(
            "gs://bucket/a"
        )
    assert bucket.get("connections") == 2


def test_an_emulator_is_never_sent_credentials(key, bucket, monkeypatch):
    storage = GcsStorage(login_from({"keyfile_dict": key}))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.endpoint.removeprefix("http://"))
    storage.write("gs://bucket/a", b"x")
    assert storage.read("gs://bucket/a") == b"x"
    assert [one["token"] for one in bucket.requests()] == [None, None]


BAD = [
    {"keyfile_dict": '{"private_key": "SECRET"'},
    {"keyfile_dict": {"private_key": "SECRET", "client_email": "a", "token_uri": "b"}},
    {"key_path": "SECRET"},
    {"key_path": "SECRET", "keyfile_dict": "SECRET"},
    {"impersonation_chain": "SECRET"},
]


@pytest.mark.parametrize("extras", BAD)
def test_a_bad_connection_is_refused_without_being_quoted(extras):
    with pytest.raises(StorageError, match="connection") as raised:
        login_from(extras)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_a_revoked_key_is_a_clear_error(key):
    login = login_from({"keyfile_dict": key | {"token_uri": key["token_uri"] + "-revoked"}})
    for action in (GcsStorage(login).read, GcsStorage(login).stat):
        with pytest.raises(StorageError, match="refused the Google Cloud credentials"):
            action("gs://bucket/a")


def test_a_token_that_is_no_longer_taken_is_renewed(key, bucket):
    bucket.put("a", b"x")
    bucket.configure(script=[("download", "401")])
    assert GcsStorage(login_from({"keyfile_dict": key})).read("gs://bucket/a") == b"x"


def test_a_stalled_token_server_does_not_hang_a_read(key, monkeypatch, impatient):
    monkeypatch.setitem(gcs_client.ONCE, "timeout", 0.05)
    over = threading.Event()
    with serving(lambda _: over.wait(60) and (500, {}, b"")) as address:
        login = login_from({"keyfile_dict": key | {"token_uri": address}})
        try:
            with pytest.raises(TransientError, match="sign-in service cannot be reached"):
                GcsStorage(login).read("gs://bucket/a")
        finally:
            over.set()


def test_no_proxy_counts_for_the_token_while_downloads_take_the_proxy(key, bucket, monkeypatch):
    asked = []

    def proxy(request):
        asked.append(request.path)
        return 200, {}, b"through the proxy"

    with serving(proxy) as address:
        monkeypatch.setenv("http_proxy", address)
        # The token's server is at 127.0.0.1, which no_proxy names.
        endpoint = bucket.endpoint.replace("127.0.0.1", "localhost")
        monkeypatch.setenv("API_ENDPOINT_OVERRIDE", endpoint)
        storage = GcsStorage(login_from({"keyfile_dict": key}))
        assert storage.read("gs://bucket/a") == b"through the proxy"
    assert [path.startswith(endpoint) for path in asked] == [True]


def test_having_no_credentials_is_a_clear_error(key, monkeypatch):
    def find_none(**_):
        raise google.auth.exceptions.DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", find_none)
    with pytest.raises(StorageError, match=r"no usable .* GOOGLE_APPLICATION_CREDENTIALS"):
        GcsStorage().read("gs://bucket/a")
