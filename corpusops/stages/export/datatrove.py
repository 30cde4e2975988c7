"""The tokenized files of datatrove and nanotron: ids, document ends, and three lines of counts."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import yaml

from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest, TokenizerInfo
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import join

ENDINGS = (".ds", ".ds.index", ".ds.metadata")


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    tokenizer = rows.data.manifest.tokenizer
    for part, (ids, index, metadata) in parts:
        for batch in rows.batches(part):
            # Where two documents end at one place, datatrove's reader gives wrong positions.
            ends = batch.lengths[batch.lengths > 0].cumsum() + ids.tell() // tokenizer.itemsize
            index.write(ends.astype("<u8").data)
            ids.writelines(batch.ids)
        lines = f"{_name(tokenizer)}|{tokenizer.itemsize}\n{part.tokens}\n{metric(part.tokens)}T"
        metadata.write(lines.encode())


def metric(count: int) -> str:
    """Three digits, a space and a prefix: 1.50 k."""
    rounded = int(float(f"{count:.3g}"))
    power, whole = divmod(len(str(rounded)) - 1, 3)
    return f"{rounded / 1000**power:.{2 - whole}f} {' kMGTPE'[power].strip()}"


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """nanotron's YAML, with a stage for the split `train`, or else the first."""
    folders = {split: join(location, split) for split in plan.splits}
    dataset = {
        "dataset_folder": [folders.pop("train" if "train" in folders else next(iter(folders)))],
        "token_size_in_bytes": manifest.tokenizer.itemsize,
    }
    settings = {
        "tokenizer": {"tokenizer_name_or_path": _name(manifest.tokenizer)},
        "data_stages": [{"name": "train", "start_training_step": 1, "data": {"dataset": dataset}}],
    }
    lines = yaml.safe_dump(settings, sort_keys=False, width=2**20).splitlines()
    return [*lines, *(f"# The split {split}: {folder}" for split, folder in folders.items())]


def _name(tokenizer: TokenizerInfo) -> str:
    """Readers cut the metadata at line ends and at the bar."""
    return re.sub(r"[|\n\r]", "_", tokenizer.name)
