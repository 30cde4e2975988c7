"""Read-only storage at a URL. What differs by scheme is in s3.py, hub.py and web.py."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import BinaryIO, NoReturn, Protocol, TypeVar, cast

from corpusops.errors import CorpusOpsError, StorageError, UsageError
from corpusops.storage.base import Entry, to_depth
from corpusops.storage.local import changed, cut_short
from corpusops.storage.retries import retrying
from corpusops.storage.stream import Fetch, RangedStream

T = TypeVar("T")


class Scheme(Protocol):
    """Each method makes one try, and may raise whatever its client raises."""

    def stat(self, location: str) -> Entry | None: ...

    def list(self, folder: str, recursive: bool) -> Iterable[Entry]:
        """Unless `recursive`, with a `folder_entry` for each folder."""

    def ranges(self, entry: Entry) -> AbstractContextManager[Fetch]:
        """Reads of the content that `entry` describes, and of no other."""

    def failure(self, error: Exception, location: str) -> CorpusOpsError | None:
        """Our error for one of the client's. None for one that is not the client's."""


class RemoteStorage:
    concurrency = 8

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme

    def stat(self, location: str) -> Entry | None:
        return self._call(location, self._scheme.stat, location)

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        prefix = f"{folder.removesuffix('/')}/"
        found = self._call(folder, self._scheme.list, prefix[:-1], depth != 1)
        inside = (
            one for one in found if one.location.startswith(prefix) and one.location != prefix
        )
        return to_depth(inside, prefix, depth)

    def open(self, entry: Entry) -> BinaryIO:
        stack = ExitStack()
        ranges = stack.enter_context(self._scheme.ranges(entry))
        return cast(BinaryIO, RangedStream(entry, partial(self._fetch, entry, ranges), stack.close))

    def read(self, location: str) -> bytes | None:
        if (entry := self.stat(location)) is None:
            return None
        with self.open(entry) as file:
            return file.read()

    def read_range(self, location: str, start: int, stop: int) -> tuple[str, bytes]:
        entry = self.stat(location)
        if entry is None or entry.size < stop:
            raise cut_short(location)
        with self._scheme.ranges(entry) as ranges:
            return entry.identity, self._fetch(entry, ranges, start, stop) if start < stop else b""

    def _refuse(self, *arguments: object, **_: object) -> NoReturn:
        location = next(one for one in arguments if isinstance(one, str))
        raise UsageError(
            f"Cannot write {location}: corpusops only reads from {location.split('://')[0]}://. "
            "Write to a local folder or to gs://."
        )

    write = update = spool = upload = delete = settle = delete_folder = _refuse

    def _fetch(self, entry: Entry, ranges: Fetch, start: int, stop: int) -> bytes:
        data = self._call(entry.location, ranges, start, stop)
        if len(data) == entry.size != stop - start:
            raise StorageError(f"Cannot read a part of {entry.location}: ranges are ignored.")
        if len(data) != stop - start:
            raise changed(entry)
        return data

    def _call(self, location: str, request: Callable[..., T], *arguments: object) -> T:
        def attempt() -> T:
            try:
                return request(*arguments)
            except Exception as error:
                if failure := self._scheme.failure(error, location):
                    # Not chained: a client's error may quote a signed address that it was sent to.
                    raise failure from None
                raise

        return retrying(attempt)
