"""Storage in an S3 bucket, through boto3. Identity is the ETag."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import boto3
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED
from botocore import exceptions as boto
from botocore.config import Config

from corpusops.errors import CorruptReadError, StorageError
from corpusops.storage.base import Entry, Sync, folder_entry
from corpusops.storage.bucket import MARK, BucketStorage, bucket_and_name
from corpusops.storage.local import SPOOL_PREFIX
from corpusops.storage.prefetching import Span
from corpusops.storage.process import PerProcess
from corpusops.storage.refusals import Refused
from corpusops.storage.remote import PLACEHOLDER, Absent, Conflict, Page
from corpusops.storage.retries import disconnected, unavailable

PART_BYTES = 8 * 2**20
"""A larger upload goes in parts, of which boto3 holds ten in memory."""

_LOG_IN = (
    "Give this machine AWS credentials that may do that, or to read a public bucket set "
    "FSSPEC_S3_ANON=true."
)
_REMEDIES = {
    "NoSuchBucket": "There is no such bucket. Check its name.",
    "InvalidObjectState": "The object is archived. Restore it, or leave it out.",
    "ExpiredToken": "Renew the AWS credentials.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
}
_SEND_AGAIN = ("BadDigest", "IncompleteBody", "InvalidPart", "NoSuchUpload", "RequestTimeout")
_LOST = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError)


def _connect(endpoint: str | None, anonymous: str) -> Any:
    signature = UNSIGNED if anonymous.lower() in ("true", "1") else None
    config = Config(
        signature_version=signature, max_pool_connections=64, retries={"mode": "standard"}
    )
    return boto3.Session().client("s3", config=config)


_clients = PerProcess(_connect)
_tried: set[tuple[Any, str]] = set()
"""The clients and buckets that were seen to keep the conditions of a write."""


class S3Storage(BucketStorage):
    def upload(self, spool: BinaryIO, location: str, sync: Sync = "name") -> None:
        self._try_conditions(location)
        self._call("upload", _send, location, spool)

    def update(self, location: str, change: Callable[[bytes | None], bytes | None]) -> None:
        self._try_conditions(location)
        super().update(location, change)

    def _try_conditions(self, beside: str) -> None:
        """Before a process first writes to a bucket, on a scratch object that `gc` knows."""
        if (key := (_client(), bucket_and_name(beside)[0])) in _tried:
            return
        location = f"{beside.rpartition('/')[0]}/{SPOOL_PREFIX}{os.urandom(8).hex()}"

        def is_taken(old: str | None) -> bool:
            with suppress(Absent, Conflict):
                self._call("upload", self._replace, location, b"", old, "")
                return True
            return False

        self._call("upload", _send, location, io.BytesIO())
        try:
            taken = [is_taken(old) for old in (None, f'"{"0" * 32}"', self._read(location)[0])]
        finally:
            self.delete(location)
        if taken != [False, False, True]:
            raise StorageError(
                f"Cannot write {beside}: this server does not keep the conditions If-None-Match "
                "and If-Match, so two builds could lose a version. Upgrade it, or write elsewhere."
            )
        _tried.add(key)

    def _stat(self, location: str) -> Entry | None:
        if not bucket_and_name(location)[1]:
            return None
        found = _client().head_object(**_object(location))
        return _entry(location, found["ContentLength"], found)

    def _page(self, folder: str, recursive: bool, cursor: Any) -> Page:
        bucket, prefix = bucket_and_name(f"{folder}/")
        options = {} if recursive else {"Delimiter": "/"}
        options |= {"ContinuationToken": cursor} if cursor else {}
        found = _client().list_objects_v2(Bucket=bucket, Prefix=prefix, **options)
        root = f"s3://{bucket}/"
        files = [_entry(root + one["Key"], one["Size"], one) for one in found.get("Contents", [])]
        folders = [folder_entry(root + one["Prefix"]) for one in found.get("CommonPrefixes", [])]
        return files + folders, found["NextContinuationToken"] if found["IsTruncated"] else None

    def _get(self, location: str, span: Span | None, identity: str | None) -> tuple[str, bytes]:
        options = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        options |= {"IfMatch": identity} if identity else {}
        found = _client().get_object(**_object(location), **options)
        return found["ETag"], found["Body"].read()

    def _replace(self, location: str, data: bytes, old: str | None, mark: str) -> None:
        condition = {"IfMatch": old} if old else {"IfNoneMatch": "*"}
        _client().put_object(**_object(location), Body=data, Metadata={MARK: mark}, **condition)

    def _mark(self, location: str) -> str | None:
        metadata = _client().head_object(**_object(location))["Metadata"]
        # Some servers give the keys back in capitals.
        return next((mark for key, mark in metadata.items() if key.lower() == MARK), None)

    def _delete(self, location: str) -> None:
        _client().delete_object(**_object(location))

    def _failure(self, error: Any, location: str, verb: str) -> Exception | None:
        if isinstance(error, boto.FlexibleChecksumError):
            return CorruptReadError(f"{location} was damaged on its way here.")
        if isinstance(error, (*_LOST, urllib3.exceptions.HTTPError)):
            return disconnected(location, verb, error)
        if isinstance(error, boto.BotoCoreError):
            return StorageError(f"Cannot {verb} {location}: {str(error).rstrip('.')}. {_LOG_IN}")
        if not isinstance(error, boto.ClientError):
            return None
        about, fault = error.response.get("ResponseMetadata", {}), error.response.get("Error", {})
        code, status = fault.get("Code") or "", about.get("HTTPStatusCode", 500)
        # The answer to a HEAD has no body, and botocore then gives the status as its code.
        said = ": ".join(w for w in (code, fault.get("Message")) if w and not w.isdecimal())
        refused = Refused(status, about.get("HTTPHeaders", {}), said)
        if code in _SEND_AGAIN or status == 409:
            return unavailable(location, verb, refused.said)
        if status == 412:
            return Conflict()
        if code == "NoSuchKey" or (verb == "read" and code in ("404", "416", "InvalidRange")):
            return Absent()
        usual = _LOG_IN if status in (401, 403) else ""
        return refused.error(location, verb, _REMEDIES.get(code, usual))


def _client() -> Any:
    return _clients(os.environ.get("AWS_ENDPOINT_URL"), os.environ.get("FSSPEC_S3_ANON", ""))


def _object(location: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_name(location), strict=True))


def _send(location: str, file: BinaryIO) -> None:
    """boto3 adds checksums, sends a failed part again, and aborts an upload that it gives up."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= PART_BYTES:
        # The transfer manager would close the file, which another try needs.
        _client().put_object(**_object(location), Body=file.read())
    else:
        config = TransferConfig(PART_BYTES, preferred_transfer_client="classic")
        _client().upload_fileobj(file, **_object(location), Config=config)


def _entry(location: str, size: int, found: Any) -> Entry:
    identity = PLACEHOLDER if location.endswith(("/", "_$folder$")) else found["ETag"]
    # A listing may give fractions of a second, which the answer about one object lacks.
    return Entry(location, size, identity, found["LastModified"].timestamp() // 1)
