"""The recipe's `checks`: whether a version looks wrong beside the ones that it would follow."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from corpusops.errors import counted
from corpusops.formats.curation import Amount, Curation, Tally
from corpusops.formats.publication import Failure, Hold
from corpusops.formats.version import Counts, Manifest, SourceInfo, total
from corpusops.recipe.escapes import unescape
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import DATE_FIELD, Source
from corpusops.store.changes import (
    Contents,
    Input,
    ShardChanges,
    reading_of,
    shard_changes,
    tokenizing_of,
)
from corpusops.store.publications import moved_with


class Version(NamedTuple):
    contents: Contents
    date: datetime.date | None
    recipe: Recipe | None
    """None where its record is lost. No edit can then explain a loss."""

    def source(self, name: str) -> SourceInfo | None:
        return next((one for one in self.contents.manifest.sources if one.name == name), None)


def shrunk(recipe: Recipe, new: Version, baselines: list[Version]) -> Iterator[Failure]:
    """`baselines` begin with the version that `new` would replace, if there is one.

    A source that is no smaller than there passes, as that size has been published before.
    """
    if (limit := recipe.checks.max_shrink) is None:
        return
    for name, source in recipe.sources.items():
        for old in baselines:
            if not (unit := _unit(name, recipe, old, new)):
                break
            before, after, days = _size(old, name, unit), _size(new, name, unit), ""
            if source.since and old.date != new.date and before - after <= limit * before:
                # New days must not hide what the old ones have lost.
                after, days = _size(new, name, unit, old.date), f" in the days up to {old.date}"
            if after >= before:
                break
            if (lost := (before - after) / before) > limit:
                where = f"version {old.contents.manifest.version}"
                where += f" of {old.date}" * bool(old.date and recipe.dated)
                sentence = (
                    f"Source {name} has {after:,} {unit}{days}, and had {before:,} in {where}. "
                    f"That is {lost:.1%} fewer, and checks.max_shrink is {limit:g}."
                )
                went = _went(name, source, old, new)
                yield Failure("max_shrink", name, lost, limit, sentence, went)
                break


def emptied(recipe: Recipe, changes: ShardChanges, holds: Iterable[Hold]) -> Iterator[Failure]:
    """Each day is also judged alone, and so are shards that have held a version before.

    Otherwise the next good day would hide a bad one.
    """
    if (limit := recipe.checks.max_empty) is None:
        return
    # Blank lines are usual in plain text.
    fresh = [one for one in changes.new + changes.changed if one.file and one.file.format != "text"]
    earlier = [one for hold in holds for one in hold.failures if one.check == "max_empty"]
    suspects = [set(failure.shards) for failure in earlier]
    for name in recipe.sources:
        own, by_day = [one for one in fresh if one.source == name], defaultdict(list)
        for one in own:
            by_day[one.day].append(one)
        again = ([one for one in own if one.label in some] for some in suspects)
        for shards in [own, *by_day.values(), *again]:
            counts = _unerased(shards)
            if counts.empty and (share := counts.empty / counts.records) > limit:
                sentence = (
                    f"Source {name} has no text in {counts.empty:,} of the "
                    f"{counted(counts.records, 'record')} of "
                    f"{counted(len(shards), 'new or changed shard')}. That is {share:.1%}, "
                    f"and checks.max_empty is {limit:g}."
                )
                worst = [one.label for one in shards if _is_emptier(one, limit)]
                yield Failure("max_empty", name, share, limit, sentence, worst)
                break


def lost_to_rarer(recipe: Recipe, manifest: Manifest) -> Iterator[Failure]:
    """A duplicate's text is trained on only as often as its twin is."""
    if (limit := recipe.checks.max_lost) is None or not manifest.curation:
        return
    for source in manifest.sources:
        lost_to = manifest.curation.lost_to.get(source.name, {})
        uses = {k: _uses(manifest.curation, k, source.name) for k in lost_to}
        # A mix meets its shares only to within a document.
        rarer = {k: lost_to[k] for k, (twins, own) in uses.items() if 0 < twins < 0.99 * (own or 1)}
        if rarer and (share := sum(rarer.values()) / source.counts.tokens) > limit:
            other = max(rarer, key=rarer.__getitem__)
            sentence = (
                f"Source {source.name} lost {share:.1%} of its tokens to twins in "
                f"{', '.join(rarer)}, and checks.max_lost is {limit:g}. Train uses {other} "
                f"{uses[other][0]:.2f} times, which is less often. List {source.name} before "
                f"{other} under `sources`, so that its own copies are kept."
            )
            if any(recipe.sources[name].dated for name in (source.name, other)):
                sentence += " An earlier day comes first even so: for that, set `within: source`."
            yield Failure("max_lost", source.name, share, limit, sentence)


