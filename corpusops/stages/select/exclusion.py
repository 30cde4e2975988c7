"""The lists of `curate.exclude`. Each is read once, and stored so as to be quick to search."""

import hashlib
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from corpusops.formats.curation import ExclusionList
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.formats import named_format
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.stages.jobs import Jobs
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.entries import read_entries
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


LISTS = Jobs("exclude", 1, ListJob, FrozenList, lambda frozen: [frozen.file])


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


def _freeze(store: Store, job: ListJob) -> FrozenList:
    content, entries = read_entries(job.files, job.by, store.login)
    return FrozenList(job.by, store.put("lists", content), entries)
