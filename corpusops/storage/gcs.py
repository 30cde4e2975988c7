"""Storage in a Google Cloud Storage bucket."""

import base64
import datetime
import io
import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import BinaryIO, cast
from urllib.parse import quote, urlencode

import google_crc32c
import msgspec

from corpusops.errors import CorruptReadError, InputError, StorageError
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login, Sync, folder_entry, to_depth
from corpusops.storage.concurrency import each
from corpusops.storage.gcs_client import Absent, Conflict, Response, bucket_and_name, send
from corpusops.storage.local import changed, cut_short, naming, scratch
from corpusops.storage.retries import retrying
from corpusops.storage.stream import RangedStream

UPLOAD_CHUNK_BYTES = 32 * 2**20
"""How much of a large upload is in memory at once."""
SMALL_UPLOAD_BYTES = 8 * 2**20
"""Up to this size, an upload is one request."""

_FIELDS = (
    "items(name,size,generation,updated,crc32c,contentEncoding,contentType),prefixes,nextPageToken"
)


class _Object(msgspec.Struct, rename="camel"):
    name: str
    generation: int
    updated: datetime.datetime
    size: int = 0
    crc32c: str | None = None
    """An object under a customer's own key shows none."""
    content_encoding: str | None = None
    content_type: str | None = None
    metadata: dict[str, str | None] = {}

    @property
    def is_placeholder(self) -> bool:
        """Whether it only stands for a folder, as the console, gcsfuse and Hadoop make them."""
        marked = self.name.endswith("_$folder$") or self.content_type == "application/x-directory"
        return self.name.endswith("/") or (marked and not self.size)

    def entry(self, location: str) -> Entry:
        crc32c = int.from_bytes(base64.b64decode(self.crc32c)) if self.crc32c else None
        gzipped, modified = _is_gzipped(self.name, self.content_encoding), self.updated.timestamp()
        return Entry(location, self.size, str(self.generation), modified, crc32c, gzipped)


class _Page(msgspec.Struct, rename="camel"):
    items: list[_Object] = []
    prefixes: list[str] = []
    next_page_token: str | None = None


