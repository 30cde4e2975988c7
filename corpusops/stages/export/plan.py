"""From what a user asks for to an export's request, and from that to its parts."""

import os
from collections.abc import Sequence
from itertools import islice, pairwise

from corpusops.errors import UsageError, nearest
from corpusops.formats.export import FILE_BYTES, ExportPlan, ExportRequest, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.reader.expressions import check_split
from corpusops.recipe.model import EXPORT_FOR, ExportFormat, Recipe
from corpusops.stages.export import jsonl
from corpusops.stages.export.layouts import LAYOUTS
from corpusops.stages.export.parts import cuts
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.locations import is_url, resolve

MAX_PARTS = 32_766
"""For one split. Megatron blends no more files than this."""


def request_for(
    manifest: Manifest,
    format: str,
    splits: Sequence[str],
    file_bytes: int | None,
    shuffle: int | None,
) -> ExportRequest:
    """Requests that mean the same are equal, whatever the order of their splits."""
    if format not in LAYOUTS:
        meant = EXPORT_FOR.get(format.lower())
        advice = f"For {format}, use {meant}." if meant else nearest(format, LAYOUTS)
        raise UsageError(f"There is no export format {format!r}. {advice}")
    for name in splits:
        check_split(name, manifest.splits)
    if file_bytes is None:
        file_bytes = jsonl.FILE_BYTES if format == "jsonl" else FILE_BYTES
    if format == "jsonl" and shuffle is not None:
        raise UsageError("A jsonl export keeps the order of the sources. Leave out --shuffle.")
    if any(source.chat for source in manifest.sources):
        _allow_chat(format)
    if file_bytes < manifest.tokenizer.itemsize:
        raise UsageError(f"A --file-size of {file_bytes} holds no token. Raise it.")
    if format in ("megatron", "parquet") and manifest.tokenizer.vocab_size > 2**31:
        raise UsageError(f"A {format} export holds ids below 2^31. Use datatrove or olmo.")
    chosen = [name for name in manifest.splits if name in splits or not splits]
    summaries, layout = (manifest.splits[name] for name in chosen), LAYOUTS[format]
    if any(one.loss_tokens not in (None, one.num_tokens) for one in summaries):
        _require_mask(format)
    mask = "loss_mask" in manifest.features and layout.MASK_ENDINGS is not None
    return ExportRequest(manifest.version, format, chosen, file_bytes, shuffle, layout.LAYOUT, mask)


def check_exports(recipe: Recipe) -> None:
    """Refuse before a build's work what would be refused after it."""
    for format, place in recipe.exports.items():
        destination(place)
        if recipe.chat:
            _allow_chat(format)
        if any(source.chat and source.loss != "all" for source in recipe.sources.values()):
            _require_mask(format)


def _allow_chat(format: ExportFormat) -> None:
    if format == "jsonl":
        raise UsageError(
            "A jsonl export holds plain text, and would lose the turns of this dataset's chats. "
            "Export to parquet."
        )


def _require_mask(format: ExportFormat) -> None:
    if LAYOUTS[format].MASK_ENDINGS is None:
        raise UsageError(
            f"A {format} export has no loss mask, so a trainer would also learn the user's turns "
            "of this dataset's chats. Export to parquet or olmo, or to learn every token set "
            "`loss: all` on each chat source."
        )


def destination(to: str | os.PathLike[str]) -> str:
    """The location of a place that can take exports."""
    place = resolve(to)
    if is_url(place) and not place.startswith(("gs://", "s3://")):
        raise UsageError(f"Cannot export to {place}. Give a local folder or a gs:// or s3:// one.")
    if not place.isprintable():
        raise UsageError(
            f"{place!r} holds a character that cannot stand in a trainer's configuration. "
            "Export to another place."
        )
    return place


def divide(data: Dataset, request: ExportRequest, location: str) -> ExportPlan:
    """Reads index arrays only."""
    limit = request.file_bytes // data.dtype.itemsize
    parts = []
    for split in request.splits:
        rows = (
            jsonl.KeptDocuments(data, split)
            if request.format == "jsonl"
            else ExportRows(data, request, split, location)
        )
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
