"""Storage in a Google Cloud Storage bucket."""

import base64
import io
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

import google_crc32c

from corpusops.errors import CorruptReadError, InputError, StorageError
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login, Sync, folder_entry, to_depth
from corpusops.storage.concurrency import each
from corpusops.storage.gcs_client import TIMEOUT_SECONDS, Absent, Conflict, Connection, call, split
from corpusops.storage.local import changed, cut_short, naming
from corpusops.storage.stream import RangedStream

UPLOAD_CHUNK_BYTES = 32 * 2**20
"""How much of a large upload is in memory at once."""

_FIELDS = (
    "items(name,size,generation,updated,crc32c,contentEncoding,contentType),prefixes,nextPageToken"
)
_WRITER = "corpusops-write"


class GcsStorage:
    """Every write names the generation that it replaces, so a late or repeated one does no harm."""

    concurrency = 32

    def __init__(self, login: Login = DEFAULT_LOGIN) -> None:
        self._login = login

    def stat(self, location: str) -> Entry | None:
        blob = _look(self._login, location) if split(location)[1] else None
        return _entry(blob) if blob and not _is_placeholder(blob) else None

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        bucket = f"gs://{split(folder)[0]}/"
        entries = (
            folder_entry(bucket + one) if isinstance(one, str) else _entry(one)
            for one in _blobs(self._login, folder, "/" if depth == 1 else None)
            if isinstance(one, str) or not _is_placeholder(one)
        )
        return to_depth(entries, bucket + _prefix(folder), depth)

    def open(self, entry: Entry) -> BinaryIO:
        def fetch(start: int, stop: int) -> bytes:
            try:
                data = _download(
                    self._login, entry.location, range(start, stop), entry.identity
                ).data
            except (Absent, Conflict):
                raise changed(entry) from None
            if len(data) != stop - start:
                raise changed(entry)
            return cast(bytes, data)

        stream = cast(BinaryIO, RangedStream(entry, fetch))
        if entry.gzipped:
            from corpusops.storage.gzipped import unpacked

            return unpacked(stream, entry)
        return stream

    def read(self, location: str) -> bytes | None:
        return _read(self._login, location)

    def read_range(self, location: str, start: int, stop: int) -> bytes:
        if start == stop:
            return b""
        try:
            response = _download(self._login, location, range(start, stop))
        except Absent:
            raise cut_short(location) from None
        if _is_gzipped(location, response.headers.get("Content-Encoding")):
            raise StorageError(
                f"{location} is stored with Content-Encoding gzip, so its parts cannot be read. "
                "Copy the dataset again, without compression."
            )
        if response.status == 416 or len(response.data) != stop - start:
            raise cut_short(location)
        return cast(bytes, response.data)

    def write(self, location: str, data: bytes, sync: Sync = "name") -> None:
        self.upload(io.BytesIO(data), location)

    def update(self, location: str, change: Callable[[bytes | None], bytes | None]) -> None:
        while True:
            # The generation first: if the content is newer than that, the write is refused.
            found = _look(self._login, location)
            stored, generation = (
                (_read(self._login, location), found.generation) if found else (None, 0)
            )
            if (data := change(stored)) is None:
                return
            # Equal content could be a rival's, so a mark tells this write after a lost reply.
            mark = {_WRITER: os.urandom(8).hex()}
            file = io.BytesIO(data)
            if _put(self._login, location, file, *_measure(file), generation, mark):
                return
            if (found := _look(self._login, location)) and found.metadata == mark:
                return

    @contextmanager
    def spool(self, folder: str) -> Iterator[BinaryIO]:
        # It has no name on disk, so that not even kill -9 leaves it behind.
        with naming(tempfile.gettempdir(), "write in"), tempfile.TemporaryFile() as file:
            cast(Any, file).raw.name = f"a scratch file in {tempfile.gettempdir()}"
            yield file

    def upload(self, spool: BinaryIO, location: str, sync: Sync = "name") -> None:
        with naming(tempfile.gettempdir(), "write in"):
            size, crc32c = _measure(spool)
        generation = 0
        while not _put(self._login, location, spool, size, crc32c, generation):
            # Our own write after a lost reply, another try's equal one, or one to replace.
            found = _look(self._login, location)
            if found and (found.size, found.crc32c) == (size, crc32c):
                return
            generation = found.generation if found else 0

    def delete(self, location: str) -> None:
        with suppress(Absent):
            call(self._login, location, "delete", lambda to: to.blob(location).delete(**_ONCE))

    def settle(self, folder: str) -> None:
        """An object is durable once its upload is acknowledged."""

    def delete_folder(self, folder: str) -> None:
        each(self, self.delete, map(_location, _blobs(self._login, folder, None)))


