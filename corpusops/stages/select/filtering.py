"""The filter stage: the rules that look at one document at a time."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from corpusops.formats.curation import SPAN, VERDICT, Tally, Verdicts, drop, in_train, reason_code
from corpusops.formats.facts import Sort
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN
from corpusops.reader.table.rows import Rows
from corpusops.recipe.model import Recipe
from corpusops.stages.annotate.decontamination.leaks import (
    Contamination,
    drop_contaminated,
    first_files,
)
from corpusops.stages.annotate.wanted import excluding_fields, field_name, leaks_name
from corpusops.stages.block.splitting import weights_of
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.earlier import Earlier, earlier_of, held_and_seen
from corpusops.stages.select.entries import entries_in, find_entries
from corpusops.stages.select.exclusion import FrozenList, freeze_lists
from corpusops.stages.select.groups import (
    Decided,
    Group,
    count,
    make_groups,
    store_verdicts,
)
from corpusops.stages.select.matches import MATCH, refuse_escapes
from corpusops.stages.select.rules import Rule, rule_of
from corpusops.store.store import Store
from corpusops.tables.stored import Typing


class SourceRules(Struct, frozen=True):
    weights: dict[str, float]
    where: Rule | None
    max_tokens: int | None
    """For conversations, where they are never cut."""
    lists: list[int]
    """The places of the exclusion lists that apply to it."""
    sorts: dict[str, list[Sort]]
    """Of the fields that the exclusion lists go by."""
    by: Rule | None
    shared: list[str]
    """The groups that have a share in the mix. No other may take a twin with it in dedup."""

    @property
    def facts(self) -> list[str]:
        rules = filter(None, [self.where, self.by])
        return [*map(field_name, self.sorts), *(v for one in rules for v in one.facts.values())]


class FilterJob(Struct, frozen=True, omit_defaults=True):
    group: Group
    sources: dict[str, SourceRules]
    lists: list[FrozenList]
    evaluations: dict[str, int]
    """For each set, the place of its first file among those of all sets."""
    earlier: Earlier | None = None


class Filtered(Decided, frozen=True):
    matched: list[dict[str, File]]
    """For each list and source, a MATCH for each document that it names."""
    contamination: list[Contamination]
    leak_spans: File | None


FILTER = Jobs(
    "filter",
    4,
    FilterJob,
    Filtered,
    lambda done: filter(
        None,
        [done.verdicts, done.leak_spans, *(one for own in done.matched for one in own.values())],
    ),
)


def deal(planned: Planned) -> int:
    recipe, grouped = planned.plan.recipe, make_groups(planned)
    lists, evaluations = freeze_lists(planned), first_files(planned)
    if not any(one.legacy for one in lists):
        refuse_escapes(planned, grouped)
    planned.write({"groups": grouped, "lists": lists})
    rules = cache(lambda name: _rules(recipe, name, grouped.typings(name)))
    jobs = []
    earlier = earlier_of(planned, grouped.groups) if recipe.curate.earlier else repeat(None)
    for group, before in zip(grouped.groups, earlier, strict=False):
        own = {name: rules(name) for name in group.sources}
        facts = [
            *(fact for one in own.values() for fact in one.facts),
            *map(leaks_name, evaluations),
        ]
        jobs.append(FilterJob(group.keeping(facts), own, lists, evaluations, before))
    return FILTER.deal(planned, jobs)


def apply_filters(planned: Planned, worker: int, report: Report) -> None:
    # A list may be long, and every job has the same ones.
    FILTER.work(planned, worker, report, partial(_filter, cache(planned.store.load)))


def _rules(recipe: Recipe, name: str, types: dict[str, Typing]) -> SourceRules:
    source = recipe.sources[name]
    limit = recipe.blocks.size if source.chat and recipe.blocks.mode == "best_fit" else None
    lists = [at for at, one in enumerate(recipe.curate.exclusions) if one.covers(name)]
    sorts = {one: sorted(types[field_name(one)].sorts) for one in excluding_fields(recipe, name)}
    where, mix = rule_of(recipe, name, "where", types), recipe.curate.mix
    by = rule_of(recipe, name, "by", types) if recipe.compares else None
    shared = sorted(key for key, share in mix.shares.items() if share) if mix and by else []
    return SourceRules(weights_of(recipe, source), where, limit, lists, sorts, by, shared)


def _filter(load_list: Callable[[File], bytes], store: Store, job: FilterJob) -> Filtered:
    verdicts = np.zeros(sum(one.segment.counts.documents for one in job.group.segments), VERDICT)
    verdicts["copies"], spans = 1, np.zeros(len(verdicts), SPAN)
    matched: list[dict[str, bytearray]] = [defaultdict(bytearray) for _ in job.lists]
    tallies: dict[str, Tally] = {}
    contamination: list[Contamination] = []
    if job.earlier:
        held, seen = held_and_seen(store, job.group, job.earlier)
        # No rule looks at a dropped document, so this also keeps them from those held out.
        drop(verdicts, held | seen, "seen")
    for rows, documents in job.group.batches(store):
        rules, own, nulls = job.sources[rows.source], verdicts[documents], 0
        held_out = np.array([name != TRAIN for name in rules.weights])
        own["held_out"] = held_out[rows.splits(rules.weights)]
        for at in rules.lists:
            frozen = job.lists[at]
            matched[at][rows.source] += _exclude(frozen, load_list(frozen.file), rows, rules, own)
        if rules.where:
            failed = own["reason"] == 0
            passed = rules.where.evaluate(rows, own, failed)
            failed[failed] = passed != 1
            drop(own, failed, "filtered")
            nulls = int(np.isnan(passed).sum())
        if rules.max_tokens:
            drop(own, rows.index["num_tokens"] > rules.max_tokens, "too_long")
        contamination += drop_contaminated(rows, job.evaluations, own, spans[documents])
        if rules.by:
            aside = in_train(own)
            names = rules.by.names(rows, own, aside)
            aside[aside] = np.logical_not(pc.is_in(names, pa.array(rules.shared, names.type)))
            drop(own, aside, "not_sampled")
        if job.earlier:
            drop(own, own["held_out"], "not_sampled")
            own["reason"][held[documents]], own["copies"][held[documents]] = 0, 1
        count(tallies, rows, own, nulls)
    files = [{k: store.put("lists", bytes(v)) for k, v in own.items() if v} for own in matched]
    leaked = spans[verdicts["reason"] == reason_code("contaminated")].tobytes()
    leak_spans = store.put("verdicts", leaked) if leaked else None
    return Filtered(store_verdicts(store, verdicts), tallies, files, contamination, leak_spans)


def _exclude(
    frozen: FrozenList, content: bytes, rows: Rows, rules: SourceRules, verdicts: Verdicts
) -> bytes:
    """Drop the documents that a list names. Returns a MATCH for each entry that names one."""
    entries, sorts = entries_in(content, frozen.entries), rules.sorts.get(frozen.by, [])
    places = find_entries(entries, rows, frozen.by, sorts, frozen.legacy)
    drop(verdicts, np.asarray((named := places >= 0).any(axis=0)), "excluded")
    hashes = rows.index["hash"][named.nonzero()[1]]
    return np.rec.fromarrays([places[named], hashes], MATCH).tobytes()
