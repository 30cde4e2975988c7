"""The hashes of the texts that a condition selects, in all versions."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from corpusops.erasure.versions import Stored
from corpusops.errors import UsageError
from corpusops.formats.version import digest
from corpusops.reader.table.documents import BUILT_IN, DocumentTable
from corpusops.reader.table.query import answer

_OF_VERDICTS = BUILT_IN.keys() - {"source", "shard", "line", "offset", "id", "num_tokens"}
_OF_VERDICTS -= {"text_hash"}


class _Unseen(DocumentTable):
    """Without the segments that gave the same rows in another version, unless `seen` is None."""

    def __init__(self, data: Stored, seen: set[str] | None) -> None:
        super().__init__(data)
        self._version, self._seen = data, seen
        self.asked: set[str] = set()
        """The kept fields that the query read."""

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        data, seen = self._version, set() if self._seen is None else self._seen
        self.asked |= {self.fields[name] for name in names if name in self.fields}
        common = str(self.schema(names)), data.version if _OF_VERDICTS & {*names} else ""
        for at, place in enumerate(data.segments):
            key = digest([common, place, data.curated.columns[at : at + 1]])
            if place.segment.documents and key not in seen:
                seen.add(key)
                yield self.batch(slice(at, at + 1), names)


def meeting(versions: list[Stored], condition: str) -> tuple[set[int], list[str]]:
    """With each VERSION/SOURCE that lacks a column which others have."""
    query = f"select distinct text_hash from documents where (\n{condition}\n)"
    # A condition that names the table may look at other rows, and needs them all.
    seen = None if "documents" in condition.lower() else set[str]()
    hashes, lacking, refusals = set[int](), [], 0
    for data in versions:
        table, curation = _Unseen(data, seen), data.manifest.curation
        sources, kept = data.manifest.sources, curation.columns if curation else {}
        try:
            for batch in answer(data, query, table):
                hashes.update(int(one, 16) for one in batch[0].to_pylist())
            sources = [one for one in sources if table.asked - {*kept.get(one.name, ())}]
        except UsageError as error:
            refusals += 1
            if refusals == len(versions) or not str(error).startswith("There is no column"):
                raise
        lacking += [f"{data.version}/{one.name}" for one in sources]
    return hashes, lacking