_ONCE: dict[str, Any] = {"retry": None, "timeout": TIMEOUT_SECONDS}
"""`call` does the retrying, so that every kind of failure has one rule."""


def _look(login: Login, location: str) -> Any:
    def request(to: Connection) -> Any:
        blob = to.blob(location)
        blob.reload(**_ONCE)
        return blob

    with suppress(Absent):
        return call(login, location, "read", request)
    return None


def _prefix(folder: str) -> str:
    return split(f"{folder.removesuffix('/')}/")[1]


def _blobs(login: Login, folder: str, delimiter: str | None) -> Iterator[Any]:
    """With a `delimiter`, also the names of the folders that it cuts off, as strings."""

    def page(token: str | None, to: Connection) -> tuple[Sequence[Any], str | None]:
        listing = to.client.list_blobs(
            split(folder)[0],
            prefix=_prefix(folder),
            delimiter=delimiter,
            page_token=token,
            fields=_FIELDS,
            **_ONCE,
        )
        found = next(listing.pages)
        return [*found, *found.prefixes], listing.next_page_token

    token = None
    while True:
        blobs, token = call(login, folder, "list", partial(page, token))
        yield from blobs
        if not token:
            return


def _is_placeholder(blob: Any) -> bool:
    """Whether the object only stands for a folder, as the console, gcsfuse and Hadoop make them."""
    marked = blob.name.endswith("_$folder$") or blob.content_type == "application/x-directory"
    return bool(blob.name.endswith("/") or (marked and not blob.size))


def _is_gzipped(name: str, encoding: str | None) -> bool:
    # Under a name that says gzip, the stored bytes are what the name promises.
    return encoding == "gzip" and not name.lower().endswith((".gz", ".gzip"))


def _location(blob: Any) -> str:
    return f"gs://{blob.bucket.name}/{blob.name}"


def _entry(blob: Any) -> Entry:
    # An object under a customer's own key shows no checksum.
    crc32c = int.from_bytes(base64.b64decode(blob.crc32c)) if blob.crc32c else None
    gzipped = _is_gzipped(blob.name, blob.content_encoding)
    modified = blob.updated.timestamp()
    return Entry(_location(blob), blob.size, str(blob.generation), modified, crc32c, gzipped)


def _download(login: Login, location: str, span: range, generation: str | None = None) -> Any:
    def request(to: Connection) -> Any:
        response = to.download(location, span, generation)
        if response.status == 200 and span.start:
            raise StorageError(f"Cannot read a part of {location}: the server ignores ranges.")
        return response

    return call(login, location, "read", request)


def _read(login: Login, location: str) -> bytes | None:
    def request(to: Connection) -> Any:
        response = to.download(location, None)
        stated = re.search(r"crc32c=([^,\s]+)", response.headers.get("x-goog-hash", ""))
        if stated and stated[1] != _measure(io.BytesIO(response.data))[1]:
            raise CorruptReadError(f"{location} was damaged on its way here.")
        return response

    try:
        response = call(login, location, "read", request)
    except Absent:
        return None
    data: bytes = response.data
    if _is_gzipped(location, response.headers.get("Content-Encoding")):
        try:
            data = zlib.decompress(data, wbits=31)
        except zlib.error:
            raise InputError(f"{location} has Content-Encoding gzip, and is not gzip.") from None
    return data


def _measure(file: BinaryIO) -> tuple[int, str]:
    """A file's size, and its crc32c as the service spells it."""
    file.seek(0)
    crc = 0
    while data := file.read(2**20):
        crc = google_crc32c.extend(crc, data)
    return file.tell(), base64.b64encode(crc.to_bytes(4)).decode()


def _put(
    login: Login,
    location: str,
    file: BinaryIO,
    size: int,
    crc32c: str,
    generation: int,
    metadata: dict[str, str] | None = None,
) -> bool:
    """Whether the object was at `generation`, and so now holds the file."""

    def request(to: Connection) -> None:
        blob = to.blob(location)
        # Given the checksum beforehand, the service refuses damaged bytes and stores nothing.
        blob.crc32c, blob.chunk_size = crc32c, UPLOAD_CHUNK_BYTES
        if metadata:
            blob.metadata = metadata
        blob.upload_from_file(
            file, rewind=True, size=size, if_generation_match=generation, checksum=None, **_ONCE
        )

    try:
        call(login, location, "upload", request)
    except Conflict:
        return False
    return True
