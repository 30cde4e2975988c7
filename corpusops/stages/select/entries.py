"""The entries of an exclusion list: reading them, and finding the documents that they name."""

from bisect import bisect_left
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusops.errors import InputError, RecipeError
from corpusops.formats.arrays import INT, Ints
from corpusops.formats.facts import Sort
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.interface import NO_TEXT, NOT_TEXT, Texts
from corpusops.inputs.readers.opening import open_shard
from corpusops.reader.table.rows import Rows
from corpusops.recipe.source import Reading
from corpusops.spans import edges_of
from corpusops.stages.annotate.wanted import field_name
from corpusops.storage.base import Login
from corpusops.tables.arrays import as_text, as_type
from corpusops.tables.types import TEXT, plain_type

BY_HASH = "text_hash:"
"""Starts an entry of a list by id that names a text, by the 16 hexadecimal digits of its hash."""


def read_entries(files: list[Shard], by: str, login: Login) -> tuple[bytes, int]:
    """The content of a `FrozenList`'s file, and its number of entries."""
    chunks = [chunk for file in files for chunk in _chunks(file, by, login)]
    # The empty text sorts first, and is no entry. Nor is one that equals the one before it.
    entries = pa.concat_arrays([pa.array([""], TEXT), *chunks])
    del chunks
    entries = entries.sort()
    entries = entries[1:].filter(pc.not_equal(entries[1:], entries[:-1]))
    edges = edges_of(np.asarray(pc.binary_length(entries))).astype(INT)
    return b"".join([edges.data, entries.buffers()[2][: edges[-1]]]), len(entries)


def entries_in(content: bytes, count: int) -> pa.Array:
    buffer, start = pa.py_buffer(content), (count + 1) * INT.itemsize
    return pa.Array.from_buffers(TEXT, count, [None, buffer[:start], buffer[start:]])


def starting_with(entries: pa.Array, prefix: str) -> slice:
    start, stop = (bisect_left(entries, one, key=str) for one in (prefix, f"{prefix}\U0010ffff"))
    return slice(start, stop)


def find_entries(entries: pa.Array, rows: Rows, by: str, sorts: list[Sort], legacy: bool) -> Ints:
    """For each document, the place of the entry that names it, or -1. A second row is by hash."""
    spellings = [values := _values_of(rows, by, sorts, legacy)]
    if sorts == ["a number"]:
        # A decimal 7.00 is also 7, and 7.0, as pandas writes it in a list that has a gap.
        short = pc.replace_substring_regex(values, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        spellings += [short, pc.replace_substring_regex(short, r"^-?\d+$", r"\0.0")]
    found = [np.max([search(entries, one) for one in spellings], axis=0)]
    if by == "id" and len(entries[starting_with(entries, BY_HASH)]):
        prefix, nothing = pa.array([BY_HASH, ""], TEXT)
        hashes = pc.binary_join_element_wise(prefix, rows.built_in("text_hash"), nothing)
        found.append(search(entries, hashes))
    return np.array(found)


def search(entries: pa.Array, values: pa.Array) -> Ints:
    """A binary search for all at once, so a long list costs each batch little more."""
    count, places = len(entries), np.zeros(len(values), np.int64)
    if not count:
        return places - 1
    for power in reversed(range((count - 1).bit_length())):
        probes = np.minimum(places + 2**power, count - 1)
        reached = pc.less_equal(entries.take(probes), values).fill_null(False)
        places = np.where(reached, probes, places)
    return np.where(pc.equal(entries.take(places), values).fill_null(False), places, -1)


def _chunks(file: Shard, by: str, login: Login) -> Iterator[pa.Array]:
    line = 1
    with open_shard(file, Reading(text=by, id=by), typed=[by], login=login) as reader:
        for chunk in reader.chunks():
            parsed = reader.texts(chunk)
            for at, reason in parsed.reasons.items():
                # A number is no text, and yet a good entry.
                if reason != NOT_TEXT and parsed.ids[at] is None:
                    raise _no_entry(file, line + parsed.lines[at], by, reason, reader.names(chunk))
            yield _read(parsed, file, by)
            line += chunk.lines


def _read(parsed: Texts, file: Shard, by: str) -> pa.Array:
    if file.format == "text" or by == "id":
        return _spelled(pa.array(parsed.texts if file.format == "text" else parsed.ids, TEXT))
    values = parsed.typed[by]
    if isinstance(values, list):
        return _spelled(pa.array(list(map(_entry, values)), TEXT))
    return _spelled(as_type(values, plain_type(values.type)))


def _entry(value: object) -> str | None:
    """One by one, as a list may have both numbers and texts."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str | None) else msgspec.json.encode(value).decode()


def _no_entry(file: Shard, line: int, by: str, reason: str, fields: list[str]) -> InputError:
    where = f"Line {line} of the exclusion list {file.entry.location}"
    if reason == NO_TEXT:
        problem = f"has no field {by}. The list has: {', '.join(fields[:20]) or 'no fields'}."
    else:
        problem = f"cannot be read ({reason})."
    advice = "Fix that file."
    if file.format != "text":
        advice += " If it is just a value on each line, give it the ending .txt."
    return InputError(f"{where} {problem} {advice}")


def _values_of(rows: Rows, by: str, sorts: list[Sort], legacy: bool) -> pa.Array:
    """Each document's value, as a list would spell it."""
    if by == "id":
        ids = rows.built_in("id")
        if legacy and ids.null_count:
            slash, colon, nothing = pa.array(["/", ":", ""], TEXT)
            parts = rows.built_in("source"), slash, rows.built_in("shard"), colon
            line = rows.built_in("line").cast(TEXT)
            ids = pc.coalesce(ids, pc.binary_join_element_wise(*parts, line, nothing))
        return _spelled(ids)
    if by == "shard":
        return _spelled(rows.built_in(by))
    if "a list or an object" in sorts:
        raise RecipeError(
            f"curate.exclude goes by the field {by}, which holds lists or objects and not single "
            f"values. Use the source's `where` instead, such as: not list_has_any({by}, ['a', 'b'])"
        )
    return _spelled(rows.fact(field_name(by), TEXT))


def _spelled(values: pa.Array) -> pa.Array:
    """7.0 is 7, since pandas turns whole numbers into doubles once one is missing."""
    return pc.utf8_trim_whitespace(as_text(values))
