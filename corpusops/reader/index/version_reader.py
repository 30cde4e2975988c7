"""One version's files and indexes, opened on first use. Every way of reading shares them."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corpusops.errors import UsageError
from corpusops.formats.arrays import Ints, token_dtype
from corpusops.formats.version import Manifest, PlacedSegment, SplitManifest, placed
from corpusops.reader.expressions import check_split, checked, parse
from corpusops.reader.index.local_files import MappedFiles
from corpusops.reader.index.one_block import block_reader
from corpusops.reader.index.provenance import DocumentIndexes, Provenance
from corpusops.reader.index.remote_files import RemoteFiles
from corpusops.reader.index.split_index import SplitIndexReader
from corpusops.reader.index.tokens import Files, TokenArrays
from corpusops.spans import cell_of, edges_of, groups
from corpusops.storage.ranges import CACHE_BYTES, RangeReader
from corpusops.store.catalog import read_shards, read_split
from corpusops.store.erasures import Lookout
from corpusops.store.store import Store


class VersionReader:
    """It stays at its version whatever is published later, in a pickle too."""

    def __init__(
        self, store: Store, manifest: Manifest, cache: str | None = None, size: int = CACHE_BYTES
    ) -> None:
        self.store = store
        self.manifest = manifest
        self.version = manifest.version
        self.address = f"{store.root}@{manifest.version}"
        self.remote = store.remote
        self.dtype = token_dtype(manifest.tokenizer)
        self.masked = "loss_mask" in manifest.features
        self.lengths = {name: split.num_examples for name, split in manifest.splits.items()}
        self._cache = cache, size
        self._document_indexes = DocumentIndexes(store)
        self._read_split = lru_cache(None)(partial(read_split, store, manifest))
        self._readers: dict[str, Callable[[int], Ints]] = {}
        self._indexes: dict[str, SplitIndexReader] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.manifest, *self._cache)

    def __repr__(self) -> str:
        return f"<Dataset {self.address}, with {', '.join(self.lengths)}>"

    @cached_property
    def segments(self) -> list[PlacedSegment]:
        return list(placed(read_shards(self.store, self.manifest)))

    @cached_property
    def files(self) -> Files:
        if not self.remote:
            return MappedFiles(self.store)
        return RemoteFiles(self.store, RangeReader(*self._cache, self.store.login))

    @property
    def tokens(self) -> TokenArrays:
        return self._arrays[0]

    def index(self, split: str) -> SplitIndexReader:
        if split not in self._indexes:
            own, lookout = self._split(split), Lookout(self.store, self.version)
            self._indexes[split] = SplitIndexReader(
                self.store, *self._arrays, own, self.manifest.settings, lookout
            )
        return self._indexes[split]

    def block_reader(self, split: str) -> Callable[[int], Ints] | None:
        """The quick way to one block, which a bucket does not have."""
        if split not in self._readers and isinstance(self.files, MappedFiles):
            self._readers[split] = block_reader(self.store, self.files, self.index(split))
        return self._readers.get(split)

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

    def provenance(self, split: str, numbers: ArrayLike) -> Provenance:
        """Where any documents came from, in the order given. No token is read."""
        return self._document_indexes.find(self.segments, *self.rows(split, numbers))

    def rows(self, split: str, numbers: ArrayLike) -> tuple[Ints, Ints]:
        """Each document's segment, and its row in that segment's document index."""
        numbers = self._checked(split, numbers)
        segments, rows = np.empty_like(numbers), np.empty_like(numbers)
        for index, at, own in self._by_split(split, numbers):
            segments[at], rows[at] = index.rows(own)
        return segments, rows

    def _split(self, name: str) -> SplitManifest:
        check_split(name, self.lengths)
        return self._read_split(name)

    def _numbering(self, expression: str) -> tuple[list[str], Ints]:
        """The splits that an expression names, and the number of each one's first document.

        Numbers run through whole splits, so a document has the same one in every slice.
        """
        names = list(dict.fromkeys(one.split for one in parse(expression, self.lengths)))
        return names, edges_of([self.manifest.splits[name].num_documents for name in names])

    def _checked(self, expression: str, numbers: ArrayLike) -> Ints:
        names, edges = self._numbering(expression)
        return checked(numbers, int(edges[-1]), "document", "+".join(names))

    def _by_split(
        self, expression: str, numbers: Ints
    ) -> list[tuple[SplitIndexReader, Ints, Ints]]:
        """Each split's index, which of `numbers` are in it, and their numbers there."""
        names, edges = self._numbering(expression)
        wanted = groups(cell_of(edges, numbers)) or [(0, numbers)]
        return [(self.index(names[one]), at, numbers[at] - edges[one]) for one, at in wanted]

    @cached_property
    def _arrays(self) -> tuple[TokenArrays, TokenArrays | None]:
        """The tokens, and their loss masks if the version has any."""
        segments = [place.segment for place in self.segments]
        tokens = TokenArrays(self.files, [one.tokens for one in segments], self.dtype)
        if not self.masked:
            return tokens, None
        return tokens, TokenArrays(self.files, [one.mask for one in segments], np.dtype(np.uint8))

    @cached_property
    def _decoder(self) -> Callable[[Any], str]:
        from corpusops.tokenizer.library import load_library

        return load_library(self.store.load(self.manifest.tokenizer.file)).decode
