"""Storage on a local or mounted disk."""

import errno
import fcntl
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from corpusops.errors import DatasetError, InputError, StorageError, TransientError
from corpusops.storage.base import Entry, Sync, folder_entry

SPOOL_PREFIX = ".spool-"
_CURABLE = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ETIMEDOUT}


class LocalStorage:
    """Writes go to a scratch file, are synced, and are then renamed. No hard link is needed."""

    concurrency = 1

    def stat(self, location: str) -> Entry | None:
        with naming(location, "read"), suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(location)
            return _entry(location, status) if stat.S_ISREG(status.st_mode) else None
        return None

    def list(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        return _walk(folder, depth, frozenset())

    def open(self, entry: Entry) -> BinaryIO:
        with naming(entry.location, "read"):
            try:
                return io.BufferedReader(_PinnedFile(entry))
            except FileNotFoundError:
                raise changed(entry) from None

    def read(self, location: str) -> bytes | None:
        with (
            naming(location, "read"),
            suppress(FileNotFoundError, NotADirectoryError),
            open(location, "rb", buffering=0) as file,
        ):
            return file.read()
        return None

    def read_range(self, location: str, start: int, stop: int) -> tuple[str, bytes]:
        with naming(location, "read"), suppress(FileNotFoundError), open(location, "rb") as file:
            file.seek(start)
            if len(data := file.read(stop - start)) == stop - start:
                return _identity(os.fstat(file.fileno())), data
        raise cut_short(location)

    def write(self, location: str, data: bytes, sync: Sync = "name") -> None:
        with naming(location, "write"), self.spool(os.path.dirname(location)) as spool:
            spool.write(data)
            self.upload(spool, location, sync)

    def update(self, location: str, change: Callable[[bytes | None], bytes | None]) -> None:
        folder = os.path.dirname(location)
        with naming(location, "write"):
            _make_folder(folder)
            with open(os.path.join(folder, ".lock"), "ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if (data := change(self.read(location))) is not None:
                    self.write(location, data)

    @contextmanager
    def spool(self, folder: str) -> Iterator[BinaryIO]:
        # Not tempfile, whose files only their owner may read: others train from these.
        path = os.path.join(folder, SPOOL_PREFIX + os.urandom(8).hex())
        try:
            with naming(folder, "write in"):
                _make_folder(folder)
                with open(path, "xb+") as file:
                    yield file
        finally:
            with suppress(OSError):
                os.unlink(path)

    def upload(self, spool: BinaryIO, location: str, sync: Sync = "name") -> None:
        with naming(location, "write"):
            spool.flush()
            if sync != "nothing":
                _sync(spool.fileno())
            os.replace(spool.name, location)
        if sync == "name":
            self.settle(os.path.dirname(location))

    def settle(self, folder: str) -> None:
        with naming(folder, "write in"), suppress(FileNotFoundError):
            _sync_folder(folder)

    def delete(self, location: str) -> None:
        with naming(location, "delete"), suppress(FileNotFoundError):
            os.unlink(location)

    def delete_folder(self, folder: str) -> None:
        with naming(folder, "delete"), suppress(FileNotFoundError):
            shutil.rmtree(folder)


@contextmanager
def naming(location: str, verb: str) -> Iterator[None]:
    """Turn the system's errors into ours, with the path that they concern."""
    try:
        yield
    except OSError as error:
        message = f"Cannot {verb} {location}: {error.strerror or error}."
        if error.errno in _CURABLE:
            raise TransientError(f"{message} Finished work is kept for the next run.") from error
        raise StorageError(message) from error


@contextmanager
def scratch() -> Iterator[BinaryIO]:
    """A local file with no name, so that not even kill -9 leaves it behind."""
    with naming(tempfile.gettempdir(), "write in"), tempfile.TemporaryFile() as file:
        cast(Any, file).raw.name = f"a scratch file in {tempfile.gettempdir()}"
        yield file


def changed(entry: Entry) -> InputError:
    """The error for a file that is no longer what `entry` describes."""
    return InputError(
        f"{entry.location} changed or vanished while it was being read. "
        "The next run takes the new content."
    )


def cut_short(location: str) -> DatasetError:
    return DatasetError(f"{location} is missing or cut short. Run `corpusops verify`.")


class _PinnedFile(io.FileIO):
    """Checks after every read that the file is still the one that was listed."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry.location)
        self._entry = entry

    def readinto(self, buffer: Any, /) -> int | None:
        with naming(self._entry.location, "read"):
            count = super().readinto(buffer)
            if _identity(os.fstat(self.fileno())) != self._entry.identity:
                raise changed(self._entry)
        return count

    def readall(self) -> bytes:
        return io.RawIOBase.readall(self)

    def read(self, size: int | None = -1, /) -> bytes:
        return io.RawIOBase.read(self, -1 if size is None else size) or b""


def _identity(status: os.stat_result) -> str:
    # ctime catches an edit that restores size and mtime.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _entry(location: str, status: os.stat_result) -> Entry:
    return Entry(location, status.st_size, _identity(status), status.st_mtime)


def _walk(folder: str, depth: int | None, above: frozenset[str]) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if real in above:
        return
    if depth == 0:
        yield folder_entry(folder)
        return
    with naming(folder, "list"), suppress(FileNotFoundError, NotADirectoryError):
        for item in list(os.scandir(folder)):
            if item.name == "lost+found":
                # The root of a mounted disk has one, which only its owner may enter.
                continue
            if item.is_dir():
                yield from _walk(item.path, depth and depth - 1, above | {real})
            elif item.is_file():
                with suppress(FileNotFoundError):
                    yield _entry(item.path, item.stat())
            elif item.is_symlink():
                # Listed, so that a shard behind a dead link is an error and not a gap.
                yield Entry(item.path, 0, "dead link")


def _make_folder(folder: str) -> None:
    if not os.path.exists(folder):
        parent = os.path.dirname(os.path.abspath(folder))
        _make_folder(parent)
        os.makedirs(folder, exist_ok=True)
        _sync_folder(parent)


def _sync(descriptor: int) -> None:
    """On macOS, fsync leaves the bytes in the drive's cache. Not every disk there can do more."""
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full)
            return
        except OSError as error:
            if error.errno in _CURABLE:
                raise
    os.fsync(descriptor)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)
