"""OLMo's files: raw ids in a .npy, and a CSV that says where each document lies and came from."""

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from corpusops.formats.arrays import Ints
from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.spans import edges_of
from corpusops.stages.export.csv_escaping import content, joined, text_cells
from corpusops.stages.export.rows import ExportRows, mapped, spilled_edges
from corpusops.storage.local import scratch
from corpusops.storage.locations import join
from corpusops.store.store import Store

ENDINGS = (".npy", ".csv.gz")
MASK_ENDINGS = (".mask",)
"""Not .npy, or a glob for the ids would take it too."""
LAYOUT = 1

_WITH_GZIP_HEADER = 31
_READERS = """fixed, padded, packed = {{}}, {{}}, {{}}
for name, split in splits.items():
    fixed[name] = olmo.NumpyFSLDatasetConfig(**split, sequence_length={size})  # Cuts anywhere.
    # One document in each example. A longer one loses its end.
    padded[name] = olmo.NumpyPaddedFSLDatasetConfig(**split, sequence_length={size})
    packed[name] = olmo.NumpyPackedFSLDatasetConfig(  # Its length must be a power of two.
        **split, sequence_length={power_of_two}, use_array_if_local=False,
        generate_doc_lengths=True, long_doc_strategy=olmo.LongDocStrategy.fragment,
    )"""


def describe(store: Store, plan: ExportPlan, data: Dataset, stored: Set[str]) -> None:
    """The parts are all that OLMo reads."""


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    origins = _origins(rows)
    for part, (ids, table, *masks) in parts:
        gzip = isal_zlib.compressobj(wbits=_WITH_GZIP_HEADER)
        for batch in rows.batches(part):
            edges = edges_of(batch.lengths) + ids.tell() // rows.data.dtype.itemsize
            lines = joined(edges[:-1], edges[1:], origins(batch.numbers), end="\n")
            # OLMo-core refuses a document that starts at the end of its file.
            table.write(gzip.compress(content(lines.filter(batch.lengths > 0))))
            ids.writelines(batch.ids)
            if batch.mask is not None:
                masks[0].write(batch.mask.data)
        table.write(gzip.flush())


def _origins(rows: ExportRows) -> Callable[[Ints], Any]:
    """Gives the last three cells of any documents, as one text for each."""

    def find(numbers: Ints) -> Any:
        found = rows.data.provenance(rows.split, numbers)
        paths = joined(found.source, found.shard, between="/")
        return joined(text_cells(found.id), text_cells(paths), found.line)

    if rows.key is None:
        return find

    # Each shuffled batch would read every segment's ids, so they are read once, in their order.
    def ends(file: BinaryIO) -> Iterator[Ints]:
        for numbers in rows.in_source_order():
            texts, start = find(numbers), file.tell()
            file.write(content(texts))
            yield np.frombuffer(texts.buffers()[1], np.int64)[1 : len(texts) + 1] + start

    with scratch() as file:
        edges = spilled_edges(ends(file))
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(mapped(file))]
    take: Callable[[Ints], Any] = pa.Array.from_buffers(pa.large_string(), rows.count, buffers).take
    return take


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """Python for an OLMo-core training script."""
    tokenizer, size = manifest.tokenizer, manifest.settings.block_size
    lines = [
        "import os",
        "from olmo_core import data as olmo",
        "",
        'os.environ["OLMO_DATA_PREP_USE_ARRAY_IF_LOCAL"] = "false"  # Or any EOS ends a document.',
        "tokenizer = olmo.TokenizerConfig(",
        f"    vocab_size={tokenizer.vocab_size},",
        f"    eos_token_id={tokenizer.eos},",
        f"    pad_token_id={tokenizer.pad},",
        f"    bos_token_id={tokenizer.bos},",
        ")",
        "splits = {",
    ]
    lists = {"paths": ENDINGS[0]}
    if plan.request.mask:
        lists["label_mask_paths"] = MASK_ENDINGS[0]
    for split, parts in plan.splits.items():
        lines.append(f"    {split!r}: dict(")
        for key, ending in lists.items():
            paths = (f"            {join(location, part.stem + ending)!r}," for part in parts)
            lines += [f"        {key}=[", *paths, "        ],"]
        lines += [
            "        tokenizer=tokenizer,",
            f"        dtype=olmo.NumpyDatasetDType.{tokenizer.dtype},",
            "    ),",
        ]
    readers = _READERS.format(size=size, power_of_two=1 << (size - 1).bit_length())
    return [*lines, "}", readers, f"datasets = {'packed' if tokenizer.chat_template else 'fixed'}"]
