"""`corpusops.load`: one published version, and the ways to read it."""

import datetime
import os
from collections.abc import Iterator
from functools import cached_property, partialmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import BATCH_TOKENS, LOOK_UPS, Blocks
from corpusops.reader.expressions import Range, parse
from corpusops.reader.index.provenance import Provenance
from corpusops.reader.index.tokens import Tokens
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.ordered.contiguous_batches import OrderedBatches
from corpusops.reader.spans import portions, stretches
from corpusops.reader.splits import Splits, describe
from corpusops.storage.ranges import CACHE_BYTES
from corpusops.store.catalog import open_manifest

if TYPE_CHECKING:
    import pandas as pd


def load(
    dataset: str | os.PathLike[str],
    version: str | datetime.date = "latest",
    *,
    cache: str | os.PathLike[str] | None = None,
    cache_bytes: int | None = None,
) -> "Dataset":
    """Open an output location, or a recipe's output, at `latest`, a version or a date.

    What is read from a bucket is kept in the folder `cache`, up to `cache_bytes`.
    """
    folder = None if cache is None else os.path.abspath(os.path.expanduser(cache))
    size = CACHE_BYTES if cache_bytes is None else cache_bytes
    return Dataset(*open_manifest(dataset, version), folder, size)


class DocumentBatch(NamedTuple):
    """Some documents back to back, in the stored dtype, with their BOS and EOS."""

    numbers: Ints
    tokens: Tokens
    lengths: Ints
    provenance: Provenance | None


class Dataset(VersionReader):
    """What `load` gives: a version's splits as blocks, documents or ordered batches."""

    ordered = partialmethod(OrderedBatches)

    def __getitem__(self, expression: str) -> Blocks:
        """The blocks that a split expression selects."""
        return Blocks(self, parse(expression, self.lengths))

    def __iter__(self) -> Iterator[str]:
        return iter(self.lengths)

    @cached_property
    def splits(self) -> Splits:
        return Splits(describe(self._split(name)) for name in self.lengths)

    def documents(self, split: str) -> "pd.DataFrame":
        """A row for each document: source, shard, line, offset, id and num_tokens.

        A slice gives the documents that have a token in its blocks.
        """
        import pandas as pd

        ranges = parse(split, self.lengths)
        chosen: dict[str, list[Ints]] = {}
        for one in ranges:
            chosen.setdefault(one.split, []).extend(self._numbers(one))
        found = [
            self.provenance(name, pd.unique(np.concatenate([np.empty(0, np.int64), *numbers])))
            for name, numbers in chosen.items()
        ]
        columns = map(np.concatenate, zip(*found, strict=True))
        return pd.DataFrame(dict(zip(Provenance._fields, columns, strict=True)))

    def read_documents(
        self, split: str, numbers: ArrayLike, provenance: bool = True
    ) -> DocumentBatch:
        """Any documents of a split, in the order given."""
        index, numbers = self.index(split), self._checked(split, numbers)
        starts, stops = index.bounds(numbers)
        found = self.provenance(split, numbers) if provenance else None
        return DocumentBatch(numbers, index.read(starts, stops, sweep=True), stops - starts, found)

    def document_batches(
        self,
        split: str,
        start: int = 0,
        stop: int | None = None,
        *,
        max_tokens: int = BATCH_TOKENS,
        provenance: bool = True,
    ) -> Iterator[DocumentBatch]:
        """Documents [start, stop) in order, at most `max_tokens` at a time unless one has more."""
        start, stop, _ = slice(start, stop).indices(self._split(split).num_documents)
        for numbers in stretches(start, stop, LOOK_UPS):
            starts, stops = self.index(split).bounds(numbers)
            for some in portions(stops - starts, max_tokens):
                yield self.read_documents(split, numbers[some], provenance)

    def _numbers(self, chosen: Range) -> list[Ints]:
        if chosen.stop - chosen.start == self.lengths[chosen.split]:
            return [np.arange(self._split(chosen.split).num_documents)]
        blocks = Blocks(self, [chosen])
        stretch = stretches(0, len(blocks), LOOK_UPS)
        return [one.document for numbers in stretch for _, _, one in blocks.excerpts(numbers)]
