"""A dataset's output: typed records and content-named files, by relative path."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar, get_args

import msgspec

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.version import File
from corpusops.storage.base import Entry, Storage
from corpusops.storage.local import naming
from corpusops.storage.locations import each, join, storage_for

T = TypeVar("T")
R = TypeVar("R")

REPAIR = "`corpusops verify --repair` rebuilds it from the sources."


class Store:
    """Holds only its location, so it may be pickled and may cross a fork."""

    def __init__(self, root: str) -> None:
        self.root = root

    @property
    def storage(self) -> Storage:
        return storage_for(self.root)

    def location(self, path: str) -> str:
        return join(self.root, path)

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return each(self.storage, request, items)

    def entries(self, folder: str) -> dict[str, Entry]:
        """The files under a folder, by their path in the output."""
        cut = len(self.location(""))
        return {entry.location[cut:]: entry for entry in self.storage.list(self.location(folder))}

    def sizes(self, folder: str) -> dict[str, int]:
        return {path: entry.size for path, entry in self.entries(folder).items()}

    def has(self, file: File) -> bool:
        """Whether a data file is there at its size. Its content is not read."""
        entry = self.storage.stat(self.location(file.path))
        return entry is not None and entry.size == file.size

    def find(self, path: str, kind: type[T]) -> T | None:
        data = self.storage.read(self.location(path))
        return None if data is None else self.decode(path, data, kind)

    def find_cached(self, path: str, kind: type[T]) -> T | None:
        """As `find`, for a record that can be made again: a damaged one counts as absent."""
        try:
            return self.find(path, kind)
        except DatasetError:
            return None

    def read(self, path: str, kind: type[T], sha256: str | None = None) -> T:
        return self.decode(path, self._checked(path, sha256), kind)

    def decode(self, path: str, data: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except ValueError as error:
            raise DatasetError(f"{self.location(path)} is damaged: {error}.") from error

    def write(self, path: str, record: object) -> None:
        self.storage.write(self.location(path), msgspec.json.encode(record))

    def cache(self, path: str, record: object) -> None:
        """As `write`, for what `find_cached` reads. Syncing those would slow small shards most."""
        self.storage.write(self.location(path), msgspec.json.encode(record), "nothing")

    def settle_data(self) -> None:
        """Sync the names of all data files at once, before a version comes to rely on them."""
        for kind in get_args(paths.DataKind):
            self.storage.settle(self.location(paths.data_folder(kind)))

    def delete(self, path: str) -> None:
        self.storage.delete(self.location(path))

    def load(self, file: File) -> bytes:
        """A whole data file, checked against its digest."""
        return self._checked(file.path, file.sha256)

    def put(self, kind: paths.DataKind, data: bytes) -> File:
        sha256 = hashlib.sha256(data).hexdigest()
        file = File(paths.data(kind, sha256), sha256, len(data))
        self.storage.write(self.location(file.path), data, "content")
        return file

    @contextmanager
    def draft(self, kind: paths.DataKind) -> Iterator["Draft"]:
        """A data file too large to hold in memory. It is discarded unless it is committed."""
        with self.storage.spool(self.location(paths.data_folder(kind))) as spool:
            yield Draft(self, kind, spool)

    def _checked(self, path: str, sha256: str | None) -> bytes:
        data = self.storage.read(self.location(path))
        remedy = f" {REPAIR}" if sha256 else ""
        if data is None:
            raise DatasetError(f"{self.location(path)} is missing.{remedy}")
        if sha256 and hashlib.sha256(data).hexdigest() != sha256:
            raise DatasetError(f"{self.location(path)} does not match its digest.{remedy}")
        return data


class Draft:
    def __init__(self, store: Store, kind: paths.DataKind, spool: BinaryIO) -> None:
        self._store = store
        self._kind: paths.DataKind = kind
        self._spool = spool
        self._hash = hashlib.sha256()

    def write(self, data: Any) -> None:
        """Append anything that has the buffer protocol."""
        self._hash.update(data)
        with naming(self._spool.name, "write"):
            self._spool.write(data)

    def commit(self) -> File:
        sha256 = self._hash.hexdigest()
        file = File(paths.data(self._kind, sha256), sha256, self._spool.tell())
        self._store.storage.upload(self._spool, self._store.location(file.path), "content")
        return file
