"""hf://datasets/owner/name@revision/path, and the same for models with no `datasets/`.

Reads are pinned to the commit that was listed. Identity is the file's own hash, so that a commit
which leaves a shard alone does not have it tokenized again.

The Hub allows an anonymous client 500 API calls and 3,000 downloads in five minutes. HfFileSystem
spends a download on every range, and HfApi's listings have no timeout. So the requests are made
here, on huggingface_hub's session and with its login.
"""

import re
import threading
from bisect import bisect_left
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin

from huggingface_hub import constants, errors, get_session
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from corpusops.errors import StorageError, UsageError
from corpusops.storage.base import Entry, folder_entry
from corpusops.storage.refusals import Refused, said_in
from corpusops.storage.remote import Absent, Page, RemoteStorage
from corpusops.storage.retries import disconnected, is_curable
from corpusops.storage.snapshot import in_snapshot
from corpusops.storage.stream import Fetch

TIMEOUT_SECONDS = 60
_FEW_CALLS = 4

_LOCATION = re.compile(
    r"(?P<root>hf://(?P<kind>(?:datasets|spaces)/)?+(?!buckets/)(?P<name>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/[^/]+|[^/]+))?)(?:/(?P<path>.*))?"
)
_LOG_IN = "For a private or gated repository, set HF_TOKEN."
_REMEDIES = {
    "GatedRepo": "Accept the repository's terms on its page, and set HF_TOKEN.",
    "RevisionNotFound": "The Hub has no such revision.",
    "RepoNotFound": "The Hub shows no such repository. A dataset's location starts with "
    f"hf://datasets/. {_LOG_IN}",
}

_Row = dict[str, Any]
"""A file or a folder, as the API describes it."""
_path = itemgetter("path")


class _RepoPath(NamedTuple):
    root: str
    kind: str
    name: str
    revision: str
    path: str

    def commit(self) -> "_Commit":
        api = f"{constants.ENDPOINT}/api/{self.kind or 'models/'}{self.name}"
        return in_snapshot(_Commit, api, unquote(self.revision) or "main")

    def entry(self, row: _Row, commit: str) -> Entry:
        location = f"{self.root}/{row['path']}"
        if row["type"] != "file":
            return folder_entry(location)
        return Entry(location, row["size"], row["oid"], revision=commit)


class _Commit:
    """What a revision holds just now.

    A source of many days asks about many folders. So after a few calls, each one also fetches a
    page of the whole repository's listing. Once that is complete, it answers every question.
    """

    def __init__(self, api: str, revision: str) -> None:
        self._api = api
        found = _request("GET", f"{api}/revision/{quote(revision, safe='')}?expand=sha")
        self.sha: str = found.json()["sha"]
        self._calls = 0
        self._all: list[_Row] = []
        self._next_page: str | None = self._tree("", True)
        self._lock = threading.Lock()

    def file(self, path: str) -> list[_Row]:
        if self._is_listed():
            rows = self._between(path, f"{path}\0")
        else:
            url = f"{self._api}/paths-info/{self.sha}"
            rows = _request("POST", url, data={"paths": path, "expand": False}).json()
        return [row for row in rows if row["type"] == "file" and row["path"] == path]

    def under(self, folder: str, recursive: bool, url: str | None) -> tuple[list[_Row], str | None]:
        """The page at `url`, or the first one, and the next one's address."""
        if url:
            return _rows_at(url)
        if self._is_listed():
            # "0" is the character after the slash.
            return self._between(f"{folder}/", f"{folder}0") if folder else self._all, None
        try:
            return _rows_at(self._tree(folder, recursive))
        except Refused as refused:
            if not _is_absent(refused):
                raise
        return [], None

    def _is_listed(self) -> bool:
        with self._lock:
            self._calls += 1
            if self._next_page and self._calls > _FEW_CALLS:
                rows, self._next_page = _rows_at(self._next_page)
                self._all = sorted(self._all + rows, key=_path)
            return not self._next_page

    def _between(self, low: str, high: str) -> list[_Row]:
        start, stop = (bisect_left(self._all, edge, key=_path) for edge in (low, high))
        return self._all[start:stop]

    def _tree(self, folder: str, recursive: bool) -> str:
        url = f"{self._api}/tree/{self.sha}/{quote(folder, safe='')}".removesuffix("/")
        return f"{url}?recursive={str(recursive).lower()}&expand=false"


