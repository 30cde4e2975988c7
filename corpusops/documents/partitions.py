"""Which files a read means, and which of them, or which part of one, each partition gets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dask.utils import parse_bytes

from corpusops.errors import UsageError
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.compression import codec_of
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.loading import make_source
from corpusops.recipe.source import Source
from corpusops.storage.concurrency import each
from corpusops.storage.locations import storage_for

PathLike = str | os.PathLike[str]
Files = PathLike | Sequence[PathLike]

DEFAULT_BLOCKSIZE = 32 * 2**20


@dataclass(frozen=True)
class ShardPiece:
    """One of `pieces` about equal pieces of a shard, counted from 0."""

    shard: Shard
    number: int = 0
    pieces: int = 1
    peek: bool = False
    """Whether only its start will be read."""


def find_shards(files: Files, **settings: object) -> tuple[Source, list[Shard]]:
    """The shards that a recipe's source would have. With a `layout`, `files` is a template."""
    places = [files] if isinstance(files, str | os.PathLike) else files
    paths = [os.fspath(place) for place in places]
    if not paths or not all(paths):
        raise UsageError("input_files is empty. Give a file, a folder, a glob or a list of them.")
    if settings.get("layout") is None:
        source = make_source({"files": paths, **settings})
    elif len(paths) == 1:
        source = make_source({"template": paths[0], **settings})
    else:
        raise UsageError("`layout` goes with one template, not with a list.")
    return source, list_shards("input_files", source)


def make_partitions(
    shards: Sequence[Shard],
    files_per_partition: int | None,
    blocksize: int | str | None,
    divisible: Source | None = None,
) -> list[list[ShardPiece]]:
    """Partitions that keep the shards' order. Large shards of a `divisible` source are cut."""
    if files_per_partition is not None:
        if blocksize is not None:
            raise UsageError("Give `files_per_partition` or `blocksize`, not both.")
        if not isinstance(files_per_partition, int) or files_per_partition < 1:
            raise UsageError(f"files_per_partition is {files_per_partition!r}. Give 1 or more.")
        starts = range(0, len(shards), files_per_partition)
        return [[ShardPiece(one) for one in shards[at : at + files_per_partition]] for at in starts]

    size = size_in_bytes(blocksize)
    counts = [1] * len(shards)
    if divisible:
        storage = storage_for(shards[0].entry.location)
        counts = each(storage, partial(_count_pieces, divisible, size), shards)
    partitions: list[list[ShardPiece]] = []
    room = -1
    for shard, pieces in zip(shards, counts, strict=True):
        if shard.entry.size <= room:
            partitions[-1].append(ShardPiece(shard))
            room -= shard.entry.size
        else:
            partitions += [[ShardPiece(shard, number, pieces)] for number in range(pieces)]
            room = size - shard.entry.size
    return partitions


def size_in_bytes(blocksize: int | str | None) -> int:
    try:
        size = DEFAULT_BLOCKSIZE if blocksize is None else parse_bytes(blocksize)
    except ValueError:
        size = 0
    if size < 1:
        raise UsageError(f"blocksize is {blocksize!r}. Give bytes, or a size such as '64MiB'.")
    return size


def _count_pieces(source: Source, size: int, shard: Shard) -> int:
    entry = shard.entry
    # A checksum, the codec's or the object's, can be tested only by one pass over the whole.
    if entry.size <= size or entry.crc32c is not None or codec_of(entry.location):
        return 1
    with open_shard(shard, source, peek=True) as reader:
        return min(-(-entry.size // size), reader.max_pieces)
