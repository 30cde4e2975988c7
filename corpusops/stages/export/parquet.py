"""Blocks as Parquet rows of `input_ids`, and the card by which Hugging Face datasets opens them."""

from collections.abc import Iterable, Set
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.spans import edges_of
from corpusops.stages.export.beside import write_recipe, write_tokenizer
from corpusops.stages.export.card import card
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import is_url, join
from corpusops.store.store import Store

ENDINGS = (".parquet",)
MASK_ENDINGS = ()
LAYOUT = 1

_CARD = "README.md"
_NO_LOSS = -100

# A dictionary of ids hides repeated phrases from zstd: the files come out larger, and later.
_ENCODING = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}


def describe(store: Store, plan: ExportPlan, data: Dataset, stored: Set[str]) -> None:
    write_tokenizer(store, data, stored)
    write_recipe(store, data, stored)
    if _CARD not in stored:
        store.write_bytes(_CARD, card(plan, data.manifest, _columns(plan.request.mask), *ENDINGS))


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    schema = pa.schema(dict.fromkeys(_columns(rows.masked), pa.list_(pa.int32())))
    for part, (file,) in parts:
        with pq.ParquetWriter(file, schema, **_ENCODING) as writer:
            for batch in rows.batches(part):
                edges = pa.array(edges_of(batch.lengths), pa.int32())
                ids = np.frombuffer(b"".join(batch.ids), rows.data.dtype).astype(np.int32)
                labels = [] if batch.mask is None else [np.where(batch.mask, ids, _NO_LOSS)]
                columns = [pa.ListArray.from_arrays(edges, one) for one in (ids, *labels)]
                writer.write_batch(pa.record_batch(columns, schema))


def _columns(mask: bool) -> list[str]:
    """transformers and TRL know `labels`. A mask under any other name would be passed over."""
    return ["input_ids", "labels"] if mask else ["input_ids"]


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """Python. datasets reads a card from a disk or the Hub only, so a bucket's files are named."""
    if not is_url(location):
        return ["import datasets", "", f"data = datasets.load_dataset({location!r})"]
    lines = ["import datasets", "", "files = {"]
    for split, parts in plan.splits.items():
        names = (f"        {join(location, part.stem + ENDINGS[0])!r}," for part in parts)
        lines += [f"    {split!r}: [", *names, "    ],"]
    return [*lines, "}", "data = datasets.load_dataset('parquet', data_files=files)"]
