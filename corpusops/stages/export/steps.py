"""An export in three steps, between which only locations and small integers pass.

Any step may be run again, or twice at once. A file is stored whole or not at all and the folder's
name covers all that shapes it, so a file that is there is right.
"""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from typing import BinaryIO

from msgspec import Struct

from corpusops.errors import DatasetError, StorageError, UsageError, first_few
from corpusops.formats.export import COMPLETE, FILE_BYTES, PLAN, Complete, ExportPlan, Part
from corpusops.reader.dataset import Dataset
from corpusops.recipe.model import ExportFormat
from corpusops.stages.export import parquet
from corpusops.stages.export.layouts import LAYOUTS
from corpusops.stages.export.plan import divide, request_for
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.local import SPOOL_PREFIX, naming
from corpusops.storage.locations import is_url, join, resolve
from corpusops.store.catalog import open_manifest
from corpusops.store.damage import damaged_files
from corpusops.store.store import REPAIR, Store


class PlannedExport(Struct, frozen=True):
    dataset: str
    """The output and its version, as `location@version`."""
    location: str
    parts: int
    """No more workers than this have anything to do."""
    pending: int
    """The parts still to write. With none, `finish_export` may follow at once."""
    pending_bytes: int


class ExportProgress(Struct):
    """One try of one worker. Bytes are those of the tokens as the dataset stores them."""

    worker: int
    parts_total: int
    bytes_total: int
    parts_done: int = 0
    bytes_done: int = 0


class ExportedSplit(Struct, frozen=True):
    parts: int
    rows: int
    """Blocks for Parquet, and documents for the other formats, those of no tokens included."""
    tokens: int


class ExportResult(Struct, frozen=True):
    format: ExportFormat
    version: str
    location: str
    shuffle: int | None
    files: int
    bytes: int
    splits: dict[str, ExportedSplit]
    empty_splits: list[str]
    """Left out, as they hold no token and trainers cannot open an empty file."""
    configuration: str
    """The lines to paste into the trainer's configuration. They name every file."""


def plan_export(
    dataset: str | os.PathLike[str],
    format: str,
    to: str | os.PathLike[str],
    *,
    splits: Sequence[str] = (),
    file_bytes: int = FILE_BYTES,
    shuffle: int | None = None,
    login: Login = DEFAULT_LOGIN,
) -> PlannedExport:
    """Fix the version, and the folder under `to` with its list of parts. No `splits` means all."""
    data = Dataset(*open_manifest(dataset, login=login))
    request = request_for(data.manifest, format, splits, file_bytes, shuffle)
    store = Store(join(destination(to), request.folder), login)
    if not (plan := store.find_cached(PLAN, ExportPlan)):
        _check_digests(data, request.splits)
        plan = divide(data, request)
        store.write(PLAN, plan)
    # In this order, or files that another try finishes in between would look damaged.
    complete, sizes = store.find_cached(COMPLETE, Complete), store.sizes("")
    if complete:
        damaged = [path for path, size in complete.files.items() if sizes.get(path) != size]
        if damaged:
            _check_digests(data, request.splits)
        # The mark holds the only note of the right sizes, so it goes last.
        for path in [*damaged, COMPLETE] if damaged else []:
            store.delete(path)
            sizes.pop(path, None)
    if request.format == "parquet" and parquet.CARD not in sizes:
        store.write_bytes(parquet.CARD, parquet.card(plan, data.manifest))
    pending = _pending(plan, plan.parts, sizes)
    size = sum(part.tokens for part in pending) * data.dtype.itemsize
    return PlannedExport(data.address, store.root, len(plan.parts), len(pending), size)


