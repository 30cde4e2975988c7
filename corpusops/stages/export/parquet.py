"""Blocks as Parquet rows of `input_ids`, and the card by which Hugging Face datasets opens them."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import yaml

from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.spans import edges_of
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import is_url, join

ENDINGS = (".parquet",)
CARD = "README.md"

# A dictionary of ids hides repeated phrases from zstd: the files come out larger, and later.
_ENCODING = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema({"input_ids": pa.list_(pa.int32())})
    for part, (file,) in parts:
        with pq.ParquetWriter(file, schema, **_ENCODING) as writer:
            for batch in rows.batches(part):
                edges = pa.array(edges_of(batch.lengths), pa.int32())
                ids = np.frombuffer(b"".join(batch.ids), rows.data.dtype)
                blocks = pa.ListArray.from_arrays(edges, ids.astype(np.int32))
                writer.write_batch(pa.record_batch([blocks], schema))


def card(plan: ExportPlan, manifest: Manifest) -> bytes:
    """It names every file, so datasets refuses a folder in which one is still missing."""
    files, splits = [], []
    for split, parts in plan.splits.items():
        examples, tokens = parts[-1].stop, sum(part.tokens for part in parts)
        files.append({"split": split, "path": [part.stem + ENDINGS[0] for part in parts]})
        splits.append(
            {"name": split, "num_bytes": 4 * (tokens + examples), "num_examples": examples}
        )
    header = {
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {"features": [{"name": "input_ids", "list": "int32"}], "splits": splits},
    }
    settings, tokenizer, seed = manifest.settings, manifest.tokenizer, plan.request.shuffle
    facts = {
        "version": manifest.version,
        "tokenizer": tokenizer.name,
        "vocab_size": tokenizer.vocab_size,
        "bos": tokenizer.bos,
        "eos": tokenizer.eos,
        "pad": tokenizer.pad,
        "block_size": settings.block_size,
        "mode": settings.mode,
        "shuffle": seed,
    }
    lines = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n",
        f"# {manifest.name}\n",
        "Token ids, exported by corpusops. Each row is one block, with no padding.\n",
        *(f"    {line}" for line in yaml.safe_dump(facts, sort_keys=False).splitlines()),
        "\n| Split | Examples |\n|---|--:|",
        *(f"| {split} | {parts[-1].stop:,} |" for split, parts in plan.splits.items()),
    ]
    return "\n".join([*lines, ""]).encode()


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """Python. datasets reads a card from a disk or the Hub only, so a bucket's files are named."""
    if not is_url(location):
        return ["import datasets", "", f"data = datasets.load_dataset({location!r})"]
    lines = ["import datasets", "", "files = {"]
    for split, parts in plan.splits.items():
        names = (f"        {join(location, part.stem + ENDINGS[0])!r}," for part in parts)
        lines += [f"    {split!r}: [", *names, "    ],"]
    return [*lines, "}", "data = datasets.load_dataset('parquet', data_files=files)"]
