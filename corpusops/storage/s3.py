"""s3://bucket/key, through s3fs. Identity is the ETag, and every read demands it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import Any

import aiohttp
from botocore import exceptions as boto  # type: ignore[import-untyped]
from fsspec.asyn import sync
from s3fs import S3FileSystem

from corpusops.errors import CorpusOpsError, StorageError
from corpusops.storage.base import Entry, folder_entry
from corpusops.storage.local import changed
from corpusops.storage.process import PerProcess
from corpusops.storage.refusals import Refused
from corpusops.storage.retries import disconnected
from corpusops.storage.stream import Fetch

_LOG_IN = (
    "Give this machine AWS credentials that may read it, or for a public bucket set "
    "FSSPEC_S3_ANON=true."
)
_REMEDIES = {
    "NoSuchBucket": "There is no such bucket. Check its name.",
    "InvalidObjectState": "The object is archived. Restore it, or leave it out.",
    "ExpiredToken": "Renew the AWS credentials.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
}

# Its event loop runs on a thread, which a fork leaves behind.
_filesystem = PerProcess(lambda: S3FileSystem(skip_instance_cache=True, use_listings_cache=False))


class S3:
    def stat(self, location: str) -> Entry | None:
        with suppress(FileNotFoundError):
            return next(iter(_entries([_filesystem().info(location)])), None)
        return None

    def list(self, folder: str, recursive: bool) -> Iterable[Entry]:
        s3 = _filesystem()
        try:
            # Not find's `maxdepth`, which passes over a folder that it fails to list.
            found = s3.find(folder, detail=True).values() if recursive else s3.ls(folder, True)
        except FileNotFoundError as error:
            if error.__cause__:
                raise
            return []
        folders = [one["name"] for one in found if one["type"] == "directory" and not recursive]
        return [*_entries(found), *(folder_entry(f"s3://{name}") for name in folders)]

    def ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        bucket, _, key = entry.location.removeprefix("s3://").partition("/")

        def fetch(start: int, stop: int) -> bytes:
            s3, span = _filesystem(), f"bytes={start}-{stop - 1}"
            try:
                reply = s3.call_s3(
                    "get_object", Bucket=bucket, Key=key, Range=span, IfMatch=entry.identity
                )
                return bytes(sync(s3.loop, _content, reply["Body"]))
            except OSError as error:
                if (refused := _refused(error)) and refused.status in (404, 412):
                    raise changed(entry) from None
                raise

        return nullcontext(fetch)

    def failure(self, error: Exception, location: str) -> CorpusOpsError | None:
        if refused := _refused(error):
            usual = _LOG_IN if refused.status in (401, 403) else ""
            return refused.error(location, _REMEDIES.get(refused.code, usual))
        lost = boto.ConnectionError | boto.HTTPClientError | boto.IncompleteReadError
        if isinstance(error, lost | aiohttp.ClientError | TimeoutError | ConnectionError):
            return disconnected(location, "read", error)
        if isinstance(error, boto.BotoCoreError):
            return StorageError(f"Cannot read {location}: {str(error).rstrip('.')}. {_LOG_IN}")
        return None


async def _content(body: Any) -> Any:
    with closing(body):
        return await body.read()


def _refused(error: Exception) -> Refused | None:
    response = getattr(error.__cause__ or error, "response", None)
    if not isinstance(response, dict):
        return None
    about, fault = response.get("ResponseMetadata", {}), response.get("Error", {})
    # The answer to a HEAD has no body, and botocore then gives the status as its code.
    words = [str(fault.get(name) or "") for name in ("Code", "Message")]
    said = ": ".join(word for word in words if word and not word.isdecimal())
    status, headers = about.get("HTTPStatusCode", 500), about.get("HTTPHeaders", {})
    return Refused(status, headers, said, code=words[0])


def _entries(found: Iterable[dict[str, Any]]) -> list[Entry]:
    return [
        Entry(f"s3://{one['name']}", one["size"], one["ETag"], one["LastModified"].timestamp())
        for one in found
        if one["type"] == "file" and not one["name"].endswith(("/", "_$folder$"))
    ]
