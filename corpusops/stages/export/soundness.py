"""Keeping damage out of an export, where it would outlive the dataset's repair.

The dataset's files are checked against their digests before any part is written. A note of their
identities then stays in the folder until the export is complete. Damage that comes later changes
an identity, or else its repair does, and parts are kept only while the note holds.
"""

from corpusops.errors import DatasetError, first_few
from corpusops.formats.export import CHECKED
from corpusops.formats.file import File
from corpusops.formats.version import digest
from corpusops.reader.dataset import Dataset
from corpusops.storage.base import Entry
from corpusops.store.damage import damaged_files
from corpusops.store.store import REPAIR, Store

State = list[Entry | None]
"""The dataset's files as they are stored at one time."""


def check(data: Dataset, splits: list[str]) -> State:
    """Read the splits' files whole, and raise if any does not match its digest."""
    state = _state(data, splits)
    if damage := damaged_files(data.store, _files(data, splits)):
        lines = first_few([f"{one.path} {one.problem}" for one in damage])
        raise DatasetError(f"{data.address} is damaged, and was not exported. {REPAIR}{lines}")
    return state


def discard_doubtful(store: Store, state: State, written: dict[str, Entry]) -> list[str]:
    """Delete those of an export's files that may hold damage, and note `state`. Returns them."""
    if noted := store.find_cached(CHECKED, str):
        doubtful = [] if noted == _identity(state) else list(written)
    else:
        # The export was complete once, or was begun by a release that kept no note.
        newest = max(entry.modified for entry in state if entry)
        doubtful = [path for path, entry in written.items() if entry.modified < newest]
    store.each(store.delete, doubtful)
    if noted != _identity(state):
        store.write(CHECKED, _identity(state))
    return doubtful


def has_changed(store: Store, data: Dataset, splits: list[str]) -> bool:
    """Whether any of the dataset's files was written since the export checked them."""
    noted = store.find_cached(CHECKED, str)
    return noted is not None and noted != _identity(_state(data, splits))


def _files(data: Dataset, splits: list[str]) -> list[File]:
    return list(dict.fromkeys(file for split in splits for file in data.splits[split].files))


def _state(data: Dataset, splits: list[str]) -> State:
    return data.store.each(lambda file: data.store.stat(file.path), _files(data, splits))


def _identity(state: State) -> str:
    """With the times, since on S3 a repair brings the earlier ETag back."""
    return digest([entry and (entry.identity, entry.modified) for entry in state])
