"""Which shards are new, changed and gone from one version to another.

A shard's name is relative to its source's common folder, so it shifts when that does. Shards are
therefore matched by location, then by content, and only last by name.
"""

import datetime
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from corpusops.formats import paths
from corpusops.formats.publication import Origins, Shard
from corpusops.formats.version import Manifest, Segment, ShardSegments, SourceInfo, digest
from corpusops.store.catalog import read_shards
from corpusops.store.store import Store


class Input(NamedTuple):
    """One shard of a version, with the file that it came from if that is on record."""

    source: str
    name: str
    segments: list[Segment]
    file: Shard | None

    @property
    def label(self) -> str:
        return f"{self.source}/{self.name}"

    @property
    def location(self) -> str | None:
        return self.file.entry.location if self.file else None

    @property
    def day(self) -> datetime.date | None:
        return self.file.day if self.file else None


class Contents(NamedTuple):
    manifest: Manifest
    shards: list[Input]


class ShardChanges(NamedTuple):
    """A shard has changed when its file has. Another tokenizer or setting does not change it."""

    new: list[Input]
    changed: list[Input]
    gone: list[Input]


def contents(manifest: Manifest, shards: list[ShardSegments], origins: Origins | None) -> Contents:
    files = {(one.source, one.name): one for one in origins.shards} if origins else {}
    inputs = [Input(s.source, s.name, s.segments, files.get((s.source, s.name))) for s in shards]
    return Contents(manifest, inputs)


def read_contents(store: Store, manifest: Manifest) -> Contents:
    origins = store.find_cached(paths.origins(manifest.version), Origins)
    return contents(manifest, read_shards(store, manifest), origins)


def shard_changes(before: Contents | None, after: Contents) -> ShardChanges:
    if before is None:
        return ShardChanges(after.shards, [], [])
    matches = _match(before.shards, after.shards)
    old_ways, new_ways = _ways(before.manifest), _ways(after.manifest)

    def differs(old: Input, new: Input) -> bool:
        if old_ways[old.source] == new_ways[new.source]:
            return old.segments != new.segments
        if old.file and new.file and old.file.entry.identity and old.location == new.location:
            return old.file.entry.identity != new.file.entry.identity
        return _length(old) != _length(new)

    pairs = [(matches.get(at), one) for at, one in enumerate(after.shards)]
    taken = set(matches.values())
    return ShardChanges(
        new=[one for at, one in pairs if at is None],
        changed=[one for at, one in pairs if at is not None and differs(before.shards[at], one)],
        gone=[one for at, one in enumerate(before.shards) if at not in taken],
    )


def tokenizing_of(manifest: Manifest) -> tuple[object, ...]:
    """What decides the ids of a text."""
    return manifest.tokenizer.files, manifest.tokenizer.bos, manifest.tokenizer.eos


def reading_of(source: SourceInfo) -> tuple[object, ...]:
    """What decides the texts of a shard."""
    return source.text, source.document, source.keep_empty, source.reading


def _ways(manifest: Manifest) -> dict[str, object]:
    """For each source, all that decides a shard's segments besides the shard."""
    common = tokenizing_of(manifest), manifest.settings.segment_bytes
    return {source.name: (common, reading_of(source), source.id) for source in manifest.sources}


def _length(shard: Input) -> int:
    return shard.segments[-1].end if shard.segments else 0


def _content(shard: Input) -> str | None:
    return digest(shard.segments) if shard.segments else None


_KEYS: list[Callable[[Input], tuple[Hashable, ...]]] = [
    lambda one: (one.source, one.location),
    lambda one: (one.source, _content(one)),
    lambda one: (one.location,),
    lambda one: (_content(one),),
    lambda one: (one.source, one.name),
]


def _match(before: list[Input], after: list[Input]) -> dict[int, int]:
    """From a shard's place in `after` to its place in `before`. Each is matched at most once."""
    matches: dict[int, int] = {}
    for key_of in _KEYS:
        taken = set(matches.values())
        if len(taken) in (len(before), len(after)):
            break
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, one in enumerate(before):
            if at not in taken and all(key := key_of(one)):
                free[key].append(at)
        for at, one in enumerate(after):
            if at not in matches and (places := free.get(key_of(one))):
                matches[at] = places.popleft()
    return matches
