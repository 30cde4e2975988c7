"""The table `documents`: a row for every document that ingest read, with its verdict."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.formats.curation import (
    REASONS,
    SPAN,
    VERDICT,
    CurationFiles,
    Verdicts,
    add_later_copies,
    has_twin,
    reason_code,
)
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.table.rows import PLACE, PLACES, Rows, batches_of
from corpusops.spans import cell_of, edges_of, groups
from corpusops.store.catalog import read_shards
from corpusops.tables.stored import JSON_COLUMN_TYPES
from corpusops.tables.types import JSON, TEXT, arrow_type, common_type

BUILT_IN: dict[str, pa.DataType] = {
    "source": TEXT,
    "shard": TEXT,
    "line": pa.int64(),
    "offset": pa.int64(),
    "id": TEXT,
    "num_tokens": pa.int64(),
    "split": TEXT,
    "copies": pa.int64(),
    "dropped": TEXT,
    "duplicates": pa.int64(),
    "match_source": TEXT,
    "match_shard": TEXT,
    "match_line": pa.int64(),
    "similarity": pa.float64(),
    "leak_start": pa.int64(),
    "leak_stop": pa.int64(),
    "text_hash": TEXT,
}
_VERDICT = np.dtype([*VERDICT.descr, ("similarity", "<f8"), ("leak", SPAN)])


def _column_names(fields: Iterable[str]) -> dict[str, str]:
    """A field is `record.NAME` where its name is taken. SQL does not tell url from URL."""
    named, taken = {}, {*BUILT_IN, "text", PLACES}
    for field in dict.fromkeys(fields):
        name = field
        while name.lower() in taken:
            name = f"record.{name}"
        named[name] = field
        taken.add(name.lower())
    return named


class DocumentTable:
    def __init__(self, data: VersionReader) -> None:
        self._data, self._store, self._curation = data, data.store, data.manifest.curation
        self._weights = {one.name: data.manifest.weights_of(one) for one in data.manifest.sources}
        self._edges = edges_of([one.segment.counts.documents for one in data.segments])
        self._loaded: tuple[int, Verdicts] | None = None
        kept = list(self._curation.columns.values()) if self._curation else []
        self.fields = _column_names(field for own in kept for field in own)
        """Each kept field, by its column's name."""
        self._types = BUILT_IN | {name: self._type_of(field) for name, field in self.fields.items()}
        self.names = list(self._types)
        """Without `text`, which a `DocumentTexts` makes from the column `PLACES`."""
        self._types[PLACES] = pa.binary(PLACE.itemsize)
        scores = [one for own in self._files.scores.values() for one in own.items()] if kept else []
        self.groups = {name for name, _ in scores} - set(self.names)
        """The scores that have members, which a query may also name whole."""
        for name, kind in scores:
            if name not in BUILT_IN and pa.types.is_struct(arrow_type(kind)):
                self._types[name] = common_type(
                    [self._types.get(name, pa.null()), arrow_type(kind)]
                )

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema([(name, self._types[name]) for name in names])

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of every row, in order. Only the files that they need are read."""
        return (self.batch(own, names) for own, _ in batches_of(self._data.segments))

    def look_up(self, segments: Ints, rows: Ints, names: Sequence[str] = ()) -> pa.Table:
        """Some documents, by segment and row there, in the order given. By default all columns."""
        names, wanted = names or self.names, groups(segments)
        found = [
            self.batch(slice(number, number + 1), names).take(rows[at]) for number, at in wanted
        ]
        order = np.concatenate([np.empty(0, np.int64), *(at for _, at in wanted)]).argsort()
        return pa.Table.from_batches(found, self.schema(names)).take(order)

    def verdicts(self, segments: slice, counted: bool = True) -> Verdicts:
        """Of the documents of consecutive segments. A version with no curation keeps them all.

        Unless they are `counted`, their `duplicates` leave out those of later days.
        """
        start, stop = self._edges[segments.start], self._edges[segments.stop]
        found = np.zeros(stop - start, _VERDICT)
        found["copies"] = 1
        if self._curation and stop > start:
            edges = self._verdict_edges
            first, last = cell_of(edges, np.array([start, stop - 1])).tolist()
            for at in range(first, last + 1):
                low, high = max(start, edges[at]), min(stop, edges[at + 1])
                found[low - start : high - start] = self._load(at)[
                    low - edges[at] : high - edges[at]
                ]
        if counted and self._files.later_copies:
            counts = [one.counts.documents for one in self._data.manifest.sources]
            add_later_copies(found, self._later_copies, (edges_of(counts) - start).tolist())
        return found

    def batch(self, segments: slice, names: Sequence[str]) -> pa.RecordBatch:
        """Of consecutive segments of one source."""
        own = self._data.segments[segments]
        rows = Rows(self._store, own, self._files.columns_of(own[0].source, segments))
        verdicts = self.verdicts(segments, counted="duplicates" in names)
        columns = [
            rows.places(segments.start) if name == PLACES else self._column(name, rows, verdicts)
            for name in names
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema(names))

    def _column(self, name: str, rows: Rows, verdicts: Verdicts) -> pa.Array:
        if name in self.fields or name in self.groups:
            return rows.fact(self.fields.get(name, name), self._types[name])
        match name:
            case "split":
                weights = self._weights[rows.source]
                return pa.array(list(weights), TEXT).take(rows.splits(weights))
            case "copies" | "duplicates":
                return pa.array(verdicts[name], pa.int64())
            case "dropped":
                return pa.array([None, *REASONS], TEXT).take(verdicts["reason"])
            case "similarity":
                similarity = np.where(
                    verdicts["reason"] == reason_code("duplicate"), 1, verdicts[name]
                )
                return pa.array(similarity, mask=similarity == 0)
            case "leak_start" | "leak_stop":
                ends = verdicts["leak"][name.removeprefix("leak_")].astype(np.int64)
                return pa.array(ends, mask=verdicts["leak"]["stop"] == 0)
            case "match_line":
                return pa.array(verdicts[name], mask=verdicts[name] == 0)
            case "match_source" | "match_shard":
                names, shards = self._matches
                leaked = verdicts["reason"] == reason_code("contaminated")
                places = verdicts["match_shard"] + shards * leaked
                return names[name].take(pa.array(places, mask=verdicts["match_line"] == 0))
        return rows.built_in(name)

    def _type_of(self, field: str) -> pa.DataType:
        """Text, where the sources that keep it do not agree."""
        assert self._curation
        typed = self._files.types
        kinds = [
            arrow_type(typed[source][field]) if typed else JSON_COLUMN_TYPES[own[field]]
            for source, own in self._curation.columns.items()
            if field in own
        ]
        kind = common_type(kinds)
        return TEXT if kind == pa.null() or (kind == JSON and JSON not in kinds) else kind

    def _load(self, number: int) -> Verdicts:
        """The last one is kept, as reading in order comes back to it."""
        loaded = self._loaded
        if loaded is None or loaded[0] != number:
            loaded = self._loaded = number, self._read(number)
        return loaded[1]

    def _read(self, number: int) -> Verdicts:
        files, stored = self._files, self._store.load(self._files.verdicts[number])
        verdicts = np.zeros(len(stored) // VERDICT.itemsize, _VERDICT)
        verdicts[list(VERDICT.names or ())] = np.frombuffer(stored, VERDICT)
        near = verdicts["reason"] == reason_code("near_duplicate")
        if files.similarities and (file := files.similarities[number]):
            verdicts["similarity"][near] = np.frombuffer(self._store.load(file), "<f8")
        if files.leak_spans and (file := files.leak_spans[number]):
            leaked = verdicts["reason"] == reason_code("contaminated")
            verdicts["leak"][leaked] = np.frombuffer(self._store.load(file), SPAN)
        if files.shard_order:
            twins = has_twin(verdicts)
            verdicts["match_shard"][twins] = np.take(
                files.shard_order, verdicts["match_shard"][twins]
            )
        return verdicts

    @cached_property
    def _later_copies(self) -> bytes:
        return b"".join(self._store.each(self._store.load, self._files.later_copies))

    @cached_property
    def _files(self) -> CurationFiles:
        if not self._curation:
            return CurationFiles([], [])
        file = self._curation.files
        return self._store.read(file.path, CurationFiles, file.sha256)

    @cached_property
    def _verdict_edges(self) -> Ints:
        return edges_of([file.size // VERDICT.itemsize for file in self._files.verdicts])

    @cached_property
    def _matches(self) -> tuple[dict[str, pa.Array], int]:
        """The version's shards and then the evaluation files, and how many the former are."""
        shards = [(one.source, one.name) for one in read_shards(self._store, self._data.manifest)]
        pairs = shards + (self._curation.evaluation_files if self._curation else [])
        sources, files = map(list, zip(*pairs, strict=True))
        return {"match_source": pa.array(sources, TEXT), "match_shard": pa.array(files, TEXT)}, len(
            shards
        )
