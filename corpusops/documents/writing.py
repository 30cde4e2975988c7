"""Writing a DataFrame so that its folder holds that write and nothing else.

Partitions are first staged where no build looks. Only when all have succeeded do they become the
output files, so a failed query leaves the last output whole, and a folder may be its own input.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import make_meta

from corpusops.documents.encoding import Encoder, parquet_schema
from corpusops.documents.frames import flat_frame, run_all
from corpusops.documents.naming import file_stems, filename_column, value_folder
from corpusops.documents.partitions import PathLike
from corpusops.errors import StorageError, UsageError, first_few, nearest
from corpusops.inputs.listing.kinds import data_among
from corpusops.inputs.listing.patterns import find_files
from corpusops.recipe.escapes import escape
from corpusops.recipe.source import Source
from corpusops.storage.concurrency import each
from corpusops.storage.locations import join, resolve, storage_for

_STAGING = ".staging"
_WRITTEN = ".written"
"""The files that a write made, and that the next may therefore replace."""
_SUCCESS = "_SUCCESS"
_UNFINISHED = "A-WRITE-TO-THIS-FOLDER-DID-NOT-FINISH"


@dataclass(frozen=True)
class _Target:
    encoder: Encoder
    staging: str
    filename: str | None
    keep_filename: bool
    partition_on: str | None


@dataclass(frozen=True)
class _StagedFile:
    """The rows of one partition that go to one file."""

    location: str
    folder: str
    name: str
    schema: pa.Schema


def write_frame(
    frame: dd.DataFrame,
    output_path: PathLike,
    encoder: Encoder,
    write_to_filename: bool | str,
    keep_filename_column: bool,
    partition_on: str | None,
) -> None:
    folder = resolve(output_path)
    storage = storage_for(folder)
    staging = join(folder, f"{_STAGING}/{os.urandom(8).hex()}")
    target = _Target(
        encoder, staging, filename_column(write_to_filename), keep_filename_column, partition_on
    )
    empty = flat_frame(make_meta(frame))  # type: ignore[no-untyped-call]
    _check_columns(list(empty.columns), target)
    if storage.stat(folder):
        raise UsageError(f"{folder} is a file. Give a folder to write to.")
    # There is nothing to delete, but storage that is only for reading refuses before any work.
    storage.delete_folder(staging)
    _earlier_files(folder)
    try:
        staged = _stage_all(frame, target) or [_stage(empty, target, "empty", "", "part-00000")]
        schema = parquet_schema([one.schema for one in staged])
        earlier = _earlier_files(folder)
    except BaseException:
        # Dask does not wait for the other partitions. What they still stage goes at the next write.
        with suppress(StorageError):
            storage.delete_folder(staging)
        raise

    files: dict[str, list[str]] = defaultdict(list)
    stems = file_stems({one.name for one in staged})
    for one in staged:
        files[one.folder + stems[one.name] + encoder.ending].append(one.location)
    _replace(folder, earlier, files, encoder, schema)


def _check_columns(names: list[str], target: _Target) -> None:
    if target.filename and target.filename not in names:
        raise UsageError(
            f"`write_to_filename` needs the column {target.filename!r}. Read with `add_filename`, "
            f"or name another column. {nearest(target.filename, names)}"
        )
    if target.partition_on is not None and target.partition_on not in names:
        known = nearest(str(target.partition_on), names)
        raise UsageError(f"`partition_on` takes one column, not {target.partition_on!r}. {known}")
    if not set(names) - {None if target.keep_filename else target.filename, target.partition_on}:
        raise UsageError("No column is left to write, beside those that name files and folders.")


def _visible(folder: str) -> set[str]:
    """The files that a source of this folder has, relative to it."""
    source = Source(files=escape(folder), format="json")
    entries = data_among("output_path", source, find_files(escape(folder)).entries)
    return {entry.location.removeprefix(join(folder, "")) for entry in entries}


def _earlier_files(folder: str) -> set[str]:
    """What earlier writes left. Anything else would be read along with ours, and is not ours."""
    present = _visible(folder)
    written = storage_for(folder).read(join(folder, _WRITTEN)) or b""
    if foreign := present - set(written.decode(errors="replace").split("\n")):
        raise UsageError(
            f"{folder} holds files that a DocumentDataset did not write, and a build would read "
            f"them with the new ones. Choose another folder, or move these:"
            f"{first_few(sorted(foreign))}"
        )
    return present


def _stage_all(frame: dd.DataFrame, target: _Target) -> list[_StagedFile]:
    partitions = frame.to_delayed()  # type: ignore[no-untyped-call]
    width = max(len(str(len(partitions) - 1)), 5)
    calls = [
        (partial(_stage_partition, target, f"part-{number:0{width}}"), partition)
        for number, partition in enumerate(partitions)
    ]
    return [one for staged in run_all(calls) for one in staged]


def _stage_partition(target: _Target, part: str, frame: pd.DataFrame) -> list[_StagedFile]:
    frame = flat_frame(frame)
    if frame.empty:
        return []
    if not target.filename and target.partition_on is None:
        return [_stage(frame, target, part, "", part)]
    keys = pd.DataFrame({"value": "", "name": part}, frame.index)
    if target.partition_on is not None:
        keys["value"] = frame[target.partition_on].astype("string")
    if target.filename:
        keys["name"] = frame[target.filename].astype("string").fillna("")
    staged: list[_StagedFile] = []
    for (value, name), rows in frame.groupby([keys.value, keys.name], dropna=False, sort=False):
        folder = ""
        if target.partition_on is not None:
            folder = value_folder(target.partition_on, None if pd.isna(value) else str(value)) + "/"
        staged.append(_stage(rows, target, f"{part}-{len(staged)}", folder, str(name)))
    return staged


def _stage(rows: pd.DataFrame, target: _Target, key: str, folder: str, name: str) -> _StagedFile:
    if target.filename and not target.keep_filename and target.filename != target.partition_on:
        rows = rows.drop(columns=target.filename)
    storage, location = storage_for(target.staging), join(target.staging, key)
    with storage.spool(target.staging) as spool:
        schema = target.encoder.stage(rows, spool, target.partition_on)
        storage.upload(spool, location)
    return _StagedFile(location, folder, name, schema)


def _replace(
    folder: str, earlier: set[str], files: dict[str, list[str]], encoder: Encoder, schema: pa.Schema
) -> None:
    """While old and new files are mixed, one that nothing can read stands among them."""
    storage, at = storage_for(folder), partial(join, folder)
    guard = _UNFINISHED + encoder.ending
    storage.write(at(_WRITTEN), "\n".join(sorted({*earlier, *files, guard})).encode())
    storage.delete(at(_SUCCESS))
    # As UTF-16, which stops a build whatever share of bad records it allows.
    storage.write(at(guard), "Write this folder again.\n".encode("utf-16"))
    run_all([(partial(_join, encoder, schema, staged), at(name)) for name, staged in files.items()])

    stale = earlier - {*files, guard}
    each(storage, storage.delete, map(at, stale))
    for emptied in {name.partition("/")[0] for name in stale if "/" in name}:
        if next(storage.list(at(emptied)), None) is None:
            storage.delete_folder(at(emptied))
    if differing := _visible(folder) ^ {*files, guard}:
        raise StorageError(
            f"{folder} does not hold what was written. Another write may be running, or the disk "
            f"may take names that differ in case for one:{first_few(sorted(differing))}"
        )
    storage.delete(at(guard))
    storage.write(at(_WRITTEN), "\n".join(sorted(files)).encode())
    storage.delete_folder(at(_STAGING))
    storage.write(at(_SUCCESS), b"")


def _join(encoder: Encoder, schema: pa.Schema, staged: Sequence[str], location: str) -> None:
    storage = storage_for(location)
    with storage.spool(location.rpartition("/")[0]) as spool:
        encoder.join(_opened(staged), spool, schema)
        storage.upload(spool, location)


def _opened(locations: Sequence[str]) -> Iterator[BinaryIO]:
    for location in locations:
        storage = storage_for(location)
        if (entry := storage.stat(location)) is None:
            raise StorageError(
                f"{location} is gone. Let one write at a time use a folder, and on a cluster "
                "write to a place that every worker shares."
            )
        with storage.open(entry) as file:
            yield file
