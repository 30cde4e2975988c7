"""From what a user asks for to an export's request, and from that to its parts."""

from collections.abc import Sequence
from itertools import islice, pairwise

from corpusops.errors import UsageError, nearest
from corpusops.formats.export import LAYOUT, ExportPlan, ExportRequest, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.reader.expressions import check_split
from corpusops.stages.export.layouts import LAYOUTS
from corpusops.stages.export.parts import cuts
from corpusops.stages.export.rows import ExportRows

MAX_PARTS = 32_766
"""For one split. Megatron blends no more files than this."""


def request_for(
    manifest: Manifest, format: str, splits: Sequence[str], file_bytes: int, shuffle: int | None
) -> ExportRequest:
    """Requests that mean the same are equal, whatever the order of their splits."""
    if format not in LAYOUTS:
        raise UsageError(f"There is no export format {format!r}. {nearest(format, LAYOUTS)}")
    for name in splits:
        check_split(name, manifest.splits)
    if file_bytes < manifest.tokenizer.itemsize:
        raise UsageError(f"A file of {file_bytes} bytes holds no token. Raise --file-size.")
    if format in ("megatron", "parquet") and manifest.tokenizer.vocab_size > 2**31:
        raise UsageError(f"A {format} export holds ids below 2^31. Use datatrove or olmo.")
    chosen = [name for name in manifest.splits if name in splits or not splits]
    return ExportRequest(manifest.version, format, chosen, file_bytes, shuffle, LAYOUT)


def divide(data: Dataset, request: ExportRequest) -> ExportPlan:
    """Reads index arrays only."""
    limit = request.file_bytes // data.dtype.itemsize
    parts = []
    for split in request.splits:
        rows = ExportRows(data, request, split)
        if not (total := rows.total()):
            continue
        starts = list(islice(cuts(rows.lengths(), total, limit), MAX_PARTS))
        if len(starts) == MAX_PARTS:
            raise UsageError(
                f"The split {split} would take more than {MAX_PARTS:,} files of "
                f"{request.file_bytes:,} bytes. Raise --file-size."
            )
        edges = pairwise([(0, 0), *starts, (rows.count, total)])
        for number, ((start, first), (stop, last)) in enumerate(edges):
            parts.append(Part(split, number, start, stop, last - first))
    if not parts:
        raise UsageError(
            f"There is nothing to export: {data.address} has no token in "
            f"{', '.join(request.splits)}. `corpusops show` lists its splits."
        )
    return ExportPlan(request, parts)
