"""Making one segment: from encoded records to a token array, a document index and rejects."""

from collections import Counter
from contextlib import ExitStack
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from corpusops.formats.arrays import DOCUMENT, RejectRow
from corpusops.formats.paths import DataKind
from corpusops.formats.version import Counts, Segment
from corpusops.inputs.readers.interface import Chunk, Texts
from corpusops.stages.ingest.passing import SegmentFacts
from corpusops.store.store import Draft, Store
from corpusops.tokenizer.documents import Encoded


class SegmentWriter:
    """Everything goes to disk batch by batch, but for the documents' ids, which end the index.

    Closing `drafts` discards the files that were not committed.
    """

    def __init__(
        self, store: Store, drafts: ExitStack, facts: SegmentFacts, by_prompt: bool
    ) -> None:
        self._store, self._stack, self._by_prompt = store, drafts, by_prompt
        self._drafts: dict[DataKind, Draft] = {}
        self._ids: list[bytes] = []
        self._counts: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._start: int | None = None
        self._end = self._erased = 0
        self.lines = 0
        """How many line ends it has taken."""
        self._facts = facts

    def add(self, chunk: Chunk, parsed: Texts, encoded: Encoded) -> None:
        """Take the next stretch of the shard."""
        lines = parsed.lines + self.lines
        self._start = chunk.offset if self._start is None else self._start
        self._end, self.lines = chunk.end, self.lines + chunk.lines
        kept, reasons = encoded.kept, parsed.reasons | encoded.reasons
        documents = len(encoded.lengths)
        self._erased += encoded.erased
        self._counts.update(
            records=len(kept),
            documents=documents,
            empty=len(kept) - documents - len(reasons),
            rejected=len(reasons),
            repaired=parsed.repaired,
            tokens=len(encoded.tokens),
        )
        if places := sorted(reasons):
            whys = map(reasons.__getitem__, places)
            where = lines[places].tolist(), parsed.offsets[places].tolist()
            rejects: list[RejectRow] = list(zip(*where, whys, strict=True))
            self._write("rejects", _continued(rejects, first=not self._reasons))
            self._reasons.update(reasons.values())
        if not documents:
            return
        rows = np.empty(documents, DOCUMENT)
        rows["offset"], rows["line"] = parsed.offsets[kept], lines[kept]
        rows["hash"], rows["num_tokens"] = encoded.hashes, encoded.lengths
        if self._by_prompt:
            rows["hash"] = encoded.by_prompt
        self._write("documents", rows.tobytes())
        self._ids.append(_continued(list(compress(parsed.ids, kept.tolist())), first=not self._ids))
        self._write("tokens", encoded.tokens)
        if encoded.mask is not None:
            self._write("masks", encoded.mask)
        self._facts.add(parsed, encoded, lines[kept])

    def commit(self) -> Segment:
        """Store the files. A segment that took no stretch is empty, from 0 to 0."""
        if self._ids:
            self._ids[-1] += b"]"
        for ids in self._ids:
            self._write("documents", ids)
        if self._reasons:
            self._write("rejects", b"]")
        written = self._store.each(Draft.commit, self._drafts.values())
        file = dict(zip(self._drafts, written, strict=True)).get
        counts = Counts(**self._counts, reasons=dict(sorted(self._reasons.items())))
        files = file("tokens"), file("documents"), file("rejects"), file("masks")
        stretch = self._start or 0, self._end, self.lines
        segment = Segment(*stretch, counts, *files, self._by_prompt, self._erased)
        self._facts.commit(segment)
        return segment

    def _write(self, kind: DataKind, data: Any) -> None:
        if len(data):
            if kind not in self._drafts:
                self._drafts[kind] = self._stack.enter_context(self._store.draft(kind))
            self._drafts[kind].write(data)


def _continued(items: list[Any], first: bool) -> bytes:
    """More items of a JSON array that is still open."""
    return (b"[" if first else b",") + msgspec.json.encode(items)[1:-1]