class _Download:
    """One file at one commit. The Hub is asked once for its address, and again when that lapses."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._address: str | None = None

    def fetch(self, lock: threading.Lock, start: int, stop: int) -> bytes:
        span = {"Range": f"bytes={start}-{stop - 1}"}
        address = self._renewed(lock, None)
        try:
            return bytes(_request("GET", address, span).content)
        except Refused as refused:
            if is_curable(refused.status):
                raise
        return bytes(_request("GET", self._renewed(lock, address), span).content)

    def _renewed(self, lock: threading.Lock, lapsed: str | None) -> str:
        with lock:
            if self._address is None or self._address is lapsed:
                self._address = self._resolve()
            return self._address

    def _resolve(self) -> str:
        """With no Range, as a signature may cover it. A renamed repository redirects first."""
        url = self._url
        for _ in range(5):
            target = _request("HEAD", url, follow_redirects=False).headers.get("Location", "")
            url = urljoin(url, target)
            if not target.startswith("/") or "/resolve/" not in target:
                break
        return url


# Addresses are only text, so workers that are forked may go on with those that the plan got.
_download = lru_cache(256)(_Download)


class HubStorage(RemoteStorage):
    def _stat(self, location: str) -> Entry | None:
        place = _parse(location)
        commit = place.commit()
        rows = commit.file(place.path) if place.path else []
        return place.entry(rows[0], commit.sha) if rows else None

    def _page(self, folder: str, recursive: bool, cursor: Any) -> Page:
        place = _parse(folder)
        commit, url = cursor or (place.commit(), None)
        rows, url = commit.under(place.path, recursive, url)
        wanted = (row for row in rows if row["type"] == "file" or not recursive)
        return [place.entry(row, commit.sha) for row in wanted], (commit, url) if url else None

    def _ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        place, lock = _parse(entry.location), threading.Lock()
        repository = f"{constants.ENDPOINT}/{place.kind}{place.name}"
        download = _download(f"{repository}/resolve/{entry.revision}/{quote(place.path)}")
        return nullcontext(partial(download.fetch, lock))

    def _failure(self, error: Exception, location: str, verb: str) -> Exception | None:
        if isinstance(error, Refused):
            if _is_absent(error) and verb == "read":
                return Absent()
            # To a stranger, the Hub answers a bare 401 for a repository that is not there.
            usual = {401: _REMEDIES["RepoNotFound"], 403: _LOG_IN}.get(error.status, "")
            return error.error(location, verb, _REMEDIES.get(error.code, usual))
        if isinstance(error, errors.OfflineModeIsEnabled):
            return StorageError(f"Cannot read {location} while HF_HUB_OFFLINE is set.")
        # Which HTTP library these come from depends on the version of huggingface_hub.
        if any(kind.__name__ == "RequestError" for kind in type(error).__mro__):
            return disconnected(location, "read", error)
        return None


def _request(method: str, url: str, headers: dict[str, str] | None = None, **options: Any) -> Any:
    """Only the Hub itself is shown the token. A request with `headers` is for a file's bytes."""
    token = None if url.startswith(f"{constants.ENDPOINT}/") else False
    sent = build_hf_headers(token=token)
    if headers or method == "HEAD":
        sent |= {"Accept-Encoding": "identity", **(headers or {})}
    response = get_session().request(method, url, headers=sent, timeout=TIMEOUT_SECONDS, **options)
    if response.status_code >= 400:
        code, message = (response.headers.get(f"X-Error-{one}") for one in ("Code", "Message"))
        said = ": ".join(filter(None, (code, message or said_in(response.content))))
        raise Refused(response.status_code, response.headers, said, code or "")
    return response


def _rows_at(url: str) -> tuple[list[_Row], str | None]:
    response = _request("GET", url)
    return response.json(), response.links.get("next", {}).get("url")


def _is_absent(refused: Refused) -> bool:
    return refused.code == "EntryNotFound"


def _parse(location: str) -> _RepoPath:
    if match := _LOCATION.fullmatch(location):
        return _RepoPath(**match.groupdict(""))
    raise UsageError(
        f"{location} is not in a Hub repository. Write it as hf://datasets/owner/name/path, "
        "with @revision after the name if you want one."
    )
