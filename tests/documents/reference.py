"""What the tests compare with: plain records, read with no code of the document layer."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pyzstd


def records_of(dataset):
    """A dataset's rows as dicts, with None for a missing value."""
    frame = dataset.to_pandas()
    columns = {name: [_plain(value) for value in frame[name].tolist()] for name in frame}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(value):
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else value


def data_files(folder):
    """The names of the files under `folder`, but for the marks that a write leaves."""
    names = (str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(name for name in names if name not in ("_SUCCESS", ".written"))


def json_lines(path):
    decompress = {".zst": pyzstd.decompress, ".gz": gzip.decompress}.get(path.suffix, bytes)
    return [json.loads(line) for line in decompress(path.read_bytes()).split(b"\n")[:-1]]
