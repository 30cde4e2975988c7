"""`corpusops.load`: one published version, and the ways to read it."""

import datetime
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corpusops.errors import UsageError
from corpusops.formats.arrays import Ints, token_dtype
from corpusops.formats.version import Manifest, PlacedSegment, SplitManifest, placed
from corpusops.reader.blocks import BATCH_TOKENS, LOOK_UPS, Blocks, checked
from corpusops.reader.expressions import Range, check_split, parse
from corpusops.reader.index.local_files import MappedFiles
from corpusops.reader.index.one_block import block_reader
from corpusops.reader.index.provenance import DocumentIndexes, Provenance
from corpusops.reader.index.split_index import SplitIndexReader
from corpusops.reader.index.tokens import Files, TokenArrays, Tokens
from corpusops.reader.ordered.contiguous_batches import OrderedBatches
from corpusops.reader.spans import portions, stretches
from corpusops.reader.splits import Splits, describe
from corpusops.store.catalog import open_manifest, read_shards, read_split
from corpusops.store.store import Store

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
    return Dataset(*open_manifest(dataset, version), folder, cache_bytes)


class DocumentBatch(NamedTuple):
    """Some documents back to back, in the stored dtype, with their BOS and EOS."""

    numbers: Ints
    tokens: Tokens
    lengths: Ints
    provenance: Provenance | None


class Dataset:
    """It stays at its version whatever is published later, in a pickle too."""

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        cache: str | None = None,
        cache_bytes: int | None = None,
    ) -> None:
        self.store = store
        self.manifest = manifest
        self.version = manifest.version
        self.address = f"{store.root}@{manifest.version}"
        self.remote = store.remote
        self.dtype = token_dtype(manifest.tokenizer)
        self.lengths = {name: split.num_examples for name, split in manifest.splits.items()}
        self._cache = cache, cache_bytes
        self._manifests: dict[str, SplitManifest] = {}
        self._readers: dict[str, Callable[[int], Ints]] = {}
        self._indexes: dict[str, SplitIndexReader] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.store, self.manifest, *self._cache)

    def __repr__(self) -> str:
        return f"<Dataset {self.address}, with {', '.join(self.lengths)}>"

    def __getitem__(self, expression: str) -> Blocks:
        """The blocks that a split expression selects."""
        return Blocks(self, parse(expression, self.lengths))

    def __iter__(self) -> Iterator[str]:
        return iter(self.lengths)

    @cached_property
    def splits(self) -> Splits:
        return Splits(describe(self._split(name)) for name in self.lengths)

    @cached_property
    def segments(self) -> list[PlacedSegment]:
        return list(placed(read_shards(self.store, self.manifest)))

    @cached_property
    def files(self) -> Files:
        if not self.remote:
            return MappedFiles(self.store)
        from corpusops.reader.index.remote_files import RemoteFiles
        from corpusops.storage.ranges import CACHE_BYTES, RangeReader

        cache, size = self._cache
        size = CACHE_BYTES if size is None else size
        return RemoteFiles(self.store, RangeReader(cache, size, self.store.login))

    def index(self, split: str) -> SplitIndexReader:
        if split not in self._indexes:
            settings = self.manifest.settings
            index = SplitIndexReader(self.store, self._tokens, self._split(split), settings)
            self._indexes[split] = index
        return self._indexes[split]

    def block_reader(self, split: str) -> Callable[[int], Ints] | None:
        """The quick way to one block, which a bucket does not have."""
        if split not in self._readers and isinstance(self.files, MappedFiles):
            self._readers[split] = block_reader(
                self.files, self.index(split), self.manifest.settings
            )
        return self._readers.get(split)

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
        shape = (batch_size, target_length, context_length, rank, world_size, boundaries)
        return OrderedBatches(
            self[split], *shape, roll=roll, shuffle=shuffle, seed=seed, start=start
        )

    def decode(self, ids: ArrayLike) -> str:
        """The text of some tokens, special ones included. This imports tokenizers."""
        array, size = np.asarray(ids), self.manifest.tokenizer.vocab_size
        if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
            raise UsageError(
                f"`decode` takes one row of ids, not {array.dtype} of shape {array.shape}. "
                "Decode a batch row by row."
            )
        if len(wrong := array[(array < 0) | (array >= size)]):
            raise UsageError(f"{wrong[0]} is not a token: this tokenizer's are 0 to {size - 1}.")
        return self._decoder(array)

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

    def provenance(self, split: str, numbers: ArrayLike) -> Provenance:
        """Where any documents of a split came from, in the order given. No token is read."""
        places = self.index(split).places(self._checked(split, numbers))
        return self._document_indexes.find(*places)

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
            for part in portions(stops - starts, max_tokens):
                yield self.read_documents(split, numbers[part], provenance)

    def _split(self, name: str) -> SplitManifest:
        check_split(name, self.lengths)
        if name not in self._manifests:
            self._manifests[name] = read_split(self.store, self.manifest, name)
        return self._manifests[name]

    def _checked(self, split: str, numbers: ArrayLike) -> Ints:
        return checked(numbers, self._split(split).num_documents, "document", split)

    def _numbers(self, chosen: Range) -> list[Ints]:
        if chosen.stop - chosen.start == self.lengths[chosen.split]:
            return [np.arange(self._split(chosen.split).num_documents)]
        blocks = Blocks(self, [chosen])
        stretch = stretches(0, len(blocks), LOOK_UPS)
        return [parts.document for numbers in stretch for _, _, parts in blocks.parts(numbers)]

    @cached_property
    def _tokens(self) -> TokenArrays:
        return TokenArrays(self.files, self.segments, self.dtype)

    @cached_property
    def _document_indexes(self) -> DocumentIndexes:
        return DocumentIndexes(self.store, self.segments)

    @cached_property
    def _decoder(self) -> Callable[[Any], str]:
        from corpusops.tokenizer.engine import decoder

        return decoder(self.store.load(self.manifest.tokenizer.file))
