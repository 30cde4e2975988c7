"""Checking every digest and count of a version."""

from collections.abc import Iterator

from msgspec import Struct

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.arrays import DOCUMENT
from corpusops.formats.version import Manifest, ShardSegments, is_manifest_of, total
from corpusops.store.catalog import read_manifest, read_shards, read_split
from corpusops.store.damage import Damage, OnBytes, damaged_files
from corpusops.store.store import Store


class Verdict(Struct, frozen=True):
    version: str
    ok: bool
    files: int
    bytes: int
    damaged: list[Damage]


def verify(store: Store, version: str, on_bytes: OnBytes | None = None) -> Verdict:
    """Damage is listed, not raised. A damaged manifest hides the files that only it names."""
    manifest = intact_manifest(store, version)
    if manifest is None:
        damage = Damage(paths.manifest(version), "is missing or does not match the version's name")
        return Verdict(version, False, 1, 0, [damage])
    damaged, files = [], [manifest.tokenizer.file]
    try:
        shards = read_shards(store, manifest)
        files += [file for shard in shards for one in shard.segments for file in one.files]
        damaged += [Damage(paths.shards(version), one) for one in _miscounts(manifest, shards)]
    except DatasetError:
        damaged.append(Damage(paths.shards(version), "is missing or does not match its digest"))
    for name in manifest.splits:
        path = paths.split(version, name)
        try:
            split = read_split(store, manifest, name)
        except DatasetError:
            damaged.append(Damage(path, "is missing or does not match its digest"))
            continue
        files += split.files
        if sum(split.shard_lengths) != manifest.splits[name].num_examples:
            damaged.append(Damage(path, "counts other examples than the manifest"))
    files = list(dict.fromkeys(files))
    damaged += damaged_files(store, files, on_bytes)
    count = len(files) + len(manifest.splits) + 2
    return Verdict(version, not damaged, count, sum(file.size for file in files), damaged)


def intact_manifest(store: Store, version: str) -> Manifest | None:
    """None for a damaged one. A version that was never published is an error."""
    try:
        manifest = read_manifest(store, version)
    except DatasetError:
        if store.stat(paths.publication(version)):
            return None
        raise
    stored = store.read_bytes(paths.manifest(version)) or b""
    return manifest if is_manifest_of(stored, version) else None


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
    documents = sum(split.num_documents for split in manifest.splits.values())
    tokens = sum(split.num_tokens for split in manifest.splits.values())
    if counts != manifest.counts or (documents, tokens) != (counts.documents, counts.tokens):
        yield "does not add up to the manifest's counts"
