"""Folders whose own records say which of their files are live."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

import msgspec

from corpusops.errors import InputError, StorageError, first_few
from corpusops.inputs.listing.patterns import FoundFiles
from corpusops.storage.base import Entry, Login
from corpusops.storage.concurrency import each
from corpusops.storage.locations import is_url, storage_for

_TABLE_FILE = re.compile(r"\.(parquet|parq|pq|orc|avro)\Z", re.IGNORECASE)
_LOG = re.compile(r"(.*?)/(?:(_delta_log|\.hoodie)/|(metadata)/[^/]*\.metadata\.json(\.gz)?\Z)")
_CACHED_SPLIT = re.compile(r"/(?!cache-)([^/]+?-[\w.]+?)(-\d{5}-of-\d{5})?\.arrow\Z")
_TABLES = {
    "_delta_log": ("a Delta Lake", "deltalake's DeltaTable(path).to_pyarrow_dataset()"),
    ".hoodie": ("an Apache Hudi", 'Spark\'s read.format("hudi")'),
    "metadata": ("an Apache Iceberg", "PyIceberg's table.scan().to_arrow()"),
}


def refuse_tables(found: FoundFiles, login: Login, looked: set[str]) -> None:
    """Refuse the files of Delta, Iceberg and Hudi tables. `looked` saves looking twice."""
    files = [one.location for one in found.entries if _TABLE_FILE.search(one.location)]
    folders = {file.rpartition("/")[0] for file in files}
    if not files or files[0].startswith("http"):
        return
    if not is_url(found.root):
        folders |= {os.path.dirname(os.path.realpath(one)) for one in files if os.path.islink(one)}
        folders |= set(map(os.path.realpath, folders))
    above = {one for folder in folders for one in _upward(folder)}
    # A listing has already shown what lies in its folder, and below.
    unseen = {one for one in above if not (found.listed and f"{one}/".startswith(f"{found.root}/"))}
    logs = {f"{one}/{name}" for one in unseen for name in ("_delta_log", ".hoodie")}
    logs |= {f"{one}/metadata" for one in unseen if f"{one}/data" in above}
    logs -= looked
    looked |= logs
    storage = storage_for(found.root, login)

    def look(folder: str) -> list[Entry]:
        # A reader may be allowed into its own folder and nothing above it.
        with suppress(StorageError, InputError):
            return list(storage.list(folder, 1))
        return []

    for entries in [found.listed, *each(storage, look, sorted(logs))]:
        for log in filter(None, (_LOG.match(entry.location) for entry in entries)):
            if log[1] in above:
                name, tool = _TABLES[log[2] or log[3]]
                raise InputError(
                    f"{log[1]} is {name} table. Its files also hold deleted and replaced rows, and "
                    f"only its log says which are live. Read the live rows with {tool}, write "
                    "them to another folder as plain Parquet, and use that."
                )


def _upward(folder: str) -> Iterable[str]:
    scheme, slashes, path = folder.rpartition("://")
    # A Hub repository is named by three parts, and a bucket by one.
    least = 3 if scheme == "hf" else 1 if scheme else 2
    places = [PurePosixPath(path), *PurePosixPath(path).parents]
    return (f"{scheme}{slashes}{one}" for one in places if len(one.parts) >= least)


class _SavedFile(msgspec.Struct):
    filename: str


class _SavedState(msgspec.Struct):
    """The state.json that `datasets` writes in `save_to_disk`."""

    files: list[_SavedFile] = msgspec.field(name="_data_files")
    indices: list[_SavedFile] | None = msgspec.field(name="_indices_data_files", default=None)


def saved_rows(found: FoundFiles, login: Login) -> list[Entry]:
    """Of a `save_to_disk` folder, only the files that its state.json lists.

    `map` and `filter` leave their results in such a folder, and an earlier save its own files.
    """
    listed = {entry.location for entry in found.listed}
    folders = defaultdict(list)
    for entry in found.entries:
        folders[entry.location.rpartition("/")[0]].append(entry)
    kept, splits = [], []
    for folder, entries in folders.items():
        if state := _state(folder, listed, login):
            live = {f"{folder}/{one.filename}" for one in state.files}
            if lacking := sorted(live - listed):
                raise InputError(f"{folder}/state.json lists missing files:{first_few(lacking)}")
            if state.indices:
                raise InputError(
                    f"{folder} selects its rows through an index file. Load it with `datasets`, "
                    "and save it again after flatten_indices()."
                )
            entries = [entry for entry in entries if entry.location in live]
            if entries and f"{folder.rpartition('/')[0]}/dataset_dict.json" in listed:
                splits.append(folder)
        elif f"{folder}/dataset_info.json" in listed:
            named = (_CACHED_SPLIT.search(entry.location) for entry in entries)
            if len(cached := {f"{folder}/{one[1]}[-.]*arrow" for one in named if one}) > 1:
                raise InputError(
                    "These are splits in a cache of `datasets`, and reading them as one would mix "
                    f"them. Name each in a source with its own `split`:{first_few(sorted(cached))}"
                )
        kept += entries
    if len(splits) > len({one.rpartition("/")[0] for one in splits}):
        raise InputError(
            "These are the splits of a saved DatasetDict, and reading them as one would mix them. "
            f"Name the folder of each, in a source with its own `split`:{first_few(sorted(splits))}"
        )
    return kept


def _state(folder: str, listed: set[str], login: Login) -> _SavedState | None:
    if (location := f"{folder}/state.json") in listed:
        with suppress(msgspec.DecodeError):
            content = storage_for(location, login).read(location) or b""
            return msgspec.json.decode(content, type=_SavedState)
    return None
