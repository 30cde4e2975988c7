"""Storage that can be written at a URL: what Google Cloud Storage and S3 share."""

import io
import os
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import BinaryIO

from corpusops.storage.base import Entry, Sync
from corpusops.storage.concurrency import each
from corpusops.storage.local import cut_short, scratch
from corpusops.storage.prefetching import Span
from corpusops.storage.remote import Absent, Conflict, RemoteStorage, is_whole
from corpusops.storage.stream import Fetch

MARK = "corpusops-write"
"""The key, in an object's metadata, of a random text that tells one update from all others."""


class BucketStorage(RemoteStorage):
    """The abstract methods raise Absent and Conflict by way of `_failure`."""

    concurrency = 32

    @abstractmethod
    def _get(self, location: str, span: Span | None, identity: str | None) -> tuple[str, bytes]:
        """The object's identity, which must be `identity` if that is given, and its bytes."""

    @abstractmethod
    def _replace(self, location: str, data: bytes, old: str | None, mark: str) -> None:
        """Write only if the object has the identity `old`, or for None is absent."""

    @abstractmethod
    def _mark(self, location: str) -> str | None: ...

    @abstractmethod
    def _delete(self, location: str) -> None: ...

    def _ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        return nullcontext(lambda a, b: self._get(entry.location, (a, b), entry.identity)[1])

    def read(self, location: str) -> bytes | None:
        return self._read(location)[1]

    def read_range(self, location: str, start: int, stop: int) -> tuple[str, bytes]:
        if start == stop:
            return "", b""
        with suppress(Absent):
            identity, data = self._call("read", self._get, location, (start, stop), None)
            if is_whole(data, stop - start, location):
                return identity, data
        raise cut_short(location)

    def write(self, location: str, data: bytes, sync: Sync = "name") -> None:
        self.upload(io.BytesIO(data), location)

    def update(self, location: str, change: Callable[[bytes | None], bytes | None]) -> None:
        while True:
            old, stored = self._read(location)
            if (data := change(stored)) is None:
                return
            mark = os.urandom(8).hex()
            with suppress(Absent, Conflict):
                self._call("upload", self._replace, location, data, old, mark)
                return
            # After a lost reply, our own write is the conflict. Equal content could be a rival's.
            with suppress(Absent):
                if self._call("read", self._mark, location) == mark:
                    return

    def spool(self, folder: str) -> AbstractContextManager[BinaryIO]:
        return scratch()

    def delete(self, location: str) -> None:
        with suppress(Absent):
            self._call("delete", self._delete, location)

    def settle(self, folder: str) -> None:
        """An object is durable once its upload is acknowledged."""

    def delete_folder(self, folder: str) -> None:
        each(self, self.delete, (one.location for one in self._listed(folder, True)))

    def _read(self, location: str) -> tuple[str | None, bytes | None]:
        with suppress(Absent):
            return self._call("read", self._get, location, None, None)
        return None, None


def bucket_and_name(location: str) -> tuple[str, str]:
    bucket, _, name = location.partition("://")[2].partition("/")
    return bucket, name
