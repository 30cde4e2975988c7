"""A version's successor: the same files and verdicts, less the rows of the erased documents.

Its segments are, byte for byte, those that ingest now makes. So it can be repaired.
"""

from collections.abc import Mapping
from functools import cache
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from corpusops.erasure.versions import Stored
from corpusops.formats.arrays import Array, Ints, document_ids, document_rows
from corpusops.formats.curation import (
    LATER_COPY,
    SPAN,
    VERDICT,
    Amount,
    Curation,
    CurationFiles,
    Reason,
    Tally,
    Verdicts,
    reason_code,
)
from corpusops.formats.file import File
from corpusops.formats.paths import DataKind
from corpusops.formats.version import (
    FORMAT,
    Manifest,
    Segment,
    ShardSegments,
    SplitManifest,
    digest,
    total,
)
from corpusops.formats.work import Indexed, IndexedSegment, IndexJob
from corpusops.spans import cell_of, edges_of
from corpusops.stages.block.indexing import INDEXES, index_segments
from corpusops.stages.publish.manifests import with_splits
from corpusops.store.catalog import files_of
from corpusops.store.store import Store


class Successor(NamedTuple):
    manifest: Manifest
    shards: list[ShardSegments]
    splits: list[SplitManifest]
    files: list[File]


class Rewriter:
    """Stores data files only, each once, however many versions share it."""

    def __init__(self, store: Store, rows: Mapping[File | None, Ints]) -> None:
        self._store, self._rows = store, rows
        self._indexes: dict[str, Indexed] = {}
        self._segment, self._column = cache(self._write_segment), cache(self._write_column)
        self._verdicts, self._later = cache(self._write_verdicts), cache(self._write_later)

    def successor(self, data: Stored) -> Successor:
        old = data.manifest
        shards = [
            replace(shard, segments=[self.segment(one) for one in shard.segments])
            for shard in data.shards
        ]
        curation, files = (
            self._curation(data, old.curation) if old.curation else (None, data.curated)
        )
        sources = [
            replace(
                source,
                counts=total(
                    one.counts for s in shards if s.source == source.name for one in s.segments
                ),
            )
            for source in old.sources
        ]
        weights = {one.name: old.weights_of(one) for one in old.sources}
        segments = [
            IndexedSegment(one.documents, one.counts.documents, weights[shard.source], one.mask)
            for shard in shards
            for one in shard.segments
        ]
        mode, empty = old.settings.mode, old.tokenizer.special_tokens
        cutting = mode, 0 if mode == "none" else old.settings.block_size, empty
        verdicts = files.verdicts if curation else [None] * len(data.groups)
        indexes = {
            own.start: self._index(IndexJob(segments[own], *cutting, verdicts[at]))
            for at, own in enumerate(data.groups)
            if segments[own]
        }
        unused = {*data.curated.features} - {*files.features}
        unused |= set() if any(one.mask for one in segments) else {"loss_mask"}
        new = replace(
            old,
            counts=total(one.counts for one in sources),
            sources=sources,
            shards_sha256=digest(shards),
            features=[one for one in old.features if one not in unused],
            curation=curation,
        )
        new = new if new.features else replace(new, format=FORMAT)
        new, splits = with_splits(new, list(old.splits), shards, indexes)
        return Successor(new, shards, splits, files_of(new, shards, splits, files.files))

    def segment(self, old: Segment) -> Segment:
        if old.documents not in self._rows:
            return old
        counts = old.counts
        files, lengths = self._segment(old.documents, counts.documents, old.tokens, old.mask)
        counts = replace(
            counts,
            documents=counts.documents - len(lengths),
            empty=counts.empty + len(lengths),
            tokens=counts.tokens - int(lengths.sum()),
        )
        return replace(old, counts=counts, erased=old.erased + len(lengths), **files)

    def _put(self, kind: DataKind, array: Array) -> File | None:
        return self._store.put(kind, array.tobytes()) if array.size else None

    def _kept(self, documents: File | None, count: int) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(count), self._rows[documents])

    def _write_segment(
        self, documents: File, count: int, tokens: File | None, mask: File | None
    ) -> tuple[dict[str, File | None], Ints]:
        """The new files by field, and the lengths of the erased documents."""
        stored, kept = self._store.load(documents), self._kept(documents, count)
        index, ids = document_rows(stored, count), compress(document_ids(stored, count), kept)
        content = index[kept].tobytes() + msgspec.json.encode(list(ids))
        staying = kept.repeat(index["num_tokens"])

        def shorter(kind: DataKind, file: File | None) -> File | None:
            if not file:
                return None
            values = np.frombuffer(self._store.load(file), f"u{file.size // len(staying)}")
            return self._put(kind, values[staying])

        files = {"tokens": shorter("tokens", tokens), "mask": shorter("masks", mask)}
        files["documents"] = self._store.put("documents", content) if kept.any() else None
        return files, index["num_tokens"][~kept].astype(np.int64)

    def _write_column(self, file: File, documents: File, count: int) -> File | None:
        stored, kept = self._store.load(file), self._kept(documents, count)
        if file.path.endswith(".json"):
            values = compress(msgspec.json.decode(stored, type=list[msgspec.Raw]), kept)
            return self._store.put("columns", msgspec.json.encode(list(values)), "json")
        table = pa.ipc.open_stream(stored).read_all()
        column = table.column(0).combine_chunks().take(np.flatnonzero(kept))
        if column.null_count == len(column):
            return None
        batch = pa.record_batch([column], table.column_names)
        return self._store.put("columns", b"".join([batch.schema.serialize(), batch.serialize()]))

    def _write_verdicts(
        self, file: File, rows: tuple[int, ...], similarities: File | None, spans: File | None
    ) -> tuple[File, File | None, File | None, Verdicts]:
        """The three files without these rows, and the verdicts that went."""
        verdicts = np.frombuffer(self._store.load(file), VERDICT)
        kept = ~np.isin(np.arange(len(verdicts)), rows)

        def shorter(kind: DataKind, own: File | None, reason: Reason) -> File | None:
            values = np.frombuffer(self._store.load(own) if own else b"", SPAN)
            return own and self._put(kind, values[kept[verdicts["reason"] == reason_code(reason)]])

        return (
            self._store.put("verdicts", verdicts[kept].tobytes()),
            shorter("duplicates", similarities, "near_duplicate"),
            shorter("verdicts", spans, "contaminated"),
            verdicts[~kept],
        )

    def _write_later(self, file: File, erased: tuple[tuple[int, ...], ...]) -> File | None:
        """`erased` has the documents' numbers in each source."""
        rows = np.frombuffer(self._store.load(file), LATER_COPY)
        for source, numbers in enumerate(erased):
            rows = rows[(rows["source"] != source) | ~np.isin(rows["document"], numbers)]
            rows["document"] -= (rows["source"] == source) * np.searchsorted(
                numbers, rows["document"]
            )
        return self._put("duplicates", rows) if rows.tobytes() != self._store.load(file) else file

    def _curation(self, data: Stored, old: Curation) -> tuple[Curation, CurationFiles]:
        files, numbers = data.curated, data.numbers(self._rows)
        verdicts, nothing = [*files.verdicts], [None] * len(files.verdicts)
        similarities, spans = [*(files.similarities or nothing)], [*(files.leak_spans or nothing)]
        gone, lengths, columns = [], [], [*files.columns]
        for at, own in enumerate(data.groups):
            first, stop = data.edges[[own.start, own.stop]]
            if rows := tuple(numbers[(first <= numbers) & (numbers < stop)] - first):
                made = self._verdicts(verdicts[at], rows, similarities[at], spans[at])
                verdicts[at], similarities[at], spans[at] = made[:3]
                gone.append(made[3])
        for at, one in enumerate(place.segment for place in data.segments):
            if one.documents in self._rows:
                which = one.documents, one.counts.documents
                lengths.append(self._segment(*which, one.tokens, one.mask)[1])
                columns[at] = {k: v and self._column(v, *which) for k, v in columns[at].items()}
                columns[at] = columns[at] if self.segment(one).documents else {}
        firsts = edges_of([one.counts.documents for one in data.manifest.sources])
        owners, tallies, by_source = cell_of(firsts, numbers), {}, []
        for at, source in enumerate(data.manifest.sources):
            erased = (np.concatenate(one)[owners == at] for one in (gone, lengths))
            tallies[source.name] = _less(old.sources[source.name], *erased)
            by_source.append(tuple(numbers[owners == at] - firsts[at]))
        later = [self._later(file, tuple(by_source)) for file in files.later_copies]
        files = replace(
            files,
            verdicts=verdicts,
            columns=columns,
            similarities=similarities if any(similarities) else [],
            leak_spans=spans if any(spans) else [],
            later_copies=list(filter(None, later)),
        )
        # A group with no share is named by a column's value, which may be an erased document's.
        mix = {name: one for name, one in old.mix.items() if one.share or not one.sources}
        file = self._store.put("curation", msgspec.json.encode(files))
        return replace(old, sources=tallies, files=file, mix=mix), files

    def _index(self, job: IndexJob) -> Indexed:
        if (path := INDEXES.path(job)) not in self._indexes:
            stored = (
                None if INDEXES.pending(self._store, [job]) else INDEXES.stored(self._store, path)
            )
            self._indexes[path] = stored or index_segments(self._store, job)
        return self._indexes[path]


def _less(tally: Tally, verdicts: Verdicts, lengths: Ints) -> Tally:
    def less(amount: Amount, times: Array) -> Amount:
        return Amount(amount.documents - int(times.sum()), amount.tokens - int(lengths @ times))

    reasons, copies = verdicts["reason"], verdicts["copies"]
    dropped = {why: less(one, reasons == reason_code(why)) for why, one in tally.dropped.items()}
    return Tally(
        less(tally.kept, reasons == 0),
        {why: one for why, one in dropped.items() if one.documents},
        less(tally.published, copies),
        less(tally.train, copies * ~verdicts["held_out"]),
        min(tally.nulls, dropped.get("filtered", Amount()).documents),
    )
