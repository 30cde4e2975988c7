"""Opening a shard of any format, with its faults reported under its name."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import BinaryIO

from corpusops.errors import InputError
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.foreign import HEAD_BYTES, compression_in, refuse_foreign
from corpusops.inputs.readers.formats import FORMATS
from corpusops.inputs.readers.framing import CHUNK_BYTES
from corpusops.inputs.readers.interface import Damaged, ShardReader
from corpusops.recipe.source import Reading
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.local import naming
from corpusops.storage.locations import storage_for


@contextmanager
def open_shard(
    shard: Shard,
    reading: Reading,
    segment_bytes: int = 2**62,
    *,
    fields: Sequence[str] = (),
    typed: Sequence[str] = (),
    peek: bool = False,
    login: Login = DEFAULT_LOGIN,
) -> Iterator[ShardReader]:
    """A reader of `shard`. To `peek` is to read a little, and so to forgo the object's crc32c."""
    entry, form = shard.entry, FORMATS[shard.format]
    checked = entry.crc32c is not None and not peek
    with ExitStack() as stack:
        file = stack.enter_context(storage_for(entry.location, login).open(entry))
        try:
            # A checksum covers only the whole object.
            local = stack.enter_context(_copied(file)) if checked and form.ranged else file
            reader = resolve_name(f"{__package__}.{form.reader}")
            yield reader(local, shard, reading, segment_bytes, fields, typed)
        except Damaged as damage:
            # The checksum at the end tells damage in transit, which a retry cures, from the rest.
            while checked and file.read(CHUNK_BYTES):
                pass
            raise InputError(f"{entry.location} {_explained(damage, file, shard)}") from None


def _explained(damage: Damaged, file: BinaryIO, shard: Shard) -> Damaged:
    """A file that its codec or its table's reader refuses may be of some other kind."""
    file.seek(0)
    head = file.read(HEAD_BYTES)
    try:
        refuse_foreign(head, shard.entry.location, shard.format)
        if FORMATS[shard.format].ranged and (ending := compression_in(head)):
            return Damaged(
                f"is packed as a {ending} file", f"Unpack it to read it as {shard.format}."
            )
    except Damaged as named:
        return named
    return damage


@contextmanager
def _copied(file: BinaryIO) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        with naming(tempfile.gettempdir(), "write in"):
            shutil.copyfileobj(file, copy, CHUNK_BYTES)
        copy.seek(0)
        yield copy
