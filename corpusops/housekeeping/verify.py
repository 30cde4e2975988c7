"""Checking every digest and count of a version."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from corpusops.errors import DatasetError, StorageError, TransientError
from corpusops.formats import paths
from corpusops.formats.arrays import DOCUMENT
from corpusops.formats.file import File
from corpusops.formats.publication import Origins, Publication
from corpusops.formats.version import Manifest, ShardSegments, total
from corpusops.stages.publish.manifests import adds_up
from corpusops.store.catalog import (
    curation_files,
    files_of,
    find_manifest,
    is_name,
    no_version,
    read_shards,
    read_split,
    version_named,
    was_published,
)
from corpusops.store.damage import Damage, OnBytes, damaged_files
from corpusops.store.names import current, lost_names
from corpusops.store.store import Store


class Findings(Struct, frozen=True):
    version: str
    ok: bool
    files: int
    bytes: int
    damaged: list[Damage]


def verify(store: Store, name: str | None, on_bytes: OnBytes | None = None) -> Findings:
    """Check the version that a name stands for, its records, and the output's names.

    Damage is listed, not raised, and damaged data files are noted so that no build reuses them.
    A damaged manifest hides the files that only it names.
    """
    name, lost = name or "latest", lost_names(store)
    if is_name(name) and (pointer := current(store, name)):
        version = pointer.version
        lost += [] if name in lost or store.stat(paths.pointer(name)) else [name]
    else:
        version = version_named(store, name)
    manifest = find_manifest(store, version)
    if not manifest and not was_published(store, version):
        raise no_version(store, version)
    records: dict[str, type] = {paths.publication(version): Publication}
    records[paths.origins(version)] = Origins
    gone = [path for path, kind in records.items() if not store.find_cached(path, kind)]
    others = [Damage(path, "is missing or damaged") for path in [*gone, *map(paths.pointer, lost)]]
    if manifest is None:
        damage = Damage(paths.manifest(version), "is missing or does not match the version's name")
        return Findings(version, False, 1, 0, [damage, *others])
    files, damaged = _read_manifests(store, manifest)
    found = damaged_files(store, files, on_bytes)
    # The output may be one that this user can only read.
    with suppress(StorageError, TransientError):
        bad = {one.path for one in found}
        store.remember(bad, whole=(file.path for file in files if file.path not in bad))
    damaged += found + others
    count = len(files) + len(manifest.splits) + 2
    return Findings(version, not damaged, count, sum(file.size for file in files), damaged)


def _read_manifests(store: Store, manifest: Manifest) -> tuple[list[File], list[Damage]]:
    """The data files that a version's manifests name, and what is wrong with those manifests."""
    version, shards, splits, damaged = manifest.version, [], [], []
    try:
        shards = read_shards(store, manifest)
        damaged += [Damage(paths.shards(version), one) for one in _miscounts(manifest, shards)]
    except DatasetError:
        damaged.append(Damage(paths.shards(version), "is missing or does not match its digest"))
    for name in manifest.splits:
        path = paths.split(version, name)
        try:
            splits.append(split := read_split(store, manifest, name))
        except DatasetError:
            damaged.append(Damage(path, "is missing or does not match its digest"))
            continue
        if sum(split.shard_lengths) != manifest.splits[name].num_examples:
            damaged.append(Damage(path, "counts other examples than the manifest"))
    curated = []
    # Their list is a data file itself, and is checked with the others.
    with suppress(DatasetError):
        curated = curation_files(store, manifest)
    return files_of(manifest, shards, splits, curated), damaged


def _miscounts(manifest: Manifest, shards: list[ShardSegments]) -> Iterator[str]:
    for shard in shards:
        edge = 0
        for segment in shard.segments:
            counts = segment.counts
            token_bytes = segment.tokens.size if segment.tokens else 0
            index_bytes = segment.documents.size if segment.documents else 0
            if (
                segment.start != edge
                or not counts.adds_up
                or token_bytes != counts.tokens * manifest.tokenizer.itemsize
                or index_bytes < counts.documents * DOCUMENT.itemsize
            ):
                yield f"miscounts {shard.source}/{shard.name} at offset {segment.start:,}"
            edge = segment.end
    counts = total(segment.counts for shard in shards for segment in shard.segments)
    if counts != manifest.counts or not adds_up(manifest):
        yield "does not add up to the manifest's counts"
