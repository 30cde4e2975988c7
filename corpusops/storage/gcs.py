"""Storage in a Google Cloud Storage bucket."""

import base64
import io
import tempfile
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import google_crc32c

from corpusops.errors import StorageError
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login, Sync, folder_entry
from corpusops.storage.bucket import MARK, BucketStorage, bucket_and_name
from corpusops.storage.gcs_client import FAILURES, ONCE, ChunkRetry, lent_blob, translated
from corpusops.storage.gzipped import Unpacked
from corpusops.storage.local import naming
from corpusops.storage.prefetching import Span
from corpusops.storage.remote import PLACEHOLDER, Absent, Conflict, Page
from corpusops.storage.retries import unavailable

SMALL_UPLOAD_BYTES = 8 * 2**20
"""Up to this size, the client sends an upload as one request."""
CHUNK_BYTES = 32 * 2**20
"""How much of a larger one is in memory at once."""

_FIELDS = (
    "items(name,size,generation,updated,crc32c,contentEncoding,contentType),prefixes,nextPageToken"
)


class GcsStorage(BucketStorage):
    """Every write names the generation that it replaces, so a late or repeated one does no harm."""

    def __init__(self, login: Login = DEFAULT_LOGIN) -> None:
        self._blob = partial(lent_blob, login)

    def upload(self, spool: BinaryIO, location: str, sync: Sync = "name") -> None:
        with naming(tempfile.gettempdir(), "write in"):
            size, crc32c = _measure(spool)
        old = None
        while True:
            with suppress(Conflict):
                return self._call("upload", self._send, location, spool, size, crc32c, old)
            # Our own write after a lost reply, another try's equal one, or one to replace.
            old = None
            with suppress(Absent):
                found = self._call("read", self._look, location)
                if (found.size, _entry(found).crc32c) == (size, crc32c):
                    return None
                old = found.generation

    def _stat(self, location: str) -> Entry | None:
        return _entry(self._look(location)) if bucket_and_name(location)[1] else None

    def _mark(self, location: str) -> str | None:
        return (self._look(location).metadata or {}).get(MARK)

    def _look(self, location: str) -> Any:
        with self._blob(location, "read") as blob:
            blob.reload(**ONCE)
            return blob

    def _page(self, folder: str, recursive: bool, cursor: Any) -> Page:
        bucket, prefix = bucket_and_name(f"{folder}/")
        options = {"delimiter": None if recursive else "/", "fields": _FIELDS, **ONCE}
        with self._blob(folder, "list") as blob:
            listing = blob.client.list_blobs(bucket, prefix=prefix, page_token=cursor, **options)
            found = next(listing.pages)
        folders = [folder_entry(f"gs://{bucket}/{one}") for one in found.prefixes]
        return [*map(_entry, found), *folders], listing.next_page_token or None

    def _get(self, location: str, span: Span | None, identity: str | None) -> tuple[str, bytes]:
        part = {"start": span[0], "end": span[1] - 1} if span else {}
        # Unless raw, the service would unpack a gzip-encoded object, and ignore the range.
        options = {"raw_download": True, "single_shot_download": True, **part, **ONCE}
        checksum = None if span else "crc32c"
        with self._blob(location, "read") as blob:
            data = blob.download_as_bytes(
                if_generation_match=identity, checksum=checksum, **options
            )
        # A stream, which names the generation, unpacks what it gets.
        if _is_gzipped(blob) and not identity:
            if span:
                raise StorageError(
                    f"{location} is stored with Content-Encoding gzip, so its parts cannot be "
                    "read. Copy the dataset again, without compression."
                )
            data = Unpacked(io.BytesIO(data), location).read()
        return str(blob.generation), data

    def _replace(self, location: str, data: bytes, old: str | None, mark: str) -> None:
        file = io.BytesIO(data)
        self._send(location, file, *_measure(file), old, mark)

    def _send(
        self, location: str, file: BinaryIO, size: int, crc32c: int, old: str | None, mark: str = ""
    ) -> None:
        options = {"if_generation_match": int(old or 0), "checksum": None, **ONCE}
        if size > SMALL_UPLOAD_BYTES:
            options["retry"] = ChunkRetry(location)
        with self._blob(location, "upload") as blob:
            # Given the checksum beforehand, the service refuses damaged bytes and stores nothing.
            blob.crc32c = base64.b64encode(crc32c.to_bytes(4)).decode()
            blob.chunk_size = CHUNK_BYTES
            if mark:
                blob.metadata = {MARK: mark}
            try:
                blob.upload_from_file(file, rewind=True, size=size, **options)
            except ValueError as error:
                # The client's own error, of this very class, for a chunk that was kept in part.
                if type(error) is not ValueError or size <= SMALL_UPLOAD_BYTES:
                    raise
                raise unavailable(location, "upload", "the service lost part of a chunk") from None

    def _delete(self, location: str) -> None:
        with self._blob(location, "delete") as blob:
            blob.delete(**ONCE)

    def _failure(self, error: Exception, location: str, verb: str) -> Exception | None:
        return translated(error, location, verb) if isinstance(error, FAILURES) else None


def _entry(blob: Any) -> Entry:
    marked = blob.name.endswith("_$folder$") or blob.content_type == "application/x-directory"
    is_folder = blob.name.endswith("/") or (marked and not blob.size)
    return Entry(
        f"gs://{blob.bucket.name}/{blob.name}",
        blob.size or 0,
        PLACEHOLDER if is_folder else str(blob.generation),
        blob.updated.timestamp(),
        # An object under a customer's own key shows no checksum.
        int.from_bytes(base64.b64decode(blob.crc32c)) if blob.crc32c else None,
        _is_gzipped(blob),
    )


def _is_gzipped(blob: Any) -> bool:
    # Under a name that says gzip, the stored bytes are what the name promises.
    return blob.content_encoding == "gzip" and not blob.name.lower().endswith((".gz", ".gzip"))


def _measure(file: BinaryIO) -> tuple[int, int]:
    """A file's size and crc32c."""
    file.seek(0)
    crc = 0
    while data := file.read(2**20):
        crc = google_crc32c.extend(crc, data)
    return file.tell(), crc
