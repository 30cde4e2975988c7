"""`corpusops.load`: one published version, and the ways to read it."""

import datetime
import os
import re
import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import BATCH_TOKENS, LOOK_UPS, Blocks
from corpusops.reader.expressions import Range, parse
from corpusops.reader.index.provenance import Provenance
from corpusops.reader.index.tokens import Mask, Tokens, join_in_order
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.ordered.contiguous_batches import OrderedBatches
from corpusops.reader.splits import Splits, describe
from corpusops.spans import portions, stretches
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
    It warns if the recipe has changed since that version was built.
    """
    folder = None if cache is None else os.path.abspath(os.path.expanduser(cache))
    size = CACHE_BYTES if cache_bytes is None else cache_bytes
    store, manifest = open_manifest(dataset, version)
    recipe = re.fullmatch(r"(.+\.ya?ml)(@[^@/]+)?", os.fspath(dataset), re.IGNORECASE)
    if recipe and os.path.isfile(os.path.expanduser(recipe[1])):
        from corpusops.reader.recipe_changes import changed_keys

        if keys := changed_keys(recipe[1], store, manifest.version):
            warnings.warn(
                f"{recipe[1]} has changed since version {manifest.version} was built, in "
                f"{', '.join(f'`{key}`' for key in keys)}. To read what it describes now, run "
                f"`corpusops build {recipe[1]}`. To keep this version, open {store.root}.",
                stacklevel=2,
            )
    return Dataset(store, manifest, folder, size)


class DocumentBatch(NamedTuple):
    """Some documents back to back, in the stored dtype, with their BOS and EOS."""

    numbers: Ints
    tokens: Tokens
    lengths: Ints
    provenance: Provenance | None
    mask: Mask | None = None
    """Which tokens carry loss. None for a version in which all do."""


class Dataset(VersionReader):
    """What `load` gives: a version's splits as blocks, documents or ordered batches."""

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

        A slice gives the documents that have a token in its blocks. The index holds the numbers
        that `read_documents(split, numbers)` takes.
        """
        from corpusops.reader.document_frame import document_frame, first_mentions

        ranges, (names, edges) = parse(split, self.lengths), self._numbering(split)
        mentions = (
            numbers + first
            for name, first in zip(names, edges, strict=False)
            for one in ranges
            if one.split == name
            for numbers in self._numbers(one)
        )
        index = first_mentions(mentions, int(edges[-1]))
        return document_frame(partial(self.provenance, split), index)

    def sql(self, query: str) -> "pd.DataFrame":
        """The answer to a SELECT over `documents`, which has a row for dropped documents too."""
        from corpusops.reader.table.query import sql

        answer: pd.DataFrame = sql(self, query).to_pandas()
        return answer

    def find(self, phrase: str, limit: int | None = None) -> "pd.DataFrame":
        """The first `limit` rows of `documents` that hold a phrase, each with an `excerpt`."""
        from corpusops.reader.search.finding import find

        found: pd.DataFrame = find(self, phrase, limit).table.to_pandas()
        return found

    def read_documents(
        self, split: str, numbers: ArrayLike, provenance: bool = True
    ) -> DocumentBatch:
        """Any documents in the order given, by their numbers in `documents(split).index`."""
        numbers, lengths = self._checked(split, numbers), np.empty(np.size(numbers), np.int64)
        tokens, masks = [], []
        for index, at, own in self._by_split(split, numbers):
            starts, stops = index.bounds(own)
            lengths[at] = stops - starts
            tokens.append((at, index.read(starts, stops, sweep=True)))
            if (mask := index.read_mask(starts, stops, sweep=True)) is not None:
                masks.append((at, mask))
        found = self.provenance(split, numbers) if provenance else None
        mask = join_in_order(masks, lengths) if masks else None
        return DocumentBatch(numbers, join_in_order(tokens, lengths), lengths, found, mask)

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

    def ordered(
        self,
        split: str,
        batch_size: int,
        target_length: int,
        context_length: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        boundaries: str | None = None,
        *,
        roll: bool = False,
        shuffle: bool = False,
        seed: int = 0,
        start: int = 0,
    ) -> OrderedBatches:
        """Batches whose rows go on from step to step, the first step `start` tokens into each."""
        shape = batch_size, target_length, context_length, rank, world_size, boundaries
        return OrderedBatches(
            self, split, *shape, roll=roll, shuffle=shuffle, seed=seed, start=start
        )

    def _numbers(self, chosen: Range) -> Iterator[Ints]:
        if chosen.stop - chosen.start == self.lengths[chosen.split]:
            return stretches(0, self._split(chosen.split).num_documents, LOOK_UPS)
        blocks = Blocks(self, [chosen])
        stretch = stretches(
            0, len(blocks), max(BATCH_TOKENS // self.manifest.settings.block_size, 1)
        )
        return (one.document for numbers in stretch for _, _, one in blocks.excerpts(numbers))