class GcsStorage:
    """Every write names the generation that it replaces, so a late or repeated one does no harm."""

    concurrency = 32

    def __init__(self, login: Login = DEFAULT_LOGIN) -> None:
        self._send = partial(send, login)

    def stat(self, location: str) -> Entry | None:
        found = self._look(location) if bucket_and_name(location)[1] else None
        return found.entry(location) if found and not found.is_placeholder else None

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        def entries(root: str) -> Iterator[Entry]:
            for page in self._pages(folder, "/" if depth == 1 else None):
                yield from (o.entry(root + o.name) for o in page.items if not o.is_placeholder)
                yield from (folder_entry(root + name) for name in page.prefixes)

        return to_depth(entries(_root(folder)), f"{folder.removesuffix('/')}/", depth)

    def open(self, entry: Entry) -> BinaryIO:
        def fetch(start: int, stop: int) -> bytes:
            with suppress(Absent, Conflict):
                data = self._part(entry.location, start, stop, entry.identity).data
                if len(data) == stop - start:
                    return data
            raise changed(entry)

        stream = cast(BinaryIO, RangedStream(entry, fetch))
        if entry.gzipped:
            from corpusops.storage.gzipped import unpacked

            return unpacked(stream, entry)
        return stream

    def read(self, location: str) -> bytes | None:
        def whole() -> Response:
            response = self._download(location, {})
            stated = re.search(r"crc32c=([^,\s]+)", response.headers.get("x-goog-hash", ""))
            if stated and stated[1] != _measure(io.BytesIO(response.data))[1]:
                raise CorruptReadError(f"{location} was damaged on its way here.")
            return response

        try:
            response = retrying(whole)
            gzipped = _is_gzipped(location, response.headers.get("Content-Encoding"))
            return zlib.decompress(response.data, wbits=31) if gzipped else response.data
        except Absent:
            return None
        except zlib.error:
            raise InputError(f"{location} has Content-Encoding gzip, and is not gzip.") from None

    def read_range(self, location: str, start: int, stop: int) -> bytes:
        if start == stop:
            return b""
        with suppress(Absent):
            response = self._part(location, start, stop)
            if _is_gzipped(location, response.headers.get("Content-Encoding")):
                raise StorageError(
                    f"{location} is stored with Content-Encoding gzip, so its parts cannot be "
                    "read. Copy the dataset again, without compression."
                )
            if response.status != 416 and len(response.data) == stop - start:
                return response.data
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
            if self._put(location, file, *_measure(file), found, metadata=mark):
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
            retrying(self._send, location, "delete", "DELETE", _target(location))

    def settle(self, folder: str) -> None:
        """An object is durable once its upload is acknowledged."""

    def delete_folder(self, folder: str) -> None:
        names = (one.name for page in self._pages(folder) for one in page.items)
        each(self, self.delete, (_root(folder) + name for name in names))

    def _look(self, location: str) -> _Object | None:
        with suppress(Absent):
            response = retrying(self._send, location, "read", "GET", _target(location))
            return msgspec.json.decode(response.data, type=_Object, strict=False)
        return None

    def _pages(self, folder: str, delimiter: str | None = None) -> Iterator[_Page]:
        token, prefix = None, bucket_and_name(f"{folder.removesuffix('/')}/")[1]
        query = {"prefix": prefix, "delimiter": delimiter, "fields": _FIELDS}
        while True:
            target = _target(_root(folder), **query, pageToken=token)
            response = retrying(self._send, folder, "list", "GET", target)
            yield (page := msgspec.json.decode(response.data, type=_Page, strict=False))
            if not (token := page.next_page_token):
                return

    def _download(self, location: str, headers: dict[str, str], at: str | None = None) -> Response:
        target = "download/" + _target(location, alt="media", ifGenerationMatch=at)
        # Without this the service would unpack a gzip-encoded object, and ignore the range.
        return self._send(location, "read", "GET", target, headers | {"Accept-Encoding": "gzip"})

    def _part(self, location: str, start: int, stop: int, at: str | None = None) -> Response:
        response = retrying(self._download, location, {"Range": f"bytes={start}-{stop - 1}"}, at)
        if response.status == 200 and start:
            raise StorageError(f"Cannot read a part of {location}: the server ignores ranges.")
        return response

    def _put(
        self,
        location: str,
        file: BinaryIO,
        size: int,
        crc32c: str,
        old: _Object | None,
        **more: object,
    ) -> bool:
        """Whether the object was still `old`, and so now holds the file."""
        # Given the checksum beforehand, the service refuses damaged bytes and stores nothing.
        fields = json.dumps({"name": bucket_and_name(location)[1], "crc32c": crc32c, **more})
        kind, at = (
            "multipart" if size <= SMALL_UPLOAD_BYTES else "resumable",
            old and old.generation,
        )
        target = "upload/" + _target(_root(location), uploadType=kind, ifGenerationMatch=at or 0)
        request = partial(self._send, location, "upload")

        def attempt() -> None:
            file.seek(0)
            if kind == "multipart":
                request("POST", target, *_multipart(fields, file.read()))
                return
            opened = request("POST", target, {"Content-Type": "application/json"}, fields.encode())
            for start in range(0, size, UPLOAD_CHUNK_BYTES):
                data = file.read(UPLOAD_CHUNK_BYTES)
                span = {"Content-Range": f"bytes {start}-{file.tell() - 1}/{size}"}
                request("PUT", opened.headers["Location"], span, data)

        with suppress(Conflict):
            retrying(attempt)
            return True
        return False


def _root(location: str) -> str:
    return f"gs://{bucket_and_name(location)[0]}/"


def _target(location: str, **query: object) -> str:
    """Where the API has an object, or with no name the bucket's list of them."""
    bucket, name = bucket_and_name(location)
    path = f"storage/v1/b/{bucket}/o/{quote(name, safe='')}".removesuffix("/")
    return f"{path}?{urlencode({key: one for key, one in query.items() if one is not None})}"


def _multipart(fields: str, data: bytes) -> tuple[dict[str, str], bytes]:
    boundary = os.urandom(16).hex()
    start = f"--{boundary}\r\nContent-Type: application/"
    head = f"{start}json; charset=UTF-8\r\n\r\n{fields}\r\n{start}octet-stream\r\n\r\n"
    body = b"".join([head.encode(), data, f"\r\n--{boundary}--".encode()])
    return {"Content-Type": f'multipart/related; boundary="{boundary}"'}, body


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
