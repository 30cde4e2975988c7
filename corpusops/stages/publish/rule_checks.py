"""The checks on a recipe's rules: they drop too much, or a list no longer drops what it did."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from corpusops.errors import counted
from corpusops.formats.arrays import Ints
from corpusops.formats.curation import REASONS, VERDICT, Amount
from corpusops.formats.publication import Failure
from corpusops.formats.version import Manifest
from corpusops.recipe.curate import EARLIER
from corpusops.spans import cell_of, edges_of
from corpusops.stages.block.indexing import curated_of
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exclusion import count_lost
from corpusops.stages.select.groups import load_verdicts
from corpusops.store.changes import Contents, ShardChanges


def overdropped(planned: Planned, new: Contents, changes: ShardChanges) -> Iterator[Failure]:
    """Sampling is what a mix is for, and `seen` what `after` is for, so they do not count.

    Each day with a new or changed shard is also judged alone, or the good days would hide it.
    """
    if (limit := planned.plan.recipe.checks.max_dropped) is None or not new.manifest.curation:
        return
    for name, tally in new.manifest.curation.sources.items():
        if name.endswith(EARLIER):
            continue
        amounts = tally.kept, *(tally.dropped.get(why, Amount()) for why in REASONS)
        whole = np.array([one.documents for one in amounts])
        by_day = _verdicts_by_day(planned, new, changes, name) if tally.dropped else {}
        for days, counts in {"": whole, **by_day}.items():
            ruled = dict(zip(REASONS, counts[1:].tolist(), strict=True)) | {
                "not_sampled": 0,
                "seen": 0,
            }
            if (count := sum(ruled.values())) > limit * (read := int(counts.sum())):
                reasons = ", ".join(f"{why} {some:,}" for why, some in ruled.items() if some)
                sentence = (
                    f"Source {name} lost {count:,} of its {counted(read, 'document')}{days} to "
                    f"the recipe's rules ({reasons}). That is {count / read:.1%}, and "
                    f"checks.max_dropped is {limit:g}."
                )
                yield Failure("max_dropped", name, count / read, limit, sentence)
                break


def _verdicts_by_day(
    planned: Planned, new: Contents, changes: ShardChanges, source: str
) -> dict[str, Ints]:
    """For the fresh days of a source that has several, how many documents have each reason code."""
    fresh = {one.day for one in changes.new + changes.changed if one.source == source}
    if not (planned.plan.recipe.sources[source].since and (curated := curated_of(planned))):
        return {}
    reasons = lru_cache(1)(lambda at: load_verdicts(planned.store, curated.verdicts[at])["reason"])
    edges = edges_of([file.size // VERDICT.itemsize for file in curated.verdicts])
    found: dict[str, Ints] = defaultdict(lambda: np.zeros(len(REASONS) + 1, np.int64))
    stop = 0
    for shard in new.shards:
        for segment in shard.segments:
            start, stop = stop, stop + segment.counts.documents
            if shard.source == source and shard.day and shard.day in fresh and start < stop:
                at = int(cell_of(edges, np.array([start]))[0])
                own = reasons(at)[start - edges[at] : stop - edges[at]]
                found[f" of {shard.day}"] += np.bincount(own, minlength=len(REASONS) + 1)
    return found


def unlisted(planned: Planned, new: Manifest, baselines: list[Manifest]) -> Iterator[Failure]:
    """A list that a failed export cut short would bring back the documents that it named."""
    if (limit := planned.plan.recipe.checks.max_unlisted) is None or not new.curation:
        return
    for by in dict.fromkeys(one.by for one in new.curation.exclusions):
        after = [one for one in new.curation.exclusions if one.by == by]
        for old in baselines:
            before = (
                [one for one in old.curation.exclusions if one.by == by] if old.curation else []
            )
            lost = sum(count_lost(planned.store, one, after) for one in before)
            if lost > limit * (entries := sum(one.entries for one in before)):
                share = f"{lost:,} of the {entries:,} entries" if entries > 1 else "the one entry"
                sentence = (
                    f"The exclusion list by {by} has lost {share} that it had in version "
                    f"{old.version}, so excluded documents would be kept again. "
                    f"checks.max_unlisted is {limit:g}."
                )
                yield Failure("max_unlisted", "", lost / entries, limit, sentence)
                break
