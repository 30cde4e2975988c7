"""A published split as a lazy DataFrame of its documents, with their decoded text."""

import itertools
from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from corpusops.documents.columns import STRING, column_names
from corpusops.documents.frames import lazy_frame
from corpusops.documents.partitions import size_in_bytes
from corpusops.errors import UsageError, nearest
from corpusops.reader.dataset import Dataset, DocumentBatch
from corpusops.reader.expressions import check_split

_DTYPES: dict[str, Any] = {
    "text": STRING,
    "id": STRING,
    "source": STRING,
    "shard": STRING,
    "line": np.int64,
    "offset": np.int64,
    "num_tokens": np.int64,
}


def split_frame(
    data: Dataset, split: str, columns: Sequence[str] | None, blocksize: int | str | None
) -> dd.DataFrame:
    """Partitions have equal numbers of documents, and about `blocksize` bytes of tokens."""
    check_split(split, data.manifest.splits)
    names = list(_DTYPES) if columns is None else column_names(columns)
    if unknown := [name for name in names if name not in _DTYPES]:
        raise UsageError(f"A split has no column {unknown[0]!r}. {nearest(unknown[0], _DTYPES)}")
    info = data.manifest.splits[split]
    parts = -(-info.num_tokens * data.dtype.itemsize // size_in_bytes(blocksize))
    parts = max(min(parts, info.num_documents), 1)
    edges = [info.num_documents * part // parts for part in range(parts + 1)]
    partitions = list(itertools.starmap(range, itertools.pairwise(edges)))
    empty = pd.DataFrame({name: pd.Series(dtype=_DTYPES[name]) for name in names})
    return lazy_frame(_read_documents, partitions, empty, (data, split))


def _read_documents(
    numbers: range, shared: tuple[Dataset, str], columns: list[str]
) -> pd.DataFrame:
    """Tokens are read and decoded only for a query that uses the text."""
    data, split = shared
    fields: dict[str, Any] = {}
    if set(columns) - {"text"}:
        fields |= data.provenance(split, np.arange(numbers.start, numbers.stop))._asdict()
    if "text" in columns:
        chats = [
            one.name for one in data.manifest.sources if {"messages", "prompt"} & {*one.reading}
        ]
        batches = data.document_batches(split, numbers.start, numbers.stop, provenance=bool(chats))
        fields["text"] = [text for batch in batches for text in _texts(data, batch, chats)]
    arrays = {name: pd.array(fields[name], _DTYPES[name]) for name in columns}
    return pd.DataFrame(arrays, pd.RangeIndex(numbers.start, numbers.stop))


def _texts(data: Dataset, batch: DocumentBatch, chats: list[str]) -> list[str]:
    """Without the BOS and EOS that the build put around each. Documents of `chats` got none."""
    tokenizer, ends = data.manifest.tokenizer, np.cumsum(batch.lengths)
    plain = np.isin(batch.provenance.source, chats, invert=True) if batch.provenance else True
    starts = ends - batch.lengths + (plain & (tokenizer.bos is not None))
    stops = ends - (plain & (tokenizer.eos is not None))
    return [
        data.decode(batch.tokens[start:stop]) for start, stop in zip(starts, stops, strict=True)
    ]