def write_export(
    dataset: str,
    location: str,
    worker: int = 0,
    workers: int = 1,
    report: Callable[[ExportProgress], None] = lambda _: None,
    login: Login = DEFAULT_LOGIN,
) -> ExportProgress:
    """Write every `workers`-th part that is not there yet. `report` is called after each batch."""
    if not 0 <= worker < workers:
        raise UsageError(f"Worker {worker} is not one of {workers}, which are numbered from 0.")
    store = Store(location, login)
    plan = store.read(PLAN, ExportPlan)
    data = Dataset(*open_manifest(dataset, plan.request.version, login))
    pending = _pending(plan, plan.parts[worker::workers], store.sizes(""))
    size = data.dtype.itemsize
    progress = ExportProgress(worker, len(pending), size * sum(part.tokens for part in pending))

    def advance(tokens: int) -> None:
        progress.bytes_done += tokens * size
        report(progress)

    for split, parts in groupby(pending, lambda part: part.split):
        rows = ExportRows(data, plan.request, split, advance)
        with naming(location, "write in"), closing(_spooled(store, plan, parts, progress)) as files:
            LAYOUTS[plan.request.format].write(rows, files)
    report(progress)
    return progress


def finish_export(dataset: str, location: str, login: Login = DEFAULT_LOGIN) -> ExportResult:
    """Check that every file is there, and mark the export complete."""
    store = Store(location, login)
    plan = store.read(PLAN, ExportPlan)
    request, sizes = plan.request, store.sizes("")
    _, manifest = open_manifest(dataset, request.version, login)
    paths = [path for part in plan.parts for path in _paths(plan, part)]
    if missing := [path for path in paths if path not in sizes]:
        raise DatasetError(
            f"The export at {location} is not complete. Run it again, to write:{first_few(missing)}"
        )
    for path in sizes:
        if f"/{SPOOL_PREFIX}" in path:
            store.delete(path)
    complete = Complete(request, {path: sizes[path] for path in paths})
    if not store.find_cached(COMPLETE, Complete):
        store.write(COMPLETE, complete)
    splits = {
        split: ExportedSplit(len(parts), parts[-1].stop, sum(part.tokens for part in parts))
        for split, parts in plan.splits.items()
    }
    return ExportResult(
        format=request.format,
        version=request.version,
        location=location,
        shuffle=request.shuffle,
        files=len(paths),
        bytes=sum(complete.files.values()),
        splits=splits,
        empty_splits=[split for split in request.splits if split not in splits],
        configuration="\n".join(LAYOUTS[request.format].configuration(location, plan, manifest)),
    )


def destination(to: str | os.PathLike[str]) -> str:
    """The location of a place that can take exports."""
    place = resolve(to)
    if is_url(place) and not place.startswith("gs://"):
        raise UsageError(f"Cannot export to {place}. Give a local folder or a gs:// prefix.")
    if not place.isprintable():
        raise UsageError(
            f"{place!r} holds a character that cannot stand in a trainer's configuration. "
            "Export to another place."
        )
    return place


def _check_digests(data: Dataset, splits: list[str]) -> None:
    """Before any part is written, as a damaged copy would outlive the dataset's repair."""
    files = dict.fromkeys(file for split in splits for file in data.splits[split].files)
    if damage := damaged_files(data.store, files):
        lines = first_few([f"{one.path} {one.problem}" for one in damage])
        raise DatasetError(f"{data.address} is damaged, and was not exported. {REPAIR}{lines}")


def _paths(plan: ExportPlan, part: Part) -> list[str]:
    return [part.stem + ending for ending in LAYOUTS[plan.request.format].ENDINGS]


def _pending(plan: ExportPlan, parts: list[Part], sizes: dict[str, int]) -> list[Part]:
    return [part for part in parts if not all(path in sizes for path in _paths(plan, part))]


def _spooled(
    store: Store, plan: ExportPlan, parts: Iterable[Part], progress: ExportProgress
) -> Generator[tuple[Part, list[BinaryIO]], None, None]:
    """Each part with its empty files, which are stored when the caller comes for the next."""
    for part in parts:
        paths = _paths(plan, part)
        with ExitStack() as stack:
            spools = [stack.enter_context(store.spool(part.split)) for _ in paths]
            yield part, spools
            for spool, path in zip(spools, paths, strict=True):
                try:
                    store.upload(spool, path)
                except StorageError:
                    # Another try may have finished the export, and cleared these spools away.
                    if not store.stat(path):
                        raise
        progress.parts_done += 1
