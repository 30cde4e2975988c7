"""This process's connection to Google Cloud Storage's JSON API, and its failures as our errors.

Google's own client takes several times the processor time for each request, which would limit how
fast a training job reads small blocks. So only its library for signing in is used.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

import google.auth
import requests
import urllib3
from google.auth import exceptions as auth
from google.auth.credentials import with_scopes_if_required
from google.auth.transport.requests import Request

from corpusops.errors import CorpusOpsError, StorageError
from corpusops.storage.base import Login
from corpusops.storage.process import PerProcess
from corpusops.storage.retries import disconnected, is_curable, unavailable

CONNECTIONS = 128
TIMEOUT_SECONDS = 30
"""For each wait on a socket, and not for a whole transfer."""

Response = urllib3.BaseHTTPResponse

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class Absent(Exception):
    """There is no such object."""


class Conflict(Exception):
    """The object's generation is not the one that the request named."""


class _TokenRequest(Request):
    """On a session of its own, as the token's server may lie on the other side of a proxy."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        send: Any = super().__call__
        return send(*arguments, **{"timeout": TIMEOUT_SECONDS} | options)


class _Connection:
    def __init__(self, emulator: str | None, login: Login) -> None:
        domain = os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or "googleapis.com"
        endpoint = (
            emulator or os.environ.get("API_ENDPOINT_OVERRIDE") or f"https://storage.{domain}"
        )
        self._endpoint = (endpoint if "://" in endpoint else f"http://{endpoint}").rstrip("/") + "/"
        self._pool = _pool_for(self._endpoint)
        self._token_request = _TokenRequest()
        self._credentials = None
        if not emulator:
            scoped: Any = with_scopes_if_required
            found = login.credentials or google.auth.default(scopes=_SCOPES)[0]
            self._credentials = scoped(found, _SCOPES)

    def send(self, method: str, target: str, headers: dict[str, str], body: Any) -> Response:
        url = target if target.startswith("http") else self._endpoint + target
        response = self._signed(method, url, headers, body)
        if response.status == 401 and self._credentials:
            self._credentials.refresh(self._token_request)
            return self._signed(method, url, headers, body)
        return response

    def _signed(self, method: str, url: str, headers: dict[str, str], body: Any) -> Response:
        if self._credentials:
            self._credentials.before_request(self._token_request, method, url, headers)
        options: Any = {"timeout": TIMEOUT_SECONDS, "retries": False, "decode_content": False}
        return self._pool.urlopen(method, url, False, headers=headers, body=body, **options)


def _pool_for(endpoint: str) -> urllib3.PoolManager:
    """With the proxy and the certificates that the environment names for requests."""
    settings = requests.Session().merge_environment_settings(endpoint, {}, None, None, None)
    bundle = settings["verify"]
    bundle = bundle if isinstance(bundle, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
    trust: Any = {"ca_cert_dir" if os.path.isdir(bundle) else "ca_certs": bundle}
    if proxy := requests.utils.select_proxy(endpoint, settings["proxies"]):
        adapter: Any = requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS)
        proxied: urllib3.PoolManager = adapter.proxy_manager_for(proxy, **trust)
        return proxied
    return urllib3.PoolManager(maxsize=CONNECTIONS, **trust)


# A pool that crosses a fork shares its sockets, and then hands one process another's bytes.
_connections = PerProcess(_Connection)


def bucket_and_name(location: str) -> tuple[str, str]:
    bucket, _, name = location.removeprefix("gs://").partition("/")
    return bucket, name


def send(
    login: Login,
    location: str,
    verb: str,
    method: str,
    target: str,
    headers: Mapping[str, str] = {},
    body: bytes | None = None,
) -> Response:
    """One try of one request. `location` and `verb` are for its errors."""
    # Not chained: a request's address can hold the key to an upload under way.
    try:
        connection = _connections(os.environ.get("STORAGE_EMULATOR_HOST"), login)
        response = connection.send(method, target, dict(headers), body)
    except auth.GoogleAuthError as error:
        raise _login_failure(error, location, verb) from None
    except (urllib3.exceptions.HTTPError, ConnectionError) as error:
        raise disconnected(location, verb, error) from None
    if response.status >= 300 and response.status not in (308, 416):
        raise _refusal(response, location, verb)
    return response


def _refusal(response: Response, location: str, verb: str) -> Exception:
    status, bucket = response.status, bucket_and_name(location)[0]
    try:
        said = str(json.loads(response.data)["error"]["message"])
    except (ValueError, KeyError, TypeError):
        said = response.data.decode(errors="replace")
    said = " ".join(said.split())[:300].rstrip(".")
    if status == 404 and (verb == "list" or "bucket does not exist" in said):
        return StorageError(f"Cannot {verb} {location}: there is no bucket {bucket}. Create it.")
    if status == 404 and verb != "upload":
        return Absent()
    if status == 412:
        return Conflict()
    # An upload starts afresh when its bytes arrived damaged, or its session has lapsed.
    if is_curable(status) or status in (404, 410) or (status == 400 and "CRC32C" in said):
        return unavailable(location, verb, f"{status} {said}")
    remedy = {
        401: " Renew the credentials.",
        403: f" Grant this account a role on the bucket {bucket}: Storage Object Viewer to read, "
        "Storage Object User to write.",
    }
    return StorageError(f"Cannot {verb} {location}: {status} {said}.{remedy.get(status, '')}")


def _login_failure(error: Any, location: str, verb: str) -> CorpusOpsError:
    if isinstance(error, auth.TransportError) or error.retryable:
        return unavailable(location, verb, "Google's sign-in service cannot be reached")
    missing = isinstance(error, auth.DefaultCredentialsError)
    problem = "there are no usable" if missing else "Google refused the"
    return StorageError(
        f"Cannot {verb} {location}: {problem} Google Cloud credentials. Run `gcloud auth "
        "application-default login`, set GOOGLE_APPLICATION_CREDENTIALS to a key file, or in "
        "Airflow name a connection in the recipe's `airflow.gcs_conn_id`."
    )
