"""The lists of `curate.exclude`. Each is read once, and stored so as to be quick to search."""

import hashlib
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.curation import ExclusionList
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.formats import named_format
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.stages.jobs import Jobs
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.entries import entries_in, read_entries, search
from corpusops.storage.base import Login
from corpusops.store.store import Store


class ListJob(Struct, frozen=True):
    by: str
    files: list[Shard]


class FrozenList(Struct, frozen=True):
    by: str
    file: File
    """The distinct entries, sorted: where each begins and the last one ends, then their UTF-8."""
    entries: int
    legacy: bool = True
    """Whether it is an earlier release's, which only a repair brings. Nothing in it is refused,
    and it names a document that has no id as source/shard:line."""


LISTS = Jobs("exclude", 2, ListJob, FrozenList, lambda frozen: [frozen.file])


def list_jobs(recipe: Recipe, login: Login) -> list[ListJob]:
    """A file is a value on each line, unless its name says that it holds records."""

    def files_of(files: str | list[str]) -> Iterator[Shard]:
        for one in list_shards("curate.exclude", Source(files=files, format="text"), login=login):
            yield msgspec.structs.replace(one, format=named_format(one.name) or "text")

    return [ListJob(one.by, list(files_of(one.files))) for one in recipe.curate.exclusions]


def freeze_lists(planned: Planned) -> list[FrozenList]:
    """A list whose files have not changed is not read. A repair's plan may bring its own."""
    store, plan = planned
    if not plan.recipe.curate.exclusions:
        return []
    brought = planned.find("lists", list[FrozenList])
    return brought or LISTS.run_here(planned, list_jobs(plan.recipe, store.login), _freeze)


def describe_list(store: Store, job: ListJob) -> ExclusionList:
    """As a manifest would have it, but for what it matches. Writes nothing."""
    if frozen := LISTS.stored(store, LISTS.path(job)):
        return ExclusionList(job.by, frozen.file.sha256, frozen.entries, 0)
    content, entries = read_entries(job.files, job.by, store.login)
    return ExclusionList(job.by, hashlib.sha256(content).hexdigest(), entries, 0)


def count_lost(store: Store, old: ExclusionList, lists: list[ExclusionList]) -> int:
    """The entries of `old` that none of `lists` has. If its copy is gone, the fewest possible."""

    def load(one: ExclusionList) -> pa.Array:
        content = store.read_bytes(path := paths.data("lists", one.sha256))
        if content is None or hashlib.sha256(content).hexdigest() != one.sha256:
            raise DatasetError(f"{store.location(path)} is missing or damaged.")
        return entries_in(content, one.entries)

    if any(one.sha256 == old.sha256 for one in lists):
        return 0
    try:
        entries = load(old)
        return int(np.all([search(load(one), entries) < 0 for one in lists], axis=0).sum())
    except DatasetError:
        return max(old.entries - sum(one.entries for one in lists), 0)


def _freeze(store: Store, job: ListJob) -> FrozenList:
    content, entries = read_entries(job.files, job.by, store.login)
    return FrozenList(job.by, store.put("lists", content), entries, legacy=False)
