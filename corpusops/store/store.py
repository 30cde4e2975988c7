"""A dataset's output: typed records and content-named files, by relative path."""

import hashlib
import io
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, TypeVar, cast, get_args

import msgspec

from corpusops.errors import CorruptReadError, DatasetError, InputError
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login, Storage, Sync
from corpusops.storage.concurrency import each
from corpusops.storage.local import naming
from corpusops.storage.locations import is_url, join, storage_for
from corpusops.storage.stream import BLOCK_BYTES

T = TypeVar("T")
R = TypeVar("R")

REPAIR = "`corpusops verify --repair` rebuilds it from the sources."
_READS = 5


@dataclass(frozen=True)
class Store:
    """Holds no connection, so it may be pickled and may cross a fork."""

    root: str
    login: Login = field(default=DEFAULT_LOGIN, repr=False)
    code: tuple[str, ...] = ()
    """What a build may run: the functions of a recipe file that this process has loaded."""

    @property
    def remote(self) -> bool:
        return is_url(self.root)

    @property
    def _storage(self) -> Storage:
        return storage_for(self.root, self.login)

    def location(self, path: str) -> str:
        return join(self.root, path)

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return each(self._storage, request, items)

    def stat(self, path: str) -> Entry | None:
        return self._storage.stat(self.location(path))

    def open(self, entry: Entry) -> BinaryIO:
        return self._storage.open(entry)

    def read_bytes(self, path: str) -> bytes | None:
        return self._storage.read(self.location(path))

    def read_range(self, path: str, start: int, stop: int) -> bytes:
        return self._storage.read_range(self.location(path), start, stop)[1]

    def write_bytes(self, path: str, data: bytes, sync: Sync = "name") -> None:
        self._storage.write(self.location(path), data, sync)

    def update(self, path: str, change: Callable[[bytes | None], bytes | None]) -> None:
        """As `Storage.update`."""
        self._storage.update(self.location(path), change)

    def spool(self, folder: str) -> AbstractContextManager[BinaryIO]:
        return self._storage.spool(self.location(folder))

    def upload(self, spool: BinaryIO, path: str, sync: Sync = "name") -> None:
        self._storage.upload(spool, self.location(path), sync)

    def delete_folder(self, folder: str) -> None:
        self._storage.delete_folder(self.location(folder))

    def entries(self, folder: str) -> dict[str, Entry]:
        """The files under a folder, by their path in the output."""
        cut = len(self.location(""))
        return {entry.location[cut:]: entry for entry in self._storage.list(self.location(folder))}

    def sizes(self, folder: str) -> dict[str, int]:
        return {path: entry.size for path, entry in self.entries(folder).items()}

    def has(self, file: File, sizes: Mapping[str, int] | None = None) -> bool:
        """Whether a data file is there at its size, and is not known to be damaged.

        Its content is read only if `verify` once found it damaged. `sizes` is a listing that
        saves a request; a file that it lacks may have been stored since, and is asked for.
        """
        if file.path in self.known_damaged:
            return self.problem_of(file) is None
        if sizes and sizes.get(file.path) == file.size:
            return True
        entry = self.stat(file.path)
        return entry is not None and entry.size == file.size

    @cached_property
    def known_damaged(self) -> set[str]:
        """The data files that were found damaged, and have not been found whole since."""
        return self.find_cached(paths.DAMAGED, set[str]) or set()

    def remember(self, damaged: Iterable[str], whole: Iterable[str]) -> None:
        """Note which data files `has` must read before it trusts them, and which no longer."""
        damaged, cleared = set(damaged), self.known_damaged.intersection(whole)

        def change(stored: bytes | None) -> bytes:
            known = self.decode_cached(stored, set[str]) or set()
            return msgspec.json.encode(sorted((known | damaged) - cleared))

        if cleared or damaged - self.known_damaged:
            self.update(paths.DAMAGED, change)
            del self.__dict__["known_damaged"]

    def problem_of(self, file: File) -> str | None:
        """What is wrong with a data file, as the end of a sentence. It is read whole.

        The first digits of its digest, as in its name, will do.
        """
        for _ in range(_READS):
            entry = self.stat(file.path)
            if entry is None:
                return "is missing"
            if entry.size != file.size:
                return f"has {entry.size:,} bytes, and should have {file.size:,}"
            # A read damaged on its way, or one that met a rewrite, says nothing of the file.
            with suppress(CorruptReadError, InputError), self.open(entry) as stream:
                sha256 = hashlib.file_digest(cast(Any, stream), "sha256")
                whole = sha256.hexdigest().startswith(file.sha256)
                return None if whole else "does not match its digest"
        return "reads differently each time"

    def find(self, path: str, kind: type[T]) -> T | None:
        data = self.read_bytes(path)
        return None if data is None else self.decode(path, data, kind)

    def find_cached(self, path: str, kind: type[T]) -> T | None:
        """As `find`, for a record that can be made again: a damaged one counts as absent."""
        return self.decode_cached(self.read_bytes(path), kind)

    @staticmethod
    def decode_cached(data: bytes | None, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(data, type=kind) if data else None
        except ValueError:
            return None

    def read(self, path: str, kind: type[T], sha256: str | None = None) -> T:
        return self.decode(path, self._checked(path, sha256), kind)

    def decode(self, path: str, data: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except ValueError as error:
            raise DatasetError(f"{self.location(path)} is damaged: {error}.") from error

    def write(self, path: str, record: object) -> None:
        self.write_bytes(path, msgspec.json.encode(record))

    def cache(self, path: str, record: object) -> None:
        """As `write`, for what `find_cached` reads. Syncing those would slow small shards most."""
        self.write_bytes(path, msgspec.json.encode(record), "nothing")

    def settle_data(self) -> None:
        """Sync the names of all data files at once, before a version comes to rely on them."""
        for kind in get_args(paths.DataKind):
            self._storage.settle(self.location(paths.data_folder(kind)))

    def delete(self, path: str) -> None:
        self._storage.delete(self.location(path))

    def load(self, file: File) -> bytes:
        """A whole data file, checked against its digest."""
        return self._checked(file.path, file.sha256)

    def load_pieces(
        self, file: File, sizes: Iterable[int] | int, checked: bool = True
    ) -> Iterator[bytes]:
        """As `load`, in pieces of some sizes, or of one. The digest is `checked` after the last."""
        if isinstance(sizes, int):
            sizes = [min(sizes, left) for left in range(file.size, 0, -sizes)]
        sha256 = hashlib.sha256()
        with self._open_whole(file) as stream:
            for size in sizes:
                if len(data := stream.read(size)) != size:
                    raise self.damage(file)
                if checked:
                    sha256.update(data)
                yield data
        if checked and sha256.hexdigest() != file.sha256:
            raise self.damage(file)

    def _open_whole(self, file: File) -> BinaryIO:
        # For a small file in a bucket, one request does what a stream needs three for.
        if self.remote and file.size <= BLOCK_BYTES:
            data = self.read_bytes(file.path)
            if data is not None and len(data) == file.size:
                return io.BytesIO(data)
        elif (entry := self.stat(file.path)) and entry.size == file.size:
            return self.open(entry)
        raise self.damage(file)

    def damage(self, file: File) -> DatasetError:
        """The error to raise for a data file that was not as it should be."""
        return DatasetError(f"{self.location(file.path)} is missing or damaged. {REPAIR}")

    def put(self, kind: paths.DataKind, data: bytes, ending: str | None = None) -> File:
        file = _file_for(kind, data, ending)
        self.write_bytes(file.path, data, "content")
        return file

    def put_once(self, kind: paths.DataKind, data: bytes) -> File:
        """As `put`, for a file that is likely to be there already."""
        file = _file_for(kind, data)
        return file if self.read_bytes(file.path) == data else self.put(kind, data)

    @contextmanager
    def draft(self, kind: paths.DataKind) -> Iterator["Draft"]:
        """A data file too large to hold in memory. It is discarded unless it is committed."""
        with self.spool(paths.data_folder(kind)) as spool:
            yield Draft(self, kind, spool)

    def _checked(self, path: str, sha256: str | None) -> bytes:
        data = self.read_bytes(path)
        remedy = f" {REPAIR}" if sha256 else ""
        if data is None:
            raise DatasetError(f"{self.location(path)} is missing.{remedy}")
        if sha256 and hashlib.sha256(data).hexdigest() != sha256:
            raise DatasetError(f"{self.location(path)} does not match its digest.{remedy}")
        return data


def _file_for(kind: paths.DataKind, data: bytes, ending: str | None = None) -> File:
    sha256 = hashlib.sha256(data).hexdigest()
    return File(paths.data(kind, sha256, ending), sha256, len(data))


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
        self._store.upload(self._spool, file.path, "content")
        return file


def command(name: str, store: Store, version: str | None = None, options: str = "") -> str:
    """A whole command for a message, in backquotes, that is safe to paste into a shell."""
    dataset = shlex.quote(f"{store.root}@{version}" if version else store.root)
    return f"`{f'corpusops {name} {dataset} {options}'.rstrip()}`"
