"""From an Airflow connection to a login to Google Cloud Storage. Keys stay in memory."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from corpusops.errors import StorageError
from corpusops.storage.base import Login

# Airflow's Google provider once stored its fields under this prefix, and connections outlive that.
_PREFIX = "extra__google_cloud_platform__"
_UNSUPPORTED = ("key_secret_name", "credential_config_file", "impersonation_chain")


def login_from(extras: Mapping[str, Any]) -> Login:
    """The login that an Airflow connection's extras describe.

    `keyfile_dict` (JSON text or a mapping) or `key_path` gives a service account's key. With
    neither, the environment's default credentials are used. `project` is optional.
    """
    fields = {name.removeprefix(_PREFIX): value for name, value in extras.items() if value}
    if unsupported := [name for name in _UNSUPPORTED if name in fields]:
        # Ignoring it would mean acting as somebody else.
        raise StorageError(
            f"The Google Cloud connection sets {unsupported[0]}, which corpusops does not use. "
            "Give it keyfile_dict or key_path, or neither for the worker's own credentials."
        )
    given = [name for name in ("keyfile_dict", "key_path") if name in fields]
    if len(given) > 1:
        raise StorageError("The Google Cloud connection has keyfile_dict and key_path. Keep one.")
    credentials = _service_account(given[0], fields[given[0]]) if given else None
    if given and credentials is None:
        raise StorageError(
            f"The {given[0]} of the Google Cloud connection does not give a service account's "
            "JSON key that this worker can read. Fix the connection."
        )
    return Login(credentials, fields.get("project"))


def no_connection(conn_id: str) -> StorageError:
    return StorageError(
        f"Airflow has no connection {conn_id}, which the recipe names as gcs_conn_id. Add it."
    )


def _service_account(field: str, value: Any) -> Any:
    """None for a bad key, since the libraries' own errors may quote it."""
    try:
        if field == "key_path":
            return _from_key(Path(value).read_text())
        return _from_key(value if isinstance(value, str) else json.dumps(value))
    except Exception:
        return None


@cache
def _from_key(key: str) -> Any:
    """The same object for the same key, so that its token and its sockets are used again."""
    from google.oauth2 import service_account

    library: Any = service_account
    return library.Credentials.from_service_account_info(json.loads(key))
