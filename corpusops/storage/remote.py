"""Storage at a URL: the retries, listings and streams that every scheme shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from corpusops.errors import StorageError, UsageError
from corpusops.storage.base import Entry, to_depth
from corpusops.storage.gzipped import Unpacked
from corpusops.storage.local import changed, cut_short
from corpusops.storage.retries import retrying
from corpusops.storage.stream import Fetch, RangedStream

T = TypeVar("T")

Page = tuple[Sequence[Entry], Any]
"""A part of a listing, and what to ask for the next part with. None after the last."""

PLACEHOLDER = "placeholder"
"""The identity of an object that only stands for a folder, as consoles and Hadoop make them."""


class Absent(Exception):
    """There is no such object, or it has no such range."""


class Conflict(Exception):
    """The object is not the one that the request named."""


class RemoteStorage(ABC):
    """The abstract methods make one try, and may raise whatever their client raises."""

    concurrency = 8

    @abstractmethod
    def _stat(self, location: str) -> Entry | None: ...

    @abstractmethod
    def _page(self, folder: str, recursive: bool, cursor: Any) -> Page:
        """The first has the cursor None. Unless `recursive`, with a `folder_entry` for each."""

    @abstractmethod
    def _ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        """Reads of the content that `entry` describes, and of no other."""

    @abstractmethod
    def _failure(self, error: Exception, location: str, verb: str) -> Exception | None:
        """Our error for one of the client's. None for one that is not the client's."""

    def stat(self, location: str) -> Entry | None:
        with suppress(Absent):
            entry = self._call("read", self._stat, location)
            return entry if entry and entry.identity != PLACEHOLDER else None
        return None

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        prefix = f"{folder.removesuffix('/')}/"
        found = (one for one in self._listed(folder, depth != 1) if one.identity != PLACEHOLDER)
        return to_depth((one for one in found if one.location.startswith(prefix)), prefix, depth)

    def open(self, entry: Entry) -> BinaryIO:
        stack = ExitStack()
        fetch = partial(self._fetch, entry, stack.enter_context(self._ranges(entry)))
        stream = cast(BinaryIO, RangedStream(entry, fetch, stack.close))
        return cast(BinaryIO, Unpacked(stream, entry.location)) if entry.gzipped else stream

    def read(self, location: str) -> bytes | None:
        if (entry := self.stat(location)) is None:
            return None
        with self.open(entry) as file:
            return file.read()

    def read_range(self, location: str, start: int, stop: int) -> tuple[str, bytes]:
        entry = self.stat(location)
        if entry is None or entry.size < stop:
            raise cut_short(location)
        with self._ranges(entry) as ranges:
            return entry.identity, self._fetch(entry, ranges, start, stop) if start < stop else b""

    def _refuse(self, *arguments: Any, **_: Any) -> Any:
        location = next(one for one in arguments if isinstance(one, str))
        raise UsageError(
            f"Cannot write {location}: corpusops only reads from {location.split('://')[0]}://. "
            "Write to a local folder, to gs:// or to s3://."
        )

    write = update = spool = upload = delete = settle = delete_folder = _refuse

    def _listed(self, folder: str, recursive: bool) -> Iterator[Entry]:
        """Each page has its own tries, so a listing goes on from where it was refused."""
        cursor = None
        while True:
            page, cursor = self._call("list", self._page, folder.rstrip("/"), recursive, cursor)
            yield from page
            if cursor is None:
                return

    def _fetch(self, entry: Entry, ranges: Fetch, start: int, stop: int) -> bytes:
        with suppress(Absent, Conflict):
            data = self._call("read", lambda _: ranges(start, stop), entry.location)
            if is_whole(data, stop - start, entry.location):
                return data
        raise changed(entry)

    def _call(self, verb: str, request: Callable[..., T], location: str, *arguments: Any) -> T:
        """`request(location, *arguments)`, until it succeeds, is refused, or fails for too long."""

        def attempt() -> T:
            try:
                return request(location, *arguments)
            except Exception as error:
                if failure := self._failure(error, location, verb):
                    # Not chained: a client's error may quote a signed address, or an upload's key.
                    raise failure from None
                raise

        return retrying(attempt)


def is_whole(data: bytes, wanted: int, location: str) -> bool:
    if len(data) > wanted:
        raise StorageError(f"Cannot read a part of {location}: the server ignores ranges.")
    return len(data) == wanted
