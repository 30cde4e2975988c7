"""This process's clients of Google Cloud Storage, and their failures as our own errors."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import google.auth
import requests
import urllib3
from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound
from google.api_core.retry import Retry
from google.auth import exceptions as auth
from google.auth.credentials import AnonymousCredentials, with_scopes_if_required
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from corpusops.errors import CorpusOpsError, CorruptReadError, StorageError
from corpusops.storage.base import Login
from corpusops.storage.bucket import bucket_and_name
from corpusops.storage.process import PerProcess
from corpusops.storage.refusals import Refused, said_in
from corpusops.storage.remote import Absent, Conflict
from corpusops.storage.retries import disconnected, is_curable, retrying, unavailable

T = TypeVar("T")

ONCE: dict[str, Any] = {"retry": None, "timeout": 30}
"""The retrying is ours, so that every failure has one rule. The timeout is for each wait."""

_LOST = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
FAILURES = (GoogleAPICallError, InvalidResponse, DataCorruption, auth.GoogleAuthError, *_LOST)


class _Clients:
    """One for each request in flight, as a client keeps only ten connections open."""

    def __init__(self, emulator: str | None, login: Login) -> None:
        # For its traces, each client would ask about the bucket on a thread of its own.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        credentials, options = login.credentials, {}
        if emulator:
            endpoint = emulator if "://" in emulator else f"http://{emulator}"
            credentials = AnonymousCredentials()  # type: ignore[no-untyped-call]
            options = {"api_endpoint": endpoint.rstrip("/")}
        elif credentials is None:
            credentials, _ = google.auth.default(scopes=Client.SCOPE)
        # Scoped here, so that the clients share one token.
        scoped = with_scopes_if_required(credentials, Client.SCOPE)  # type: ignore[no-untyped-call]
        self.make = partial(Client, login.project, scoped, client_options=options)
        self.idle: list[Any] = []


# A client that crosses a fork shares its sockets, and then hands one process another's bytes.
_clients = PerProcess(_Clients)
_known_buckets: set[str] = set()


@contextmanager
def lent_blob(login: Login, location: str, verb: str) -> Iterator[Any]:
    """On a client that nothing else uses meanwhile."""
    bucket, name = bucket_and_name(location)
    clients = _clients(os.environ.get("STORAGE_EMULATOR_HOST"), login)
    try:
        client = clients.idle.pop()
    except IndexError:
        client = clients.make()
    try:
        yield client.bucket(bucket).blob(name)
        _known_buckets.add(bucket)
    except NotFound:
        if verb == "list" or not _has_bucket(client, bucket):
            raise StorageError(
                f"Cannot {verb} {location}: there is no bucket {bucket}. Create it."
            ) from None
        raise
    finally:
        clients.idle.append(client)


class ChunkRetry(Retry):
    """Our rule, for each request of a large upload. What only a new upload cures passes through."""

    def __init__(self, location: str) -> None:
        super().__init__()
        self._location = location

    def __call__(self, func: Callable[..., T], on_error: object = None) -> Callable[..., T]:
        def attempt() -> T:
            try:
                return func()
            except (InvalidResponse, *_LOST) as error:
                if isinstance(error, _LOST) or is_curable(error.response.status_code):
                    raise translated(error, self._location, "upload") from None
                raise

        return partial(retrying, attempt)


def _has_bucket(client: Any, bucket: str) -> bool:
    """A missing object and a missing bucket have one status. A listing tells them apart."""
    if bucket not in _known_buckets:
        try:
            with suppress(Forbidden):
                next(client.list_blobs(bucket, max_results=1, **ONCE), None)
        except NotFound:
            return False
        _known_buckets.add(bucket)
    return True


def translated(error: Any, location: str, verb: str) -> Exception:
    if isinstance(error, auth.GoogleAuthError):
        return _login_failure(error, location, verb)
    if isinstance(error, DataCorruption):
        return CorruptReadError(f"{location} was damaged on its way here.")
    if isinstance(error, _LOST):
        return disconnected(location, verb, error)
    reply = error.response
    refused = Refused(reply.status_code, reply.headers, said_in(reply.content))
    status, said = refused.status, refused.said
    # An upload starts afresh if it was not kept, its bytes arrived damaged, or its session lapsed.
    if is_curable(status) or (verb == "upload" and status in (308, 400, 404, 410)):
        return unavailable(location, verb, f"{status} {said}", refused.headers)
    if status in (404, 416):
        return Absent()
    if status == 412:
        return Conflict()
    remedy = {
        401: " Renew the credentials.",
        403: f" Grant this account a role on the bucket {bucket_and_name(location)[0]}: Storage "
        "Object Viewer to read, Storage Object User to write.",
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
