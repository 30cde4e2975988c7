"""What corpusops asks of a place that holds files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, Literal, NamedTuple, Protocol

from msgspec import Struct

Sync = Literal["name", "content", "nothing"]
"""What of a write is sure to outlast a power cut. After `content`, the file is whole or absent
until its folder is settled. After `nothing`, it may be empty. A bucket always keeps everything."""


class Login(NamedTuple):
    """Whom to act as on Google Cloud Storage."""

    credentials: Any = None
    """None stands for the environment's defaults."""
    project: str | None = None


DEFAULT_LOGIN = Login()


class Entry(Struct, frozen=True, gc=False, omit_defaults=True):
    """One stored file, as it was when listed."""

    location: str
    size: int
    identity: str
    """Differs whenever the content may: a generation, an ETag, or size, mtime and ctime."""
    modified: float = 0.0
    crc32c: int | None = None
    gzipped: bool = False
    """Whether it is stored compressed and read unpacked. `size` is then that of the former."""
    revision: str | None = None
    """The commit to read it at, where `identity` alone cannot be asked for."""


def folder_entry(location: str) -> Entry:
    return Entry(f"{location.removesuffix('/')}/", 0, "folder")


def to_depth(entries: Iterable[Entry], prefix: str, depth: int | None) -> Iterator[Entry]:
    """A listing of what is under `prefix`, as `Storage.list` gives it."""
    folders = set()
    for entry in entries:
        names = entry.location[len(prefix) :].split("/")
        if depth is None or len(names) <= depth:
            yield entry
        else:
            folders.add(prefix + "/".join(names[:depth]))
    yield from map(folder_entry, folders)


class Storage(Protocol):
    """Failures are our own errors, and name the location. A write is whole or absent."""

    concurrency: int
    """How many requests are worth having in flight: 1 where there is no latency to hide."""

    def stat(self, location: str) -> Entry | None:
        """The file at `location`; None for a folder or for nothing."""

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        """The files under `folder`, in any order, at most `depth` levels down (1: its own).

        Each folder that `depth` cuts off is there too, as `folder_entry` gives it.
        """

    def open(self, entry: Entry) -> BinaryIO:
        """A seekable stream of exactly the content that `entry` describes.

        Reading raises InputError once the file has changed. Where `entry` has a crc32c, a
        stream that is read in order from start to end raises CorruptReadError on a mismatch.
        """

    def read(self, location: str) -> bytes | None:
        """A whole file, or None if there is none."""

    def read_range(self, location: str, start: int, stop: int) -> tuple[str, bytes]:
        """The file's identity, and bytes [start, stop) of it. DatasetError if it lacks them.

        An empty range may come with an empty identity.
        """

    def write(self, location: str, data: bytes, sync: Sync = "name") -> None:
        """Store `data`, replacing what was there."""

    def update(self, location: str, change: Callable[[bytes | None], bytes | None]) -> None:
        """Replace a small file by `change(its content)`, with no other update in between.

        None stands for no file going in, and for no change coming out. `change` may be called
        several times.
        """

    def spool(self, folder: str) -> AbstractContextManager[BinaryIO]:
        """A local scratch file for `upload` into `folder`. It is gone when the context ends."""

    def upload(self, spool: BinaryIO, location: str, sync: Sync = "name") -> None:
        """Store a spool's content, replacing what was there."""

    def settle(self, folder: str) -> None:
        """Make sure that the names of the files in `folder` outlast a power cut."""

    def delete(self, location: str) -> None:
        """Remove a file, if it is there."""

    def delete_folder(self, folder: str) -> None:
        """Remove everything under `folder`."""
