"""Composing a version's manifests from the account and the index shards. No storage is touched."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple, replace

from corpusops.errors import DatasetError
from corpusops.formats.curation import Amount, Tally
from corpusops.formats.ingestion import FIRST_SETTINGS, later_settings
from corpusops.formats.version import (
    FEATURED_FORMAT,
    FORMAT,
    BlockStats,
    Manifest,
    Segment,
    ShardSegments,
    SourceInfo,
    SplitManifest,
    SplitSummary,
    digest,
    total,
    version_of,
)
from corpusops.formats.work import Curated, Indexed, Plan, SplitIndex
from corpusops.recipe.model import Recipe
from corpusops.stages.block.splitting import settings_of, split_names, weights_of


def compose(
    plan: Plan,
    shards: list[ShardSegments],
    indexes: list[Indexed],
    curated: Curated | None = None,
) -> tuple[Manifest, list[SplitManifest]]:
    firsts = itertools.accumulate((one.segments for one in indexes), initial=0)
    masked = any(segment.mask for shard in shards for segment in shard.segments)
    sources = describe_sources(plan.recipe, shards)
    features = ["curation"] * bool(curated) + ["loss_mask"] * masked
    features += curated.features if curated else []
    features += ["mix_by"] if curated and "mix.by" in curated.curation.rules else []
    features += ["after"] if plan.recipe.curate.stages else []
    manifest = Manifest(
        format=FEATURED_FORMAT if features else FORMAT,
        version="",
        name=plan.recipe.name,
        tokenizer=plan.tokenizer,
        settings=settings_of(plan.recipe),
        counts=total(source.counts for source in sources),
        sources=sources,
        splits={},
        shards_sha256=digest(shards),
        features=features,
        curation=curated.curation if curated else None,
    )
    placed = dict(zip(firsts, indexes, strict=False))
    return with_splits(manifest, split_names(plan.recipe), shards, placed)


def with_splits(
    manifest: Manifest,
    names: Iterable[str],
    shards: list[ShardSegments],
    indexes: dict[int, Indexed],
) -> tuple[Manifest, list[SplitManifest]]:
    """With these splits, and then its name. Each index shard stands under its first segment."""
    segments = [segment for shard in shards for segment in shard.segments]
    splits, summaries = [], {}
    for name in names:
        parts = [(first, one.splits[name]) for first, one in indexes.items() if name in one.splits]
        splits.append(split := _split(manifest, name, parts, segments))
        summaries[name] = _summary(manifest, split, [part for _, part in parts])
    manifest = replace(manifest, splits=summaries)
    if not adds_up(manifest):
        raise DatasetError("The splits do not add up to the segments. Build with --redo.")
    return replace(manifest, version=version_of(msgspec.json.encode(manifest))), splits


def adds_up(manifest: Manifest) -> bool:
    """Whether all that was read is kept or dropped, and the splits hold just what was kept."""
    splits = (Amount(one.num_documents, one.num_tokens) for one in manifest.splits.values())
    indexed = sum(splits, Amount())
    tally = manifest.curation.total if manifest.curation else Tally(indexed, {}, indexed)
    read = Amount(manifest.counts.documents, manifest.counts.tokens)
    return read == sum(tally.dropped.values(), tally.kept) and indexed == tally.published


def describe_sources(recipe: Recipe, shards: list[ShardSegments]) -> list[SourceInfo]:
    by_source = defaultdict(list)
    for shard in shards:
        by_source[shard.source].append(shard)
    return [
        SourceInfo(
            name=name,
            **{setting: getattr(source, setting) for setting in FIRST_SETTINGS},
            reading=later_settings(source.reading),
            split=source.split,
            weights=weights_of(recipe, source) if source.splits else {},
            shards=len(by_source[name]),
            counts=total(one.counts for shard in by_source[name] for one in shard.segments),
        )
        for name, source in recipe.sources.items()
    ]


def _split(
    manifest: Manifest, name: str, parts: list[tuple[int, SplitIndex]], segments: list[Segment]
) -> SplitManifest:
    shards = [replace(part.shard, first_segment=first) for first, part in parts]
    totals = [0, *itertools.accumulate(shard.num_tokens for shard in shards)]
    lengths = [shard.num_blocks for shard in shards]
    if manifest.settings.mode == "none":
        begun = [-(-tokens // manifest.settings.block_size) for tokens in totals]
        lengths = [stop - start for start, stop in itertools.pairwise(begun)]
    used = [segments[first + one] for first, part in parts for one in part.segments]
    tokens = [file for segment in used for file in (segment.tokens, segment.mask)]
    files = [*(file for shard in shards for file in shard.files), *filter(None, tokens)]
    return SplitManifest(
        name=name,
        num_examples=sum(lengths),
        num_documents=sum(shard.num_documents for shard in shards),
        num_tokens=totals[-1],
        num_bytes=totals[-1] * manifest.tokenizer.itemsize,
        shard_lengths=lengths,
        files=list(dict.fromkeys(files)),
        index_shards=shards,
    )


def _summary(manifest: Manifest, split: SplitManifest, parts: list[SplitIndex]) -> SplitSummary:
    masked = "loss_mask" in manifest.features
    room = split.num_examples * manifest.settings.block_size
    stats = BlockStats(*map(sum, zip(*(astuple(part.stats) for part in parts), strict=True)))
    if manifest.settings.mode == "none":
        stats = replace(stats, unused_tokens=room - split.num_tokens, cut_documents=None)
    columns = itertools.zip_longest(*(part.length_histogram for part in parts), fillvalue=0)
    return SplitSummary(
        num_examples=split.num_examples,
        num_documents=split.num_documents,
        num_tokens=split.num_tokens,
        num_bytes=split.num_bytes,
        fill=1 - stats.unused_tokens / room if room else 0.0,
        stats=stats,
        length_histogram=[sum(column) for column in columns],
        sha256=digest(split),
        loss_tokens=split.num_tokens - sum(one.masked_tokens for one in parts) if masked else None,
    )
