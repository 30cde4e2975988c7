"""The kept documents as JSON lines: each once, with its text, its id and its columns."""

import json
from collections.abc import Iterable, Iterator, Set
from itertools import repeat
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyzstd

from corpusops.formats.arrays import Ints
from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.reader.table.documents import DocumentTable
from corpusops.reader.table.rows import PLACES, batches_of
from corpusops.reader.table.texts import BATCH_TOKENS, DocumentTexts
from corpusops.recipe.escapes import escape
from corpusops.spans import edges_of, overlaps, portions
from corpusops.stages.export.beside import write_recipe, write_tokenizer
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import join
from corpusops.store.store import Store
from corpusops.tables.arrays import to_values

ENDINGS = (".jsonl.zst",)
MASK_ENDINGS = None
LAYOUT = 1
FILE_BYTES = 2**26
"""Decoding is slower than copying, so the parts are smaller, for more workers."""

_COLUMNS = ("id", "source", "shard", "line", "copies", "text_hash")
_ZSTD: dict[int, int] = {pyzstd.CParameter.compressionLevel: 1, pyzstd.CParameter.checksumFlag: 1}
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode_lines


class KeptDocuments:
    """Those of one split. The split's own index would give a document once for each copy."""

    def __init__(self, data: Dataset, split: str) -> None:
        self.table, self._split = DocumentTable(data), split
        self._runs = [segments for segments, _ in batches_of(data.segments)]
        sizes = [(len(some), int(some.sum())) for some in self.lengths()]
        self._edges = edges_of([count for count, _ in sizes])
        self.count, self._tokens = int(self._edges[-1]), sum(tokens for _, tokens in sizes)

    def total(self) -> int:
        return self._tokens

    def lengths(self) -> Iterator[Ints]:
        return (self._batch(run, [])["num_tokens"].to_numpy() for run in self._runs)

    def batches(self, part: Part, names: list[str]) -> Iterator[pa.RecordBatch]:
        _, *cut = overlaps(self._edges, np.array([part.start]), np.array([part.stop]))
        for run, start, stop in np.transpose(cut).tolist():
            batch = self._batch(self._runs[run], names)[start:stop]
            # A row takes some memory, however few tokens it has.
            for some in portions(batch["num_tokens"].to_numpy() + 32, BATCH_TOKENS):
                yield batch[some]

    def _batch(self, run: slice, names: list[str]) -> pa.RecordBatch:
        batch = self.table.batch(run, [*{"split", "copies", "num_tokens", *names}])
        own = np.asarray(pc.equal(batch["split"], self._split))
        return batch.filter(own & (batch["copies"].to_numpy() > 0))


def describe(store: Store, plan: ExportPlan, data: Dataset, stored: Set[str]) -> None:
    write_tokenizer(store, data, stored)
    write_recipe(store, data, stored)


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    kept, texts = KeptDocuments(rows.data, rows.split), DocumentTexts(rows.data)
    names = [*_COLUMNS, *kept.table.fields]
    for part, (file,) in parts:
        zstd = pyzstd.ZstdCompressor(_ZSTD)
        for batch in kept.batches(part, [*names, PLACES]):
            own = map(bytes.decode, texts.read(batch[PLACES]))
            values = zip(own, *(to_values(batch[name]) for name in names), strict=True)
            records = map(dict, map(zip, repeat(["text", *names]), values))
            file.write(zstd.compress(_encode(records)))
            rows.advance(int(batch["num_tokens"].to_numpy().sum()) * rows.data.dtype.itemsize)
        file.write(zstd.flush())


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """The sources of a recipe."""
    lines = ["sources:"]
    for split in plan.splits:
        source = {"files": escape(join(location, split)), "split": split, "keep_empty": True}
        source |= {"repeat": "copies"} if split == "train" else {}
        lines.append(f'  "{split}": {json.dumps(source, ensure_ascii=False)}')
    return lines
