"""Megatron's indexed dataset: ids in a .bin, and one sequence for each document in an .idx."""

import shlex
import struct
from collections.abc import Iterable, Set
from typing import BinaryIO

import numpy as np

from corpusops.errors import UsageError
from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.spans import edges_of
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import join
from corpusops.store.store import Store

ENDINGS = (".bin", ".idx")
MASK_ENDINGS = None
LAYOUT = 1

_HEADER = struct.Struct("<9sQBQQ")
# Megatron has no uint32. Its int32 has the same bytes for any id below 2**31.
_DTYPE_CODES = {"uint16": 8, "uint32": 4}
_FLAGS = {
    "train": "--train-data-path",
    **dict.fromkeys(("validation", "valid", "val", "dev"), "--valid-data-path"),
    "test": "--test-data-path",
}


def describe(store: Store, plan: ExportPlan, data: Dataset, stored: Set[str]) -> None:
    """The parts are all that Megatron reads."""


def write(rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
    tokenizer = rows.data.manifest.tokenizer
    for part, (ids, index) in parts:
        count = part.stop - part.start
        index.write(_HEADER.pack(b"MMIDIDX", 1, _DTYPE_CODES[tokenizer.dtype], count, count + 1))
        done = 0
        for batch in rows.batches(part):
            if max(count, batch.lengths.max()) >= 2**31:
                raise UsageError(
                    "Megatron takes under 2^31 tokens in a document, and as many documents in a "
                    f"file, and {part.stem} has more. Divide the document, or lower --file-size."
                )
            starts = edges_of(batch.lengths)[:-1] * tokenizer.itemsize + ids.tell()
            ids.writelines(batch.ids)
            # The .idx holds three arrays in turn, and each batch has a stretch of all three.
            for offset, array in (
                (4 * done, batch.lengths.astype("<i4")),
                (4 * count + 8 * done, starts.astype("<i8")),
                (12 * count + 8 * done, np.arange(done, done + len(starts) + 1, dtype="<i8")),
            ):
                index.seek(_HEADER.size + offset)
                index.write(array.data)
            done += len(starts)


def configuration(location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
    """A Bash array of arguments. A split that Megatron has no flag for stands in a comment."""
    flagged: dict[str, list[str]] = {}
    others = []
    for split, parts in plan.splits.items():
        prefixes = [shlex.quote(join(location, part.stem)) for part in parts]
        if len(parts) > 1:
            # Megatron repeats one prefix as needed, but several only if they have weights.
            prefixes = [f"{part.tokens} {one}" for part, one in zip(parts, prefixes, strict=True)]
        if (flag := _FLAGS.get(split)) and flag not in flagged:
            flagged[flag] = prefixes
        else:
            others += [f"  # The split {split}:", *(f"  #   {prefix}" for prefix in prefixes)]
    lines = ["DATA_ARGS=(", f"  --seq-length {manifest.settings.block_size}"]
    for flag, prefixes in flagged.items():
        lines += [f"  {flag}", *(f"    {prefix}" for prefix in prefixes)]
    return [*lines, *others, ")"]
