"""`curate.exclude`: reading its lists, and finding the documents that they name."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from corpusops.errors import InputError, RecipeError
from corpusops.formats.arrays import Ints
from corpusops.formats.curation import ColumnType
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.formats import named_format
from corpusops.inputs.readers.opening import open_shard
from corpusops.reader.table.arrays import TEXT, from_json, texts, to_integers
from corpusops.reader.table.rows import Rows
from corpusops.recipe.curate import Exclude
from corpusops.recipe.source import Reading, Source
from corpusops.storage.base import Login
from corpusops.store.store import Store


class FrozenList(Struct, frozen=True):
    by: str
    file: File
    """A JSON array of the distinct entries, sorted."""
    entries: int


def list_files(exclusion: Exclude, login: Login) -> list[Shard]:
    """A file is a value on each line, unless its name says that it holds records."""
    files = list_shards("curate.exclude", Source(files=exclusion.files, format="text"), login=login)
    return [msgspec.structs.replace(one, format=named_format(one.name) or "text") for one in files]


def read_list(exclusion: Exclude, login: Login) -> tuple[bytes, int]:
    """The content of a `FrozenList`'s file, and its number of entries."""
    entries: set[str] = set()
    for file in list_files(exclusion, login):
        by, line = exclusion.by, 1
        with open_shard(file, Reading(text=by, id=by), login=login) as reader:
            for chunk in reader.chunks():
                parsed = reader.texts(chunk)
                values = parsed.texts if file.format == "text" else parsed.ids
                for at, reason in parsed.reasons.items():
                    # A number is no text, and yet a good entry.
                    if values[at] is None:
                        raise InputError(
                            f"{file.entry.location}, line {line + parsed.lines[at]} gives no "
                            f"{by} to exclude ({reason}). For a value on each line, name it .txt."
                        )
                entries.update(map(str.strip, filter(None, values)))
                line += chunk.lines
    entries.discard("")
    return msgspec.json.encode(sorted(entries)), len(entries)


def freeze_list(store: Store, exclusion: Exclude) -> FrozenList:
    content, entries = read_list(exclusion, store.login)
    return FrozenList(exclusion.by, store.put("lists", content), entries)


def values_of(rows: Rows, by: str, kind: ColumnType) -> pa.Array:
    """Each document's value, as a list would spell it. With no id, that is source/shard:line."""
    if by == "id":
        ids = rows.built_in("id")
        if ids.null_count:
            slash, colon, nothing = texts(["/", ":", ""])
            parts = rows.built_in("source"), slash, rows.built_in("shard"), colon
            line = rows.built_in("line").cast(TEXT)
            ids = pc.coalesce(ids, pc.binary_join_element_wise(*parts, line, nothing))
        return pc.utf8_trim_whitespace(ids)
    values = rows.built_in(by) if by == "shard" else rows.field(by, kind)
    if pa.types.is_list(values.type):
        raise RecipeError(f"curate.exclude goes by {by}, which holds lists. Use `where` for those.")
    return pc.utf8_trim_whitespace(values.cast(TEXT))


def entries_for(store: Store, frozen: FrozenList, values: list[pa.Array]) -> Ints:
    """For each value, its place in the list, or -1. All at once, as the list is hashed anew."""
    if not values:
        return np.empty(0, np.int64)
    entries = from_json(store.load(frozen.file), "text")
    return to_integers(pc.index_in(pa.concat_arrays(values), value_set=entries), -1)
