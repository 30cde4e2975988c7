"""A large upload to Google Cloud Storage, which goes on from where a failure stopped it."""

from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from corpusops.storage.gcs_client import Connection, spoils_upload
from corpusops.storage.refusals import Refused
from corpusops.storage.retries import unavailable

CHUNK_BYTES = 32 * 2**20
"""How much of it is in memory at once."""


class ChunkedUpload:
    """`open_session` returns the address that takes the chunks."""

    def __init__(
        self, location: str, file: BinaryIO, size: int, open_session: Callable[[Connection], str]
    ) -> None:
        self._location, self._file, self._size = location, file, size
        self._open_session = open_session
        self._address = ""
        self._stored: int | None = None
        """How many bytes the service has. After a failure, it must be asked."""

    def run(self, call: Callable[..., Any]) -> None:
        """`call` retries a request. Each step forward earns new patience.

        Starting afresh does not, or bytes that always arrive damaged would be sent for ever.
        """
        reached = 0
        while reached < self._size:
            reached = call(partial(self._get_past, reached))

    def _get_past(self, offset: int, to: Connection) -> int:
        """Send chunks until the service has more than `offset` bytes. Returns how many it has."""
        stored, self._stored = self._stored, None
        if not self._address:
            self._address, stored = self._open_session(to), 0
        elif stored is None:
            stored = self._put(to, "*", b"")
        while (start := stored) <= offset:
            self._file.seek(start)
            data = self._file.read(CHUNK_BYTES)
            if (stored := self._put(to, f"{start}-{start + len(data) - 1}", data)) <= start:
                raise unavailable(self._location, "upload", "the service kept none of a chunk")
        self._stored = stored
        return stored

    def _put(self, to: Connection, span: str, data: bytes) -> int:
        """The service may keep less than it was sent. Only its last answer counts as all."""
        headers = {"Content-Range": f"bytes {span}/{self._size}"}
        try:
            response = to.send("PUT", self._address, headers, data, (200, 201, 308))
        except Refused as refused:
            if spoils_upload(refused):
                self._address = ""
            raise
        if response.status != 308:
            return self._size
        last = response.headers.get("Range", "").rpartition("-")[2]
        return min(int(last or -1) + 1, self._size - 1)
