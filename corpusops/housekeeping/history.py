"""What was published, and what changed from one version to another."""

import datetime
from collections import defaultdict

import msgspec
from msgspec import Struct

from corpusops.formats import paths
from corpusops.formats.publication import Pointer, Publication
from corpusops.formats.version import Manifest, Segment, SourceInfo
from corpusops.store.catalog import list_versions, read_manifest, read_shards
from corpusops.store.store import Store

Change = tuple[object, object]
"""A value before and after. None stands for one that is absent."""


class VersionInfo(Struct, frozen=True):
    version: str
    published_at: datetime.datetime
    latest: bool
    dates: list[datetime.date]
    trial: bool
    shards: int
    documents: int
    tokens: int


class Diff(Struct, frozen=True):
    """Shards are named source/shard. One has changed when its segments have."""

    before: str
    after: str
    added: list[str]
    removed: list[str]
    changed: list[str]
    counts: dict[str, Change]
    settings: dict[str, Change]


def versions(store: Store) -> list[VersionInfo]:
    """Every version, the most recently published first."""
    latest = store.find(paths.LATEST, Pointer)
    dates = defaultdict(list)
    for day, pointer in dated(store).items():
        dates[pointer.version].append(day)

    def describe(version: str) -> VersionInfo:
        manifest = read_manifest(store, version)
        publication = store.read(paths.publication(version), Publication)
        return VersionInfo(
            version=version,
            published_at=publication.published_at,
            latest=bool(latest and latest.version == version),
            dates=dates[version],
            trial=publication.trial,
            shards=sum(source.shards for source in manifest.sources),
            documents=manifest.counts.documents,
            tokens=manifest.counts.tokens,
        )

    found = store.each(describe, list_versions(store))
    return sorted(found, key=lambda info: info.published_at, reverse=True)


def dated(store: Store) -> dict[datetime.date, Pointer]:
    """What each date points at, in order of date."""
    days = sorted(filter(None, map(paths.date_of, store.entries(paths.DATES))))
    pointers = store.each(lambda day: store.read(paths.date(day), Pointer), days)
    return dict(zip(days, pointers, strict=True))


def diff(before: tuple[Store, Manifest], after: tuple[Store, Manifest]) -> Diff:
    """The two versions may belong to different outputs."""
    old, new = _segments(*before), _segments(*after)
    return Diff(
        before=before[1].version,
        after=after[1].version,
        added=[name for name in new if name not in old],
        removed=[name for name in old if name not in new],
        changed=[name for name in new if name in old and old[name] != new[name]],
        counts=changes(_counts(before[1]), _counts(after[1])),
        settings=changes(settings(before[1]), settings(after[1])),
    )


def settings(manifest: Manifest) -> dict[str, object]:
    """All that shapes a version besides its shards, by dotted name."""
    tokenizer = manifest.tokenizer
    return _flat(
        {
            **msgspec.to_builtins(manifest.settings),
            "tokenizer": {"sha256": tokenizer.file.sha256[:16]}
            | {role: getattr(tokenizer, role) for role in ("bos", "eos", "pad")},
            "source_order": ", ".join(source.name for source in manifest.sources),
            "sources": {source.name: _source_settings(source) for source in manifest.sources},
        }
    )


def changes(before: dict[str, object], after: dict[str, object]) -> dict[str, Change]:
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _source_settings(source: SourceInfo) -> dict[str, object]:
    fields = msgspec.to_builtins(source)
    others = ("name", "shards", "counts", "reading")
    return {name: value for name, value in fields.items() if name not in others} | source.reading


def _counts(manifest: Manifest) -> dict[str, object]:
    splits = {
        f"splits.{name}.{field}": getattr(split, field)
        for name, split in manifest.splits.items()
        for field in ("num_examples", "num_documents", "num_tokens")
    }
    return _flat(msgspec.to_builtins(manifest.counts)) | splits


def _segments(store: Store, manifest: Manifest) -> dict[str, list[Segment]]:
    return {f"{one.source}/{one.name}": one.segments for one in read_shards(store, manifest)}


def _flat(tree: dict[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in tree.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
