"""Where very many documents came from, as a DataFrame that holds no Python object for each."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.reader.index.provenance import Objects, Provenance

STRETCH = 2**18
"""How many documents are looked up at a time."""
CHUNK = 2**8
"""The fewest rows of a chunk that is worth repeating."""

_TEXT = pa.large_string()


def first_mentions(mentions: Iterable[Ints], total: int) -> "pd.Index[int]":
    """Each of some numbers below `total` once, in order. Consecutive ones take no memory."""
    seen, count = np.zeros(total, np.bool_), 0
    # Pages that are never written to take no memory.
    found, consecutive = np.empty(total, np.int32 if total < 2**31 else np.int64), True
    for numbers in mentions:
        new = pd.unique(numbers[~seen[numbers]])
        seen[new], found[count : count + len(new)] = True, new
        consecutive &= bool((np.diff(found[max(count - 1, 0) : count + len(new)]) == 1).all())
        count += len(new)
    first = int(found[0]) if count else 0
    return (
        pd.RangeIndex(first, first + count) if consecutive else pd.Index(found[:count], copy=False)
    )


def document_frame(find: Callable[[Ints], Provenance], numbers: "pd.Index[int]") -> pd.DataFrame:
    columns: dict[str, Any] = {
        name: np.empty(len(numbers), np.int64) for name in ("line", "offset", "num_tokens")
    }
    chunks: dict[str, list[pa.Array]] = {"source": [], "shard": [], "id": []}
    for start in range(0, len(numbers), STRETCH):
        found = find(numbers[start : start + STRETCH].to_numpy())
        for name, column in columns.items():
            column[start : start + STRETCH] = getattr(found, name)
        chunks["source"] += _shared(found.source)
        chunks["shard"] += _shared(found.shard)
        chunks["id"] += _shared(found.id)
    for name, own in chunks.items():
        texts = pa.chunked_array(own, _TEXT)
        absent = texts.null_count == len(texts)
        column = (
            pd.Series(np.full(len(texts), None), dtype=object, copy=False)
            if absent
            else texts.to_pandas()
        )
        columns[name] = column.set_axis(numbers)
    return pd.DataFrame({name: columns[name] for name in Provenance._fields}, numbers, copy=False)


def _shared(names: Objects) -> list[pa.Array]:
    """Chunks of text, in which a long run of one name is one short chunk again and again.

    A categorical column would be as small, but could not be used as text.
    """
    changes = np.flatnonzero(names[1:] != names[:-1]) + 1
    if len(changes) >= len(names) // CHUNK:
        return [_as_text(names)]
    chunks = []
    for start, stop in pairwise([0, *changes.tolist(), len(names)]):
        chunk = _as_text(names[start : min(start + max((stop - start) // 32, CHUNK), stop)])
        whole, rest = divmod(stop - start, len(chunk))
        chunks += [chunk] * whole + [chunk[:rest]]
    return chunks


def _as_text(names: Objects) -> pa.Array:
    # Arrow's own allocator would keep a third more, from the steps by which an array grows.
    return pa.array(names, _TEXT, memory_pool=pa.system_memory_pool())
