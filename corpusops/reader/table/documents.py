"""The table `documents`: a row for every document that ingest read, with its verdict."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.formats.columns import common_type
from corpusops.formats.curation import (
    REASONS,
    VERDICT,
    ColumnType,
    CurationFiles,
    Verdicts,
    reason_code,
)
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.table.arrays import ARROW_TYPES, integers, texts
from corpusops.reader.table.rows import Rows, batches_of
from corpusops.spans import cell_of, edges_of, groups
from corpusops.store.catalog import read_shards

BUILT_IN: dict[str, ColumnType] = {
    "source": "text",
    "shard": "text",
    "line": "integer",
    "offset": "integer",
    "id": "text",
    "num_tokens": "integer",
    "split": "text",
    "copies": "integer",
    "dropped": "text",
    "duplicates": "integer",
    "match_source": "text",
    "match_shard": "text",
    "match_line": "integer",
}


def _column_names(fields: Iterable[str]) -> dict[str, str]:
    """A field is `record.NAME` where its name is taken. SQL does not tell url from URL."""
    named, taken = {}, set(BUILT_IN)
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
        self._types = BUILT_IN | {
            name: common_type(own.get(field, "null") for own in kept) or "json"
            for name, field in self.fields.items()
        }
        self.names = list(self._types)

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema([(name, ARROW_TYPES[self._types[name]]) for name in names])

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of every row, in order. Only the files that they need are read."""
        return (self._batch(own, names) for own, _ in batches_of(self._data.segments))

    def look_up(self, segments: Ints, rows: Ints, names: Sequence[str] = ()) -> pa.Table:
        """Some documents, by segment and row there, in the order given. By default all columns."""
        names, wanted = names or self.names, groups(segments)
        found = [
            self._batch(slice(number, number + 1), names).take(integers(rows[at]))
            for number, at in wanted
        ]
        order = np.concatenate([np.empty(0, np.int64), *(at for _, at in wanted)]).argsort()
        return pa.Table.from_batches(found, self.schema(names)).take(integers(order))

    def verdicts(self, segments: slice) -> Verdicts:
        """Of the documents of consecutive segments. A version with no curation keeps them all."""
        start, stop = self._edges[segments.start], self._edges[segments.stop]
        found = np.zeros(stop - start, VERDICT)
        found["copies"] = 1
        if self._curation and stop > start:
            edges = self._verdict_edges
            first, last = cell_of(edges, np.array([start, stop - 1])).tolist()
            for at in range(first, last + 1):
                low, high = max(start, edges[at]), min(stop, edges[at + 1])
                found[low - start : high - start] = self._load(at)[
                    low - edges[at] : high - edges[at]
                ]
        return found

    def _batch(self, segments: slice, names: Sequence[str]) -> pa.RecordBatch:
        rows = Rows(self._store, self._data.segments[segments], self._files.columns[segments])
        verdicts = self.verdicts(segments)
        columns = [self._column(name, rows, verdicts) for name in names]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema(names))

    def _column(self, name: str, rows: Rows, verdicts: Verdicts) -> pa.Array:
        if name in self.fields:
            return rows.field(self.fields[name], self._types[name])
        match name:
            case "split":
                weights = self._weights[rows.source]
                return texts(list(weights)).take(integers(rows.splits(weights)))
            case "copies" | "duplicates":
                return integers(verdicts[name])
            case "dropped":
                return texts([None, *REASONS]).take(integers(verdicts["reason"]))
            case "match_line":
                return integers(verdicts[name], verdicts[name] > 0)
            case "match_source" | "match_shard":
                names, shards = self._matches
                leaked = verdicts["reason"] == reason_code("contaminated")
                places = verdicts["match_shard"] + shards * leaked
                return names[name].take(integers(places, verdicts["match_line"] > 0))
        return rows.built_in(name)

    def _load(self, number: int) -> Verdicts:
        """The last one is kept, as reading in order comes back to it."""
        loaded = self._loaded
        if loaded is None or loaded[0] != number:
            data = self._store.load(self._files.verdicts[number])
            loaded = self._loaded = number, np.frombuffer(data, VERDICT)
        return loaded[1]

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
        return {"match_source": texts(sources), "match_shard": texts(files)}, len(shards)
