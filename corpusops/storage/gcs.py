"""Storage in a Google Cloud Storage bucket."""

import base64
import io
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

import google_crc32c

from corpusops.errors import InputError, StorageError
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login, Sync, folder_entry, to_depth
from corpusops.storage.concurrency import each
from corpusops.storage.gcs_client import ONCE, Absent, ChunkRetry, Conflict, bucket_and_name, call
from corpusops.storage.gzipped import Unpacked
from corpusops.storage.local import changed, cut_short, naming, scratch
from corpusops.storage.retries import unavailable
from corpusops.storage.stream import RangedStream

SMALL_UPLOAD_BYTES = 8 * 2**20
"""Up to this size, the client sends an upload as one request."""
CHUNK_BYTES = 32 * 2**20
"""How much of a larger one is in memory at once."""

_FIELDS = (
    "items(name,size,generation,updated,crc32c,contentEncoding,contentType),prefixes,nextPageToken"
)


class GcsStorage:
    """Every write names the generation that it replaces, so a late or repeated one does no harm."""

    concurrency = 32

    def __init__(self, login: Login = DEFAULT_LOGIN) -> None:
        self._call = partial(call, login)

    def stat(self, location: str) -> Entry | None:
        blob = self._look(location) if bucket_and_name(location)[1] else None
        return _entry(blob) if blob and not _is_placeholder(blob) else None

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        bucket = f"gs://{bucket_and_name(folder)[0]}/"
        entries = (
            folder_entry(bucket + one) if isinstance(one, str) else _entry(one)
            for one in self._blobs(folder, "/" if depth == 1 else None)
            if isinstance(one, str) or not _is_placeholder(one)
        )
        return to_depth(entries, f"{folder.removesuffix('/')}/", depth)

    def open(self, entry: Entry) -> BinaryIO:
        def fetch(start: int, stop: int) -> bytes:
            with suppress(Absent, Conflict):
                _, data = self._part(entry.location, start, stop, entry.identity)
                if len(data) == stop - start:
                    return data
            raise changed(entry)

        stream = cast(BinaryIO, RangedStream(entry, fetch))
        return cast(BinaryIO, Unpacked(stream, entry)) if entry.gzipped else stream

    def read(self, location: str) -> bytes | None:
        try:
            blob, data = self._download(location, checksum="crc32c")
            gzipped = _is_gzipped(location, blob.content_encoding)
            return zlib.decompress(data, wbits=31) if gzipped else data
        except Absent:
            return None
        except zlib.error:
            raise InputError(f"{location} has Content-Encoding gzip, and is not gzip.") from None

    def read_range(self, location: str, start: int, stop: int) -> tuple[str, bytes]:
        if start == stop:
            return "", b""
        with suppress(Absent):
            blob, data = self._part(location, start, stop)
            if _is_gzipped(location, blob.content_encoding):
                raise StorageError(
                    f"{location} is stored with Content-Encoding gzip, so its parts cannot be "
                    "read. Copy the dataset again, without compression."
                )
            if len(data) == stop - start:
                return str(blob.generation), data
        raise cut_short(location)

    def write(self, location: str, data: bytes, sync: Sync = "name") -> None:
        self.upload(io.BytesIO(data), location)

    def update(self, location: str, change: Callable[[bytes | None], bytes | None]) -> None:
        while True:
            # The generation first: if the content is newer than that, the write is refused.
            found = self._look(location)
            if (data := change(self.read(location) if found else None)) is None:
                return
            # Equal content could be a rival's, so a mark tells this write after a lost reply.
            mark, file = {"corpusops-write": os.urandom(8).hex()}, io.BytesIO(data)
            if self._put(location, file, *_measure(file), found, mark):
                return
            if (found := self._look(location)) and found.metadata == mark:
                return

    def spool(self, folder: str) -> AbstractContextManager[BinaryIO]:
        return scratch()

    def upload(self, spool: BinaryIO, location: str, sync: Sync = "name") -> None:
        with naming(tempfile.gettempdir(), "write in"):
            size, crc32c = _measure(spool)
        found = None
        while not self._put(location, spool, size, crc32c, found):
            # Our own write after a lost reply, another try's equal one, or one to replace.
            if (found := self._look(location)) and (found.size, found.crc32c) == (size, crc32c):
                return

    def delete(self, location: str) -> None:
        with suppress(Absent):
            self._call(location, "delete", lambda blob: blob.delete(**ONCE))

    def settle(self, folder: str) -> None:
        """An object is durable once its upload is acknowledged."""

    def delete_folder(self, folder: str) -> None:
        each(self, self.delete, map(_location, self._blobs(folder, None)))

    def _look(self, location: str) -> Any:
        def request(blob: Any) -> Any:
            blob.reload(**ONCE)
            return blob

        with suppress(Absent):
            return self._call(location, "read", request)
        return None

    def _blobs(self, folder: str, delimiter: str | None) -> Iterator[Any]:
        """With a `delimiter`, also the names of the folders that it cuts off, as strings."""
        bucket, prefix = bucket_and_name(f"{folder.removesuffix('/')}/")
        options = {"prefix": prefix, "delimiter": delimiter, "fields": _FIELDS, **ONCE}

        def page(token: str | None, blob: Any) -> tuple[Sequence[Any], str | None]:
            listing = blob.client.list_blobs(bucket, page_token=token, **options)
            found = next(listing.pages)
            return [*found, *found.prefixes], listing.next_page_token

        token = None
        while True:
            blobs, token = self._call(folder, "list", partial(page, token))
            yield from blobs
            if not token:
                return

    def _download(self, location: str, **options: Any) -> tuple[Any, bytes]:
        """The blob, as the reply describes it, and its bytes as they are stored."""
        # Unless raw, the service would unpack a gzip-encoded object, and ignore the range.
        options |= {"raw_download": True, "single_shot_download": True, **ONCE}
        return self._call(location, "read", lambda blob: (blob, blob.download_as_bytes(**options)))

    def _part(
        self, location: str, start: int, stop: int, generation: str | None = None
    ) -> tuple[Any, bytes]:
        blob, data = self._download(
            location, start=start, end=stop - 1, if_generation_match=generation, checksum=None
        )
        if len(data) > stop - start:
            raise StorageError(f"Cannot read a part of {location}: the server ignores ranges.")
        return blob, data

    def _put(
        self, location: str, file: BinaryIO, size: int, crc32c: str, old: Any, metadata: Any = None
    ) -> bool:
        """Whether the object was still `old`, or absent for None, and so now holds the file."""
        options = {"if_generation_match": old.generation if old else 0, "checksum": None, **ONCE}
        if size > SMALL_UPLOAD_BYTES:
            options["retry"] = ChunkRetry(location)

        def send(blob: Any) -> None:
            # Given the checksum beforehand, the service refuses damaged bytes and stores nothing.
            blob.crc32c, blob.chunk_size = crc32c, CHUNK_BYTES
            if metadata:
                blob.metadata = metadata
            try:
                blob.upload_from_file(file, rewind=True, size=size, **options)
            except ValueError as error:
                # The client's own error, of this very class, for a chunk that was kept in part.
                if type(error) is not ValueError or size <= SMALL_UPLOAD_BYTES:
                    raise
                raise unavailable(location, "upload", "the service lost part of a chunk") from None

        with suppress(Conflict):
            self._call(location, "upload", send)
            return True
        return False


