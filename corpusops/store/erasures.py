"""The ledger of `erase`, as builds and readers meet it."""

from time import monotonic

from msgspec.structs import replace

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.erasure import Ledger
from corpusops.formats.version import digest
from corpusops.store.store import Store, command


def read_ledger(store: Store) -> Ledger:
    """A lost or damaged one is an error, since the documents would come back."""
    # The spare is written last, and so is looked for first.
    spare, stored = store.stat(paths.SPARE_LEDGER), store.read_bytes(paths.LEDGER)
    if not spare and stored is None:
        return Ledger()
    ledger = store.decode_cached(stored, Ledger)
    if not ledger or ledger.hashes_sha256 != digest(ledger.hashes):
        raise DatasetError(
            f"{store.location(paths.LEDGER)} is missing or damaged, so erased documents would come "
            f"back. Copy {store.location(paths.SPARE_LEDGER)} over it."
        )
    return ledger


def write_ledger(store: Store, ledger: Ledger) -> None:
    for path in (paths.LEDGER, paths.SPARE_LEDGER):
        store.write(path, replace(ledger, hashes_sha256=digest(ledger.hashes)))


def refuse_if_erasing(store: Store) -> None:
    if store.stat(paths.ERASING):
        raise DatasetError(
            f"An erase of {store.root} has not ended. If it was stopped, finish it with "
            f"{command('erase', store, options='--delete')}."
        )


def refuse_if_erased(store: Store, version: str) -> None:
    """For a version that is gone, or its first digits."""
    for old, new in read_ledger(store).successors.items():
        if old.startswith(version):
            raise DatasetError(
                f"Version {old} of {store.root} held documents that were erased. Version {new} "
                "has the others, in the same splits. Its blocks differ, so no cursor carries over."
            )


class Lookout:
    """Stops a reader whose version was erased from, as its maps and its cache outlast the files."""

    def __init__(self, store: Store, version: str) -> None:
        self._store, self._version = store, version
        self._seconds = 60 if store.remote else 0.1
        self._due = monotonic() + self._seconds * store.remote

    def check(self) -> None:
        if monotonic() >= self._due:
            if not self._store.stat(paths.manifest(self._version)):
                refuse_if_erased(self._store, self._version)
            self._due = monotonic() + self._seconds
