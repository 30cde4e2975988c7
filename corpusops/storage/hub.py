"""hf://datasets/owner/name@revision/path, and the same for models with no `datasets/`.

Reads are pinned to the commit that was listed. Identity is the file's own hash, so that a commit
which leaves a shard alone does not have it tokenized again.
"""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from huggingface_hub import HfApi, HfFileSystem, errors

from corpusops.errors import CorpusOpsError, StorageError, UsageError
from corpusops.storage.base import Entry, folder_entry
from corpusops.storage.local import changed
from corpusops.storage.process import PerProcess
from corpusops.storage.remote import refusal
from corpusops.storage.retries import disconnected
from corpusops.storage.stream import Fetch

_LOCATION = re.compile(
    r"(?P<root>hf://(?:(?P<kind>dataset|space)s/)?+(?!buckets/)(?P<name>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/[^/]+|[^/]+))?)(?P<path>/.*|)"
)
_LOG_IN = "For a private or gated repository, set HF_TOKEN."

# What it remembers cannot go stale, as it is only ever asked about commits.
_filesystem: PerProcess[Any] = PerProcess(lambda: HfFileSystem(skip_instance_cache=True))


class _RepoPath(NamedTuple):
    root: str
    kind: str | None
    name: str
    revision: str | None
    path: str

    def at(self, commit: str | None) -> str:
        return f"{f'{self.kind}s/' if self.kind else ''}{self.name}@{commit}"

    def commit(self) -> str:
        revision = self.revision and unquote(self.revision)
        return str(HfApi().repo_info(self.name, repo_type=self.kind, revision=revision).sha)

    def entries(self, commit: str, found: Iterable[dict[str, Any]]) -> list[Entry]:
        cut = len(self.at(commit))
        return [
            Entry(self.root + one["name"][cut:], one["size"], one["blob_id"], revision=commit)
            for one in found
            if one["type"] == "file"
        ]


class Hub:
    def stat(self, location: str) -> Entry | None:
        place = _parse(location)
        commit = place.commit()
        with suppress(FileNotFoundError, errors.EntryNotFoundError):
            found = _filesystem().info(place.at(commit) + place.path)
            return next(iter(place.entries(commit, [found])), None)
        return None

    def list(self, folder: str, recursive: bool) -> Iterable[Entry]:
        place = _parse(folder)
        commit = place.commit()
        path, depth = place.at(commit) + place.path, None if recursive else 1
        found = _filesystem().find(path, depth, withdirs=not recursive, detail=True).values()
        folders = [one["name"] for one in found if one["type"] == "directory"]
        at = place.at(commit)
        return [
            *place.entries(commit, found),
            *(folder_entry(place.root + name[len(at) :]) for name in folders),
        ]

    def ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        place = _parse(entry.location)

        def fetch(start: int, stop: int) -> bytes:
            try:
                path = place.at(entry.revision) + place.path
                with _filesystem().open(path, cache_type="none") as file:
                    file.seek(start)
                    return bytes(file.read(stop - start))
            except (FileNotFoundError, errors.EntryNotFoundError):
                raise changed(entry) from None

        return nullcontext(fetch)

    def failure(self, error: Exception, location: str) -> CorpusOpsError | None:
        if isinstance(error, errors.RevisionNotFoundError):
            return StorageError(f"Cannot read {location}: the Hub has no such revision.")
        if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            return StorageError(
                f"Cannot read {location}: the Hub shows no such repository. A dataset's "
                f"location starts with hf://datasets/. {_LOG_IN}"
            )
        if isinstance(error, errors.HfHubHTTPError):
            return refusal(location, error.response.status_code, _LOG_IN)
        if isinstance(error, errors.OfflineModeIsEnabled):
            return StorageError(f"Cannot read {location} while HF_HUB_OFFLINE is set.")
        # Which HTTP library these come from depends on the version of huggingface_hub.
        if any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
            return disconnected(location, "read", error)
        return None


def _parse(location: str) -> _RepoPath:
    if match := _LOCATION.fullmatch(location):
        return _RepoPath(**match.groupdict())
    raise UsageError(
        f"{location} is not in a Hub repository. Write it as hf://datasets/owner/name/path, "
        "with @revision after the name if you want one."
    )
