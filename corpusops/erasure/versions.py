"""The stored versions, with what both the search and the rewriting ask of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise

import numpy as np

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.arrays import Ints
from corpusops.formats.curation import VERDICT, CurationFiles
from corpusops.formats.file import File
from corpusops.formats.publication import Origins, Shard
from corpusops.formats.version import PlacedSegment, ShardSegments, SplitManifest
from corpusops.housekeeping.history import versions
from corpusops.reader.index.version_reader import VersionReader
from corpusops.spans import edges_of
from corpusops.store.catalog import read_manifest, read_shards, read_split
from corpusops.store.names import current, dated
from corpusops.store.store import Store


class Stored(VersionReader):
    @cached_property
    def shards(self) -> list[ShardSegments]:
        return read_shards(self.store, self.manifest)

    @cached_property
    def splits(self) -> list[SplitManifest]:
        return [read_split(self.store, self.manifest, name) for name in self.manifest.splits]

    @cached_property
    def curated(self) -> CurationFiles:
        if not (curation := self.manifest.curation):
            return CurationFiles([], [])
        return self.store.read(curation.files.path, CurationFiles, curation.files.sha256)

    @cached_property
    def origins(self) -> Origins:
        return self.store.find_cached(paths.origins(self.version), Origins) or Origins([], [])

    @cached_property
    def inputs(self) -> dict[tuple[str, str], Shard]:
        """By source and name, where they are on record."""
        return {(one.source, one.name): one for one in self.origins.shards}

    @cached_property
    def edges(self) -> Ints:
        """The number of each segment's first document, among all that the version read."""
        return edges_of([one.segment.counts.documents for one in self.segments])

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """`verify` checks one version, and a damaged file does not say whose it is."""
        try:
            yield
        except DatasetError as error:
            raise DatasetError(f"In version {self.version}: {error}") from error

    def numbers(self, rows: Mapping[File | None, Ints]) -> Ints:
        """Of the documents that stand in some rows, which are given by document index."""
        files = (one.segment.documents for one in self.segments)
        found = [self.edges[at] + rows[file] for at, file in enumerate(files) if file in rows]
        return np.concatenate([np.empty(0, np.int64), *found])

    def row_of(self, number: int) -> tuple[PlacedSegment, int]:
        at = int(self.edges.searchsorted(number, "right")) - 1
        return self.segments[at], number - int(self.edges[at])

    @cached_property
    def groups(self) -> list[slice]:
        """The segments of each index shard, and so of each file of verdicts."""
        starts = sorted({one.first_segment for split in self.splits for one in split.index_shards})
        if self.manifest.curation:
            # A group whose documents were all dropped is in no split.
            known = {self.edges[start]: start for start in starts}
            firsts = edges_of([one.size // VERDICT.itemsize for one in self.curated.verdicts])
            starts = [known.get(one, int(self.edges.searchsorted(one))) for one in firsts[:-1]]
        return [slice(*pair) for pair in pairwise([*starts, len(self.segments)])]


def every_version(store: Store) -> list[Stored]:
    """The newest first, but trials and held ones last. One that cannot be read is an error."""
    names = [one.version for one in sorted(versions(store), key=lambda one: (one.held, one.trial))]
    names += [one.version for one in (current(store, "latest"), *dated(store).values()) if one]
    return store.each(lambda name: Stored(store, read_manifest(store, name)), dict.fromkeys(names))
