"""Locations as users write them, and the storage that serves each."""

import os
import re

from corpusops.errors import UsageError
from corpusops.storage.base import DEFAULT_LOGIN, Login, Storage
from corpusops.storage.local import LocalStorage

_BUCKET = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?")
_BY_NAME = "Name each file, or use a template."
_BY_ENVIRONMENT = (
    "Locations are stored and logged, so remove it, and give credentials through the environment."
)


def is_url(location: str) -> bool:
    return "://" in location


def resolve(place: str | os.PathLike[str], base: str = ".") -> str:
    """The location that `place` means when written in the local folder `base`."""
    place = os.fspath(place)
    if is_url(place):
        _check_url(place)
        return place.rstrip("/")
    return os.path.abspath(os.path.join(base, os.path.expanduser(place)))


def join(folder: str, path: str) -> str:
    return f"{folder.removesuffix('/')}/{path}"


def storage_for(location: str, login: Login = DEFAULT_LOGIN) -> Storage:
    """Each client is imported only when it is needed, as that takes longer than a small build."""
    if not is_url(location):
        return LocalStorage()
    scheme = _scheme(location)
    if scheme == "gs":
        from corpusops.storage.gcs import GcsStorage

        return GcsStorage(login)
    if scheme == "hf":
        from corpusops.storage.hub import HubStorage

        return HubStorage()
    if scheme == "s3":
        try:
            from corpusops.storage.s3 import S3Storage
        except ImportError:
            raise UsageError("s3:// needs the s3 extra. Run: pip install boto3") from None
        return S3Storage()
    from corpusops.storage.web import WebStorage

    return WebStorage()


def _scheme(url: str) -> str:
    scheme = url.partition("://")[0]
    if scheme not in ("gs", "s3", "hf", "https", "http"):
        raise UsageError(
            f"corpusops cannot open {scheme}:// locations. It takes local paths, gs:// and s3://, "
            "and for reading also hf:// and https://."
        )
    return scheme


def _check_url(url: str) -> None:
    """Locations are stored in plans and are logged. No message here quotes a secret."""
    scheme, rest = _scheme(url), url.partition("://")[2]
    host, web = rest.partition("/")[0], scheme.startswith("http")
    # A password may hold a slash, and then only its colon is in the first part.
    if "@" in host or re.search(r":(?!\d+$)" if web else ":", re.sub(r"\[.*]|\{.*?}", "", host)):
        raise UsageError(
            f"This {scheme}:// location holds a user name or password. {_BY_ENVIRONMENT}"
        )
    # Elsewhere than on the web, a question mark alone is a wildcard.
    if query := re.search(r"[?#]" if web else r"\?[\w.-]+=", rest):
        raise UsageError(
            f"{scheme}://{rest[: query.start()]} is followed by a query, which may be a "
            f"signature. {_BY_ENVIRONMENT}"
        )
    if web and "*" in rest:
        raise UsageError(f"{url} has a wildcard, and a web server cannot be listed. {_BY_NAME}")
    if not (host if web else _BUCKET.fullmatch(host)):
        raise UsageError(f"{url} does not start with the name of a {'host' if web else 'bucket'}.")
