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
    """Without the segments that gave the same rows in another version."""

    def __init__(self, data: Stored, seen: set[str]) -> None:
        super().__init__(data)
        self._version, self._seen = data, seen

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        data = self._version
        common = str(self.schema(names)), data.version if _OF_VERDICTS & {*names} else ""
        for at, place in enumerate(data.segments):
            key = digest([common, place, data.curated.columns[at : at + 1]])
            if place.segment.documents and key not in self._seen:
                self._seen.add(key)
                yield self.batch(slice(at, at + 1), names)


def meeting(versions: list[Stored], condition: str) -> tuple[set[int], list[str]]:
    """With the versions that could not be asked, as they lack a column that others have."""
    query = f"select distinct text_hash from documents where (\n{condition}\n)"
    hashes, lacking, seen = set[int](), [], set[str]()
    for data in versions:
        # A condition that names the table may look at other rows, and needs them all.
        table = DocumentTable(data) if "documents" in condition.lower() else _Unseen(data, seen)
        try:
            for batch in answer(data, query, table):
                hashes.update(int(one, 16) for one in batch[0].to_pylist())
        except UsageError as error:
            lacking.append(data.version)
            if len(lacking) == len(versions) or not str(error).startswith("There is no column"):
                raise
    return hashes, lacking
