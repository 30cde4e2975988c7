"""https:// and http://, on fsspec's session. Every reply is checked against the listed identity.

fsspec's own reads would take a whole file for the range that a server ignored, and its `info`
reports every failure as a missing file.
"""

import os
import re
import tempfile
import threading
from contextlib import AbstractContextManager, ExitStack, closing
from typing import Any, BinaryIO

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from corpusops.errors import CorpusOpsError, InputError, StorageError
from corpusops.storage.base import Entry
from corpusops.storage.local import changed, naming, scratch
from corpusops.storage.process import PerProcess
from corpusops.storage.refusals import BODY_BYTES, Refused, said_in
from corpusops.storage.remote import Page, RemoteStorage
from corpusops.storage.retries import disconnected, is_curable
from corpusops.storage.stream import Fetch

_SESSION = {
    "trust_env": True,
    # A signature covers an address as it was written, with its %2F.
    "requote_redirect_url": False,
    "auto_decompress": False,
    "headers": {"Accept-Encoding": "identity"},
    "timeout": aiohttp.ClientTimeout(sock_connect=30, sock_read=60),
}

# Its event loop runs on a thread, which a fork leaves behind.
_filesystem = PerProcess(lambda: HTTPFileSystem(client_kwargs=_SESSION, skip_instance_cache=True))


class WebStorage(RemoteStorage):
    def _stat(self, location: str) -> Entry | None:
        if (reply := _run(_get, location, 0, 1)) is None:
            return None
        _run(_close, reply)
        if reply.url.path.endswith("/"):
            return None
        size, identity = _describe(reply, location)
        return Entry(location, size, identity)

    def _page(self, folder: str, recursive: bool, cursor: Any) -> Page:
        """Nothing: an index page is no sure account of what a folder holds."""
        return [], None

    def _ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        return _Ranges(entry)

    def _failure(self, error: Exception, location: str, verb: str) -> Exception | None:
        if isinstance(error, Refused):
            log_in = "If it needs a login, put one for its host in ~/.netrc."
            return error.error(location, verb, log_in if error.status in (401, 403) else "")
        if isinstance(error, aiohttp.ClientSSLError):
            return StorageError(
                f"Cannot read {location}: the server's certificate or TLS set-up is not trusted. "
                "For a private authority, set SSL_CERT_FILE."
            )
        if isinstance(error, aiohttp.InvalidURL | aiohttp.TooManyRedirects):
            return StorageError(f"Cannot read {location}: the address leads nowhere. Check it.")
        if isinstance(error, aiohttp.ClientError | TimeoutError):
            return disconnected(location, "read", error)
        return None


class _Ranges:
    """From a server that ignores ranges, one reply is copied to disk as far as it is wanted."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._address: Any = None
        """Where a redirect led. Going there directly spares a server that counts requests."""
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._copy: BinaryIO | None = None
        self._whole: Any = None
        self._copied = 0

    def __enter__(self) -> Fetch:
        return self._fetch

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stack.close()

    def _fetch(self, start: int, stop: int) -> bytes:
        if self._copy is None:
            reply = self._checked(start, stop)
            if reply.status == 206:
                return bytes(_run(reply.read))
            with self._lock:
                self._follow(reply)
        with self._lock:
            return self._from_copy(start, stop)

    def _checked(self, start: int, stop: int) -> Any:
        entry = self._entry
        reply = self._get(start, stop)
        try:
            if _describe(reply, entry.location) != (entry.size, entry.identity):
                raise changed(entry)
            sent = reply.headers.get("Content-Range", "")
            if reply.status != 200 and not sent.startswith(f"bytes {start}-{stop - 1}/"):
                raise StorageError(f"Cannot read {entry.location}: the server sent another range.")
        except CorpusOpsError:
            _run(_close, reply)
            raise
        return reply

    def _get(self, start: int, stop: int) -> Any:
        try:
            if self._address and (reply := _run(_get, self._address, start, stop)):
                return reply
        except Refused as refused:
            # Any other refusal may mean that a signed address has lapsed.
            if is_curable(refused.status):
                raise
        if (reply := _run(_get, self._entry.location, start, stop)) is None:
            raise changed(self._entry)
        self._address = reply.url if reply.history else None
        return reply

    def _follow(self, reply: Any) -> None:
        self._stack.close()
        self._stack.callback(_run, _close, reply)
        self._copy = self._stack.enter_context(scratch())
        self._whole, self._copied = reply, 0

    def _from_copy(self, start: int, stop: int) -> bytes:
        if self._whole is None:
            self._follow(self._checked(0, self._entry.size))
        assert self._copy is not None
        reply, self._whole = self._whole, None
        while self._copied < stop and (data := _run(reply.content.read, 2**20)):
            with naming(tempfile.gettempdir(), "write in"):
                self._copied += self._copy.write(data)
                self._copy.flush()
        # After a failure it stays None, and the next try starts a new reply.
        self._whole = reply
        return os.pread(self._copy.fileno(), stop - start, start)


def _run(step: Any, *arguments: object) -> Any:
    return sync(_filesystem().loop, step, *arguments)


async def _get(address: Any, start: int, stop: int) -> Any:
    """The reply, still open, or None where there is no such file."""
    session = await _filesystem().set_session()
    reply = await session.get(address, headers={"Range": f"bytes={start}-{stop - 1}"})
    if reply.status in (200, 206, 416):
        return reply
    with closing(reply):
        if reply.status in (404, 410):
            return None
        raise Refused(reply.status, reply.headers, said_in(await reply.content.read(BODY_BYTES)))


async def _close(reply: Any) -> None:
    reply.close()


def _describe(reply: Any, location: str) -> tuple[int, str]:
    """The whole file's size and identity."""
    headers = reply.headers
    whole = "Content-Length" if reply.status == 200 else "Content-Range"
    size = re.search(r"(?:^|/)(\d+)$", headers.get(whole, ""))
    mark = headers.get("ETag") or headers.get("Last-Modified", "")
    if not size or (not mark and int(size[1])):
        raise InputError(
            f"The server of {location} does not give its size and an ETag or Last-Modified, so a "
            "change to it would go unseen. Download it, and name the copy."
        )
    return int(size[1]), f"{size[1]}:{mark}"
