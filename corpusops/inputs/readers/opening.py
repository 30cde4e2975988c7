"""Opening a shard of any format, with its faults reported under its name."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO

from corpusops.errors import InputError
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.compression import Damaged
from corpusops.inputs.readers.framing import CHUNK_BYTES
from corpusops.recipe.model import Reading
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.local import naming
from corpusops.storage.locations import storage_for

if TYPE_CHECKING:
    from corpusops.inputs.readers.parquet_shard import ParquetShard


@contextmanager
def open_shard(
    shard: Shard,
    source: Reading,
    segment_bytes: int = 2**62,
    *,
    peek: bool = False,
    login: Login = DEFAULT_LOGIN,
) -> Iterator["ByteShard | ParquetShard"]:
    """A reader of `shard`. To `peek` is to read a little, and so to forgo the object's crc32c."""
    entry = shard.entry
    checked = entry.crc32c is not None and not peek
    with ExitStack() as stack:
        file = stack.enter_context(storage_for(entry.location, login).open(entry))
        try:
            if shard.format == "parquet":
                from corpusops.inputs.readers.parquet_shard import ParquetShard

                # Parquet is read by ranges, and a checksum covers only the whole object.
                local = stack.enter_context(_copied(file)) if checked else file
                yield ParquetShard(local, source, segment_bytes)
            else:
                yield ByteShard(file, shard, source, segment_bytes)
        except Damaged as damage:
            # The checksum at the end tells damage in transit, which a retry cures, from the rest.
            while checked and file.read(CHUNK_BYTES):
                pass
            raise InputError(f"{entry.location} {damage}. Mend it, or leave it out.") from None


@contextmanager
def _copied(file: BinaryIO) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        with naming(tempfile.gettempdir(), "write in"):
            shutil.copyfileobj(file, copy, CHUNK_BYTES)
        yield copy
