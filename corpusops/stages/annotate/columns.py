"""The columns stage: fields of the records, kept beside each segment's documents.

Ingest collects them as it passes. This stage reads a shard again only for those that are missing.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import compress, groupby
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import InputError
from corpusops.formats.arrays import document_rows, joined_arrays
from corpusops.formats.columns import encode_values
from corpusops.formats.curation import ColumnType
from corpusops.formats.file import File
from corpusops.formats.version import Segment
from corpusops.formats.work import Account, PlannedShard
from corpusops.inputs.readers.interface import Texts
from corpusops.inputs.readers.opening import open_shard
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store


class ColumnJob(Struct, frozen=True, gc=False):
    shard_key: str
    start: int
    documents: File
    field: str


class Column(Struct, frozen=True, gc=False):
    file: File
    types: dict[ColumnType, int]
    """For each type among the values, the first document that has it."""


COLUMNS = Jobs("columns", 2, ColumnJob, Column, lambda column: [column.file])


class ColumnCollector:
    """One segment's values of some fields, chunk by chunk."""

    def __init__(self, shard: PlannedShard, fields: Iterable[str]) -> None:
        self._key, self._location = shard.key, shard.shard.entry.location
        self._folders = folder_values(self._location)
        self._arrays: dict[str, list[bytes]] = {field: [] for field in fields}
        self._types: dict[str, dict[ColumnType, int]] = {field: {} for field in self._arrays}
        self._count = 0

    def add(self, parsed: Texts, kept: NDArray[np.bool_]) -> None:
        """`kept` says which of the records became documents."""
        if not self._arrays or not kept.any():
            return
        flags = kept.tolist()
        for field, arrays in self._arrays.items():
            values = list(compress(parsed.columns[field], flags))
            data, types = encode_values(with_folder(values, self._folders.get(field)))
            arrays.append(data)
            for kind, place in types.items():
                self._types[field].setdefault(kind, self._count + place)
        self._count += int(kept.sum())

    def commit(self, store: Store, segment: Segment) -> None:
        for job, column in self.store_files(store, segment):
            COLUMNS.keep(store, job, column)

    def store_files(self, store: Store, segment: Segment) -> list[tuple[ColumnJob, Column]]:
        """They count only once they are kept as the jobs' results."""
        if not (segment.documents and self._arrays):
            return []
        if self._count != segment.counts.documents:
            raise InputError(f"{self._location} has changed since it was tokenized. Build again.")
        files = store.each(
            lambda one: store.put("columns", joined_arrays(one)), self._arrays.values()
        )
        return [
            (ColumnJob(self._key, segment.start, segment.documents, field), Column(file, types))
            for file, (field, types) in zip(files, self._types.items(), strict=True)
        ]


def folder_values(location: str) -> dict[str, str]:
    """What folders such as lang=en say of a shard's records."""
    pairs = (folder.partition("=") for folder in location.split("/")[:-1])
    return {
        unquote(name): unquote(value)
        for name, _, value in pairs
        if value and value != "__HIVE_DEFAULT_PARTITION__"
    }


def with_folder(values: list[Any], default: str | None) -> list[Any]:
    """A field's values, with its folder's value for the records that lack one."""
    return values if default is None else [default if one is None else one for one in values]


def column_jobs(
    shard: PlannedShard, segments: list[Segment], fields: dict[str, list[str]]
) -> Iterator[ColumnJob]:
    return (
        ColumnJob(shard.key, segment.start, segment.documents, field)
        for segment in segments
        if segment.documents
        for field in fields[shard.shard.source]
    )


def deal(planned: Planned) -> int:
    fields = planned.plan.columns
    jobs = (job for pair in _shards(planned) for job in column_jobs(*pair, fields))
    return COLUMNS.deal(planned, jobs, attrgetter("shard_key"))


def collect(planned: Planned, worker: int, report: Report) -> None:
    shards = {listed.key: (listed, segments) for listed, segments in _shards(planned)}
    for key, jobs in groupby(COLUMNS.dealt_to(planned, worker), attrgetter("shard_key")):
        _read_again(planned, *shards[key], list(dict.fromkeys(job.field for job in jobs)))


def _shards(planned: Planned) -> list[tuple[PlannedShard, list[Segment]]]:
    listed, account = planned.read("shards", list[PlannedShard]), planned.read("account", Account)
    return [(one, shard.segments) for one, shard in zip(listed, account.shards, strict=True)]


def _read_again(
    planned: Planned, listed: PlannedShard, segments: list[Segment], fields: list[str]
) -> None:
    store, ingestion = planned.store, planned.plan.ingestion(listed.shard.source)
    finished = []
    with open_shard(
        listed.shard, ingestion.reading, ingestion.segment_bytes, fields=fields, login=store.login
    ) as reader:
        # By the stored segments, as an earlier release may have cut fewer than this reader does.
        ends = [one.end for one in segments[:-1]]
        for number, own in groupby(reader.chunks(), lambda one: bisect_right(ends, one.offset)):
            collector, segment = ColumnCollector(listed, fields), segments[number]
            offsets = _offsets(store, segment)
            for chunk in own:
                parsed = reader.texts(chunk)
                start, stop = offsets.searchsorted([chunk.offset, chunk.end])
                collector.add(parsed, np.isin(parsed.offsets, offsets[start:stop]))
            finished += collector.store_files(store, segment)
    # Only now, since a damaged read shows in a checksum at the shard's end.
    store.each(lambda pair: COLUMNS.keep(store, *pair), finished)


def _offsets(store: Store, segment: Segment) -> NDArray[np.int64]:
    data = store.load(segment.documents) if segment.documents else b""
    return document_rows(data, segment.counts.documents)["offset"].copy()
