"""The table of input formats. A new format is a row here, and a module with its reader."""

import os
from typing import NamedTuple

from corpusops.inputs.readers.compression import without_compression
from corpusops.recipe.source import Format


class InputFormat(NamedTuple):
    reader: str
    """The class's module and name. It is imported when needed, as pyarrow loads slowly."""
    endings: tuple[str, ...]
    ranged: bool = False
    """Whether it packs its own data, and its reader seeks."""


FORMATS: dict[Format, InputFormat] = {
    "json": InputFormat("json_shard:JsonShard", (".json", ".jsonl", ".ndjson", ".jl")),
    "text": InputFormat("text_shard:TextShard", (".txt", ".text")),
    "parquet": InputFormat("parquet_shard:ParquetShard", (".parquet", ".parq", ".pq"), True),
    "arrow": InputFormat("arrow_shard:ArrowShard", (".arrow", ".arrows", ".feather", ".ipc"), True),
    "csv": InputFormat("csv_shard:CsvShard", (".csv",)),
    "tsv": InputFormat("csv_shard:CsvShard", (".tsv",)),
}


def named_format(location: str) -> Format | None:
    ending = os.path.splitext(without_compression(location))[1].lower()
    return next((name for name, one in FORMATS.items() if ending in one.endings), None)
