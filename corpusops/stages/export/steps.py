"""An export in three steps, between which only locations and small integers pass.

Any step may be run again, or twice at once. A file is stored whole or not at all and the folder's
name covers all that shapes it, so a file that is there is right, unless the dataset was damaged.
"""

import os
from collections.abc import Callable, Container, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from typing import BinaryIO

from msgspec import Struct

from corpusops.errors import DatasetError, StorageError, UsageError, first_few
from corpusops.formats.export import CHECKED, COMPLETE, PLAN, Complete, ExportPlan, Part
from corpusops.reader.dataset import Dataset
from corpusops.recipe.model import ExportFormat
from corpusops.stages.export import soundness
from corpusops.stages.export.layouts import LAYOUTS
from corpusops.stages.export.plan import destination, divide, request_for
from corpusops.stages.export.rows import ExportRows
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login
from corpusops.storage.local import SPOOL_PREFIX, naming
from corpusops.storage.locations import join
from corpusops.store.catalog import open_manifest
from corpusops.store.exports import Exported, note_export
from corpusops.store.store import Store


class PlannedExport(Struct, frozen=True):
    dataset: str
    """The output and its version, as `location@version`."""
    location: str
    parts: int
    """No more workers than this have anything to do."""
    pending: int
    """The parts still to write. With none, `finish_export` may follow at once."""
    pending_bytes: int
    """Of their tokens, as the dataset stores them."""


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
    file_bytes: int | None = None,
    shuffle: int | None = None,
    login: Login = DEFAULT_LOGIN,
    by_hand: bool = True,
) -> PlannedExport:
    """Fix the version, and the folder under `to` with its list of parts. No `splits` means all."""
    data = Dataset(*open_manifest(dataset, login=login))
    request = request_for(data.manifest, format, splits, file_bytes, shuffle)
    store = Store(join(destination(to), request.folder), login)
    noted = Exported(data.version, request.format, store.root, data.store.root, by_hand)
    note_export(data.store, noted)
    if plan := store.find_cached(PLAN, ExportPlan):
        stored = _mend(store, data, plan)
    else:
        state = soundness.check(data, request.splits)
        plan, stored = divide(data, request, store.root), set()
        # Parts may be there all the same, if only the plan was lost.
        soundness.discard_doubtful(store, state, _written(plan, store.entries("")))
        store.write(PLAN, plan)
    LAYOUTS[request.format].describe(store, plan, data, stored)
    pending = _pending(plan, plan.parts, stored)
    size = sum(part.tokens for part in pending) * data.dtype.itemsize
    return PlannedExport(data.address, store.root, len(plan.parts), len(pending), size)


def write_export(
    dataset: str,
    location: str,
    worker: int = 0,
    workers: int = 1,
    advance: Callable[[int], None] = lambda _: None,
    login: Login = DEFAULT_LOGIN,
) -> None:
    """Write every `workers`-th part that is not there yet. `advance` is told each batch's bytes."""
    if not 0 <= worker < workers:
        raise UsageError(f"Worker {worker} is not one of {workers}, which are numbered from 0.")
    store = Store(location, login)
    plan = store.read(PLAN, ExportPlan)
    data = Dataset(*open_manifest(dataset, plan.request.version, login))
    pending = _pending(plan, plan.parts[worker::workers], store.sizes(""))
    for split, parts in groupby(pending, lambda part: part.split):
        rows = ExportRows(data, plan.request, split, location, advance)
        with naming(location, "write in"), closing(_spooled(store, plan, parts)) as files:
            LAYOUTS[plan.request.format].write(rows, files)


def finish_export(dataset: str, location: str, login: Login = DEFAULT_LOGIN) -> ExportResult:
    """Check that every file is there, and mark the export complete."""
    store = Store(location, login)
    plan = store.read(PLAN, ExportPlan)
    request, sizes = plan.request, store.sizes("")
    data = Dataset(*open_manifest(dataset, request.version, login))
    paths, layout = _paths(plan, *plan.parts), LAYOUTS[request.format]
    if missing := [path for path in paths if path not in sizes]:
        raise DatasetError(
            f"The export at {location} is not complete. Run it again, to write:{first_few(missing)}"
        )
    while COMPLETE not in sizes and soundness.has_changed(store, data, request.splits):
        # Perhaps only by a build that stored the same bytes again, but perhaps by a repair.
        state = soundness.check(data, request.splits)
        soundness.discard_doubtful(store, state, _written(plan, store.entries("")))
        write_export(dataset, location, login=login)
        sizes = store.sizes("")
    for path in sizes:
        if f"/{SPOOL_PREFIX}" in path:
            store.delete(path)
    complete = Complete(request, {path: sizes[path] for path in paths})
    if not store.find_cached(COMPLETE, Complete):
        store.write(COMPLETE, complete)
    if CHECKED in sizes:
        store.delete(CHECKED)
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
        configuration="\n".join(layout.configuration(location, plan, data.manifest)),
    )


def _mend(store: Store, data: Dataset, plan: ExportPlan) -> set[str]:
    """Delete what is wrong in an export that was begun before. Returns the files that stay."""
    # In this order, or files that another try finishes in between would look damaged.
    complete, entries = store.find_cached(COMPLETE, Complete), store.entries("")
    right = complete.files if complete else {}
    wrong = [path for path in right if path not in entries or entries[path].size != right[path]]
    if wrong or not complete:
        state = soundness.check(data, plan.request.splits)
        # The mark holds the only note of the right sizes, so it goes last.
        for path in [*wrong, COMPLETE] if wrong else []:
            store.delete(path)
        wrong += soundness.discard_doubtful(store, state, _written(plan, entries))
    return entries.keys() - wrong


def _paths(plan: ExportPlan, *parts: Part) -> list[str]:
    layout = LAYOUTS[plan.request.format]
    endings = layout.ENDINGS + (layout.MASK_ENDINGS or ()) * plan.request.mask
    return [part.stem + ending for part in parts for ending in endings]


def _written(plan: ExportPlan, entries: dict[str, Entry]) -> dict[str, Entry]:
    return {path: entries[path] for path in _paths(plan, *plan.parts) if path in entries}


def _pending(plan: ExportPlan, parts: list[Part], stored: Container[str]) -> list[Part]:
    return [part for part in parts if not all(path in stored for path in _paths(plan, part))]


def _spooled(
    store: Store, plan: ExportPlan, parts: Iterable[Part]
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