def _uses(curation: Curation, *pair: str) -> list[float]:
    """Where two sources meet in a group, the mix treats twins alike, and only `repeat` counts."""
    tokens = [curation.sources[name].train.tokens for name in pair]
    if any(one.sources.keys() >= set(pair) for one in curation.mix.values()):
        tokens = [sum(one.sources.get(name, 0) for one in curation.mix.values()) for name in pair]
    return [_times_used(curation.sources[k], v) for k, v in zip(pair, tokens, strict=True)]


def _times_used(tally: Tally, tokens: int) -> float:
    """How often its train tokens stand among `tokens`. 0 if it has none."""
    held_out = tally.published.tokens - tally.train.tokens
    available = tally.kept.tokens + tally.dropped.get("not_sampled", Amount()).tokens - held_out
    return tokens / available if available else 0


def _is_emptier(shard: Input, limit: float) -> bool:
    counts = _unerased([shard])
    return counts.empty > limit * counts.records


def _unerased(shards: list[Input]) -> Counts:
    """An erased record counts as empty, and is no sign of a fault."""
    segments = [segment for one in shards for segment in one.segments]
    counts, erased = total(one.counts for one in segments), sum(one.erased for one in segments)
    return Counts(records=counts.records - erased, empty=counts.empty - erased)


def _size(version: Version, name: str, unit: str, until: datetime.date | None = None) -> int:
    """Of a source, or of its days up to `until`."""
    source = version.source(name)
    later = [one for one in version.contents.shards if until and one.day and one.day > until]
    left_out = total(part.counts for one in later if one.source == name for part in one.segments)
    return int(getattr(source.counts, unit) - getattr(left_out, unit)) if source else 0


def _unit(name: str, recipe: Recipe, old: Version, new: Version) -> str | None:
    """The count by which a source can be compared. None where the recipe explains any loss."""
    before, after = old.source(name), new.source(name)
    if not before or not after or _reads_less(name, recipe, old, new.date):
        return None
    same_ids = tokenizing_of(old.contents.manifest) == tokenizing_of(new.contents.manifest)
    if same_ids and reading_of(before) == reading_of(after):
        return "tokens"
    # Another tokenizer or field explains fewer tokens, but not fewer records.
    divided = {(one.document, one.reading.get("separator")) for one in (before, after)}
    return "records" if len(divided) == 1 else None


def _reads_less(name: str, recipe: Recipe, old: Version, date: datetime.date | None) -> bool:
    """Whether the recipe no longer asks for all that the old version read."""
    source = recipe.sources[name]
    if date in source.skip and not source.since:
        return True
    if not old.recipe or not (was := old.recipe.sources.get(name)):
        return False
    asked = set(map(unescape, source.patterns))
    for pattern in map(unescape, was.patterns):
        if not asked & {pattern, moved_with(pattern, old.recipe.output, recipe.output)}:
            return True
    if (was.layout, was.select, was.format) != (source.layout, source.select, source.format):
        return True
    if not (was.since and old.date):
        return False
    newly_skipped = set(source.skip) - set(was.skip)
    begins_later = not source.since or source.since > was.since
    return begins_later or any(was.since <= day <= old.date for day in newly_skipped)


def _went(name: str, source: Source, old: Version, new: Version) -> list[str]:
    changes = shard_changes(old.contents, new.contents)
    went = [one.label for one in changes.gone + changes.changed if one.source == name]
    if source.since or not (source.dated and old.date and new.date) or old.date == new.date:
        return went
    # Each day has shards of its own, so name those of the earlier day that have no counterpart.
    formats = {match[1] or "" for one in source.patterns for match in DATE_FIELD.finditer(one)}

    def undated(label: str, day: datetime.date) -> str:
        for one in sorted(formats):
            label = label.replace(format(day, one), "")
        return label

    there = {undated(one.label, new.date) for one in new.contents.shards}
    return [label for label in went if undated(label, old.date) not in there]
