"""Making one segment: from parsed records to a token array, a document index and rejects."""

from collections import Counter
from collections.abc import Callable
from itertools import compress

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import DOCUMENT, Ints, RejectRow, encode_documents
from corpusops.formats.version import Counts, File, Segment
from corpusops.inputs.readers.interface import Chunk, Texts
from corpusops.store.store import Draft, Store

Encode = Callable[[list[str]], tuple[NDArray[np.unsignedinteger], Ints]]


class SegmentWriter:
    """Tokens go to disk batch by batch. Only the index is held until `commit`."""

    def __init__(self, store: Store, draft: Draft, encode: Encode, keep_empty: bool) -> None:
        self._store = store
        self._draft = draft
        self._encode = encode
        self._keep_empty = keep_empty
        self._rows: list[NDArray[np.void]] = []
        self._ids: list[bytes] = []
        self._rejects: list[RejectRow] = []
        self._counts: Counter[str] = Counter()
        self._start: int | None = None
        self._end = self._lines = 0

    def add(self, parsed: Texts, chunk: Chunk) -> tuple[int, int]:
        """Take the next stretch of the shard. Returns how many documents and tokens it had."""
        numbers = parsed.lines + self._lines
        self._start = chunk.offset if self._start is None else self._start
        self._end, self._lines = chunk.end, self._lines + chunk.lines
        self._rejects += [
            (int(numbers[place]), int(parsed.offsets[place]), reason)
            for place, reason in parsed.reasons.items()
        ]
        kept = np.fromiter(map(bool, parsed.texts), np.bool_, len(parsed.texts)) | self._keep_empty
        kept[list(parsed.reasons)] = False
        flags = kept.tolist()
        texts = [text or "" for text in compress(parsed.texts, flags)]
        self._counts.update(
            records=len(parsed.offsets),
            empty=len(flags) - len(texts) - len(parsed.reasons),
            repaired=parsed.repaired,
        )
        if not texts:
            return 0, 0
        tokens, lengths = self._encode(texts)
        self._draft.write(tokens)
        rows = np.empty(len(texts), DOCUMENT)
        rows["offset"] = parsed.offsets[kept]
        rows["hash"] = np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64)
        rows["line"] = numbers[kept]
        rows["num_tokens"] = lengths
        self._rows.append(rows)
        self._ids.append(msgspec.json.encode(list(compress(parsed.ids, flags))))
        self._counts.update(documents=len(rows), tokens=len(tokens))
        return len(rows), len(tokens)

    def commit(self) -> Segment:
        """Store the files. A segment that took no stretch is empty, from 0 to 0."""
        store = self._store
        writes: dict[str, Callable[[], File]] = {}
        if self._rows:
            index = encode_documents(self._rows, self._ids)
            writes["documents"] = lambda: store.put("documents", index)
        if self._counts["tokens"]:
            writes["tokens"] = self._draft.commit
        if self._rejects:
            writes["rejects"] = lambda: store.put("rejects", msgspec.json.encode(self._rejects))
        written = store.each(lambda write: write(), writes.values())
        reasons = dict(sorted(Counter(reason for _, _, reason in self._rejects).items()))
        counts = Counts(**self._counts, rejected=len(self._rejects), reasons=reasons)
        files = dict(zip(writes, written, strict=True))
        return Segment(self._start or 0, self._end, self._lines, counts, **files)