def _is_placeholder(blob: Any) -> bool:
    """Whether the object only stands for a folder, as the console, gcsfuse and Hadoop make them."""
    marked = blob.name.endswith("_$folder$") or blob.content_type == "application/x-directory"
    return bool(blob.name.endswith("/") or (marked and not blob.size))


def _location(blob: Any) -> str:
    return f"gs://{blob.bucket.name}/{blob.name}"


def _entry(blob: Any) -> Entry:
    # An object under a customer's own key shows no checksum.
    crc32c = int.from_bytes(base64.b64decode(blob.crc32c)) if blob.crc32c else None
    gzipped = _is_gzipped(blob.name, blob.content_encoding)
    modified = blob.updated.timestamp()
    return Entry(_location(blob), blob.size or 0, str(blob.generation), modified, crc32c, gzipped)


def _is_gzipped(name: str, encoding: str | None) -> bool:
    # Under a name that says gzip, the stored bytes are what the name promises.
    return encoding == "gzip" and not name.lower().endswith((".gz", ".gzip"))


def _measure(file: BinaryIO) -> tuple[int, str]:
    """A file's size, and its crc32c as the service spells it."""
    file.seek(0)
    crc = 0
    while data := file.read(2**20):
        crc = google_crc32c.extend(crc, data)
    return file.tell(), base64.b64encode(crc.to_bytes(4)).decode()
