"""Files that a function reads into a DataFrame: the user's own, or pandas' reader of pickles."""

import inspect
import io
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
from dask.dataframe.dispatch import to_pandas_dispatch
from dask.utils import is_dataframe_like

from corpusops.documents.frames import flat_frame
from corpusops.documents.partitions import ShardPiece
from corpusops.documents.rows import RowBatch, RowBatches
from corpusops.errors import InputError, UsageError, first_few
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.compression import Decompressed, codec_of, without_compression
from corpusops.inputs.readers.interface import Damaged, Wanted
from corpusops.recipe.escapes import unescape
from corpusops.recipe.source import Source
from corpusops.storage.base import Entry
from corpusops.storage.local import naming
from corpusops.storage.locations import is_url, storage_for


def with_ending(source: Source, shards: list[Shard], file_type: str) -> list[Shard]:
    """The shards that end in `file_type`, compressed or not, and those that were named outright."""
    ending = "." + file_type.lower().lstrip(".")
    named = set(map(unescape, source.patterns))
    kept = [
        shard
        for shard in shards
        if source.template
        or shard.entry.location in named
        or shard.name.lower().endswith(ending)
        or without_compression(shard.name).lower().endswith(ending)
    ]
    if not kept:
        names = first_few([shard.name for shard in shards])
        raise InputError(f"No file ends in {ending}. Set `file_type` to an ending of these:{names}")
    return kept


def with_options(
    function: Callable[..., Any], offered: dict[str, Any], given: dict[str, Any]
) -> Callable[[list[str]], Any]:
    """`function` with the user's keywords, and those of the `offered` ones that it takes."""
    parameters = inspect.signature(function).parameters
    takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    taken = {name: value for name, value in offered.items() if takes_all or name in parameters}
    return partial(function, **taken, **given)


def custom_rows(
    read: Callable[[list[str]], Any], pieces: Sequence[ShardPiece], _: Wanted
) -> RowBatches:
    entries = [piece.shard.entry for piece in pieces]
    with tempfile.TemporaryDirectory() as folder:
        frame = read([_local(entry, f"{folder}/{at}") for at, entry in enumerate(entries)])
    others = f" and {len(entries) - 1:,} more" if len(entries) > 1 else ""
    yield _rows(frame, entries[0].location + others)


def _local(entry: Entry, folder: str) -> str:
    """A path that `open` takes, so that the function needs no client and no credentials."""
    if not is_url(entry.location):
        return entry.location
    path = os.path.join(folder, entry.location.rpartition("/")[2])
    with storage_for(entry.location).open(entry) as file, naming(folder, "write in"):
        os.mkdir(folder)
        with open(path, "wb") as copy:
            shutil.copyfileobj(file, copy, 2**20)
    return path


def pickle_rows(pieces: Sequence[ShardPiece], _: Wanted) -> RowBatches:
    for piece in pieces:
        entry = piece.shard.entry
        with storage_for(entry.location).open(entry) as file:
            codec = codec_of(entry.location)
            try:
                data = Decompressed(file, codec).read(2**62) if codec else file.read()
                frame = pd.read_pickle(io.BytesIO(data))
            except Damaged as damage:
                raise InputError(f"{entry.location} {damage}") from None
            except (pickle.UnpicklingError, EOFError, ValueError, ImportError) as error:
                raise InputError(
                    f"{entry.location} cannot be unpickled ({error}). Fix it, or leave it out."
                ) from error
        yield _rows(frame, entry.location)


def _rows(frame: Any, origin: str) -> RowBatch:
    if not is_dataframe_like(frame):
        raise UsageError(f"Reading {origin} gave a {type(frame).__name__}, not a DataFrame.")
    frame = flat_frame(to_pandas_dispatch(frame))
    return RowBatch(
        len(frame), list(frame), frame.__getitem__, lambda row: f"{origin}, row {row + 1:,}"
    )
