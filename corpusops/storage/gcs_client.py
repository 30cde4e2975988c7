"""This process's connection to Google Cloud Storage, and its failures as our own errors."""

import os
from collections.abc import Callable, Container
from typing import Any, TypeVar
from urllib.parse import quote

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError
from google.auth import exceptions as auth
from google.auth.credentials import AnonymousCredentials
from google.auth.transport.requests import Request
from google.cloud import storage
from google.cloud.storage.exceptions import InvalidResponse

from corpusops.errors import CorpusOpsError, StorageError
from corpusops.storage.base import Login
from corpusops.storage.process import PerProcess
from corpusops.storage.refusals import Refused, said_in
from corpusops.storage.retries import disconnected, is_curable, retrying, unavailable

T = TypeVar("T")

CONNECTIONS = 128
TIMEOUT_SECONDS = 30
"""For each wait on a socket, and not for a whole transfer."""

_FAILURES = (
    Refused,
    GoogleAPICallError,
    InvalidResponse,
    auth.GoogleAuthError,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


class Absent(Exception):
    """There is no such object."""


class Conflict(Exception):
    """The object's generation is not the one that the request named."""


class _TokenRequest(Request):
    """On a session of its own, as the token's server may lie on the other side of a proxy."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        send: Any = super().__call__
        return send(*arguments, **{"timeout": TIMEOUT_SECONDS} | options)


class Connection:
    def __init__(self, emulator: str | None, login: Login) -> None:
        library: Any = storage
        if emulator:
            endpoint = emulator if "://" in emulator else f"http://{emulator}"
            anonymous: Any = AnonymousCredentials
            options = {"api_endpoint": endpoint.rstrip("/")}
            self.client = library.Client(None, anonymous(), client_options=options)
        else:
            self.client = library.Client(login.project, login.credentials)
        # The only uses of the client's private names: it offers no other way to do either.
        # For its traces, it would ask about the bucket on threads of its own, with retries.
        self.client._bucket_metadata_cache = None
        session, self._endpoint = self.client._http, self.client.api_endpoint
        adapter = session.get_adapter(self._endpoint)
        # The default of 10 would open and drop a connection for every further request in flight.
        adapter.init_poolmanager(4, CONNECTIONS)
        self._pool = _pool_like(session, self._endpoint)
        self._credentials = None if emulator else session.credentials
        self._token_request = _TokenRequest()

    def blob(self, location: str) -> Any:
        bucket, name = bucket_and_name(location)
        return self.client.bucket(bucket).blob(name)

    def download(self, location: str, span: range | None, generation: str | None = None) -> Any:
        """The response that holds an object's stored bytes, or a range of them.

        Not `Blob.download_as_bytes`, which takes several times the processor time for each
        request, and so would limit how fast a training job can read small blocks.
        """
        bucket, name = bucket_and_name(location)
        url = f"{self._endpoint}/download/storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media"
        url += f"&ifGenerationMatch={generation}" if generation else ""
        # Without this the service would unpack a gzip-encoded object, and ignore the range.
        headers = {"Accept-Encoding": "gzip"}
        if span:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        return self.send("GET", url, headers, None, (200, 206, 416))

    def send(
        self, method: str, url: str, headers: dict[str, str], body: Any, good: Container[int]
    ) -> Any:
        """Raises Refused unless the response's status is a `good` one."""

        def signed() -> Any:
            if self._credentials:
                self._credentials.before_request(self._token_request, method, url, headers)
            options = {"timeout": TIMEOUT_SECONDS, "retries": False, "decode_content": False}
            return self._pool.urlopen(method, url, False, headers=headers, body=body, **options)

        response = signed()
        if response.status == 401 and self._credentials:
            self._credentials.refresh(self._token_request)
            response = signed()
        if response.status not in good:
            raise Refused(response.status, response.headers, said_in(response.data))
        return response


def _pool_like(session: Any, endpoint: str) -> Any:
    """urllib3, with the proxy and certificates that the client's session uses for `endpoint`."""
    settings = session.merge_environment_settings(endpoint, {}, None, None, None)
    bundle = settings["verify"]
    bundle = bundle if isinstance(bundle, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
    options: Any = {"maxsize": CONNECTIONS}
    options["ca_cert_dir" if os.path.isdir(bundle) else "ca_certs"] = bundle
    if proxy := requests.utils.select_proxy(endpoint, settings["proxies"]):
        adapter = requests.adapters.HTTPAdapter(pool_maxsize=options.pop("maxsize"))
        return adapter.proxy_manager_for(proxy, **options)
    return urllib3.PoolManager(**options)


# A client that crosses a fork shares its sockets, and then hands one process another's bytes.
_connections = PerProcess(Connection)


def bucket_and_name(location: str) -> tuple[str, str]:
    bucket, _, name = location.removeprefix("gs://").partition("/")
    return bucket, name


def call(login: Login, location: str, verb: str, request: Callable[[Connection], T]) -> T:
    """Make a request until it succeeds, is refused, or has failed for too long."""

    def attempt() -> T:
        try:
            return request(_connections(os.environ.get("STORAGE_EMULATOR_HOST"), login))
        except _FAILURES as error:
            # Not chained: a request's address can hold the key to an upload under way.
            raise _translated(error, location, verb) from None

    return retrying(attempt)


def spoils_upload(refused: Refused) -> bool:
    """Whether an upload must start afresh: its session has lapsed, or its bytes arrived damaged."""
    return refused.status in (404, 410) or (refused.status == 400 and "CRC32C" in refused.said)


def _translated(error: Any, location: str, verb: str) -> Exception:
    if isinstance(error, auth.GoogleAuthError):
        return _login_failure(error, location, verb)
    if isinstance(error, InvalidResponse | GoogleAPICallError):
        reply: Any = error.response
        error = Refused(reply.status_code, reply.headers, said_in(reply.content))
    if not isinstance(error, Refused):
        return disconnected(location, verb, error)
    status, said = error.status, error.said
    bucket = bucket_and_name(location)[0]
    if status == 404 and (verb == "list" or "bucket does not exist" in said):
        return StorageError(f"Cannot {verb} {location}: there is no bucket {bucket}. Create it.")
    if status == 404 and verb != "upload":
        return Absent()
    if status == 412:
        return Conflict()
    if is_curable(status) or spoils_upload(error):
        return unavailable(location, verb, f"{status} {said}", error.headers)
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
