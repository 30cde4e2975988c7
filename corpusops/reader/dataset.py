"""`corpusops.load`: one published version."""

import datetime
import os
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import UsageError, nearest
from corpusops.formats.arrays import RUN, document_ids, document_rows, token_dtype
from corpusops.formats.catalog import open_manifest, read_shards, read_split
from corpusops.formats.store import Store
from corpusops.formats.version import Manifest, PlacedSegment, SplitManifest, placed

if TYPE_CHECKING:
    import pandas as pd


def load(dataset: str | os.PathLike[str], version: str | datetime.date = "latest") -> "Dataset":
    """Open an output location, or a recipe's output, at `latest`, a version or a date."""
    return Dataset(*open_manifest(dataset, version))


class Dataset:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store = store
        self.manifest = manifest
        self.version = manifest.version

    @cached_property
    def splits(self) -> dict[str, SplitManifest]:
        return {name: read_split(self.store, self.manifest, name) for name in self.manifest.splits}

    @cached_property
    def segments(self) -> list[PlacedSegment]:
        return list(placed(read_shards(self.store, self.manifest)))

    def __getitem__(self, split: str) -> list[NDArray[np.unsignedinteger]]:
        dtype = token_dtype(self.manifest.tokenizer)
        parts = [np.empty(0, dtype)]
        for place, start, count, _, _ in self._runs(split):
            if file := place.segment.tokens:
                location, size = self.store.location(file.path), dtype.itemsize
                data = self.store.storage.read_range(location, start * size, (start + count) * size)
                parts.append(np.frombuffer(data, dtype))
        tokens, size = np.concatenate(parts), self.manifest.settings.block_size
        return [tokens[start : start + size] for start in range(0, len(tokens), size)]

    def documents(self, split: str) -> "pd.DataFrame":
        import pandas as pd

        rows = []
        for place, _, _, row, count in self._runs(split):
            assert place.segment.documents
            data = self.store.load(place.segment.documents)
            own = document_rows(data, place.segment)[row : row + count].tolist()
            ids = document_ids(data, place.segment)[row : row + count]
            rows += [
                (place.source, place.shard, place.first_line + line, offset, one, tokens)
                for (offset, _, line, tokens), one in zip(own, ids, strict=True)
            ]
        return pd.DataFrame(rows, columns=["source", "shard", "line", "offset", "id", "num_tokens"])

    def _runs(self, split: str) -> list[tuple[PlacedSegment, int, int, int, int]]:
        if split not in self.splits:
            raise UsageError(f"There is no split {split!r}. {nearest(split, self.splits)}")
        found = []
        for shard in self.splits[split].index_shards:
            runs = np.frombuffer(self.store.load(shard.runs), RUN)
            tokens = np.diff(runs["position"], append=shard.num_tokens).tolist()
            documents = np.diff(runs["document"], append=shard.num_documents).tolist()
            for run, count, rows in zip(runs.tolist(), tokens, documents, strict=True):
                _, _, segment, start, row = run
                found.append(
                    (self.segments[shard.first_segment + segment], start, count, row, rows)
                )
        return found
