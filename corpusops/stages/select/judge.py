"""The judge stage: the rules that look at one document at a time."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from msgspec import Struct

from corpusops.formats.arrays import INT, Ints
from corpusops.formats.curation import VERDICT, ColumnType, Tally, Verdicts, drop
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN
from corpusops.reader.table.rows import Rows
from corpusops.recipe.model import Recipe
from corpusops.stages.annotate.decontamination.leaks import Found, Leaks, drop_contaminated
from corpusops.stages.annotate.fields import excluding_fields, fields_of
from corpusops.stages.annotate.scan import leaks_of
from corpusops.stages.block.splitting import weights_of
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exclusion import FrozenList, freeze_lists
from corpusops.stages.select.groups import (
    Decided,
    Group,
    Grouped,
    count,
    make_groups,
    store_verdicts,
)
from corpusops.stages.select.rules import evaluate
from corpusops.store.store import Store


class SourceRules(Struct, frozen=True):
    weights: dict[str, float]
    where: str | None
    max_tokens: int | None
    """For conversations, where they are never cut."""
    types: dict[str, ColumnType]


class JudgeJob(Struct, frozen=True):
    group: Group
    sources: dict[str, SourceRules]
    lists: list[FrozenList]
    leaks: list[Leaks]


class Judged(Decided, frozen=True):
    matched: list[File]
    """For each list, the places of those of its entries that name a document here."""
    found: list[Found]


JUDGE = Jobs("judge", 1, JudgeJob, Judged, lambda done: [done.verdicts, *done.matched])


def deal(planned: Planned) -> int:
    recipe, grouped = planned.plan.recipe, make_groups(planned)
    lists = freeze_lists(planned)
    planned.write({"groups": grouped, "lists": lists})
    rules = {name: _rules(recipe, name, grouped.types[name]) for name in recipe.sources}
    jobs = []
    for group, leaks in zip(grouped.groups, _leaks(planned, grouped), strict=True):
        own = {name: rules[name] for name in group.sources}
        fields = (field for one in own.values() for field in one.types)
        jobs.append(JudgeJob(group.keeping(fields), own, lists, leaks))
    return JUDGE.deal(planned, jobs)


def judge(planned: Planned, worker: int, report: Report) -> None:
    # A list may be long, and every job has the same ones.
    JUDGE.work(planned, worker, report, partial(_judge, cache(planned.store.load)))


def _leaks(planned: Planned, grouped: Grouped) -> list[list[Leaks]]:
    if not planned.plan.recipe.curate.decontaminate:
        return [[] for _ in grouped.groups]
    return leaks_of(planned, [group.segments for group in grouped.groups])


def _rules(recipe: Recipe, name: str, types: dict[str, ColumnType]) -> SourceRules:
    source = recipe.sources[name]
    used = fields_of(name, source, "where")
    limit = recipe.blocks.size if source.chat and recipe.blocks.mode == "best_fit" else None
    own = {field: types[field] for field in sorted({*used, *excluding_fields(recipe)})}
    return SourceRules(weights_of(recipe, source), source.where, limit, own)


def _judge(load_list: Callable[[File], bytes], store: Store, job: JudgeJob) -> Judged:
    verdicts = np.zeros(sum(one.segment.counts.documents for one in job.group.segments), VERDICT)
    verdicts["copies"] = 1
    matched: list[list[Ints]] = [[] for _ in job.lists]
    tallies: dict[str, Tally] = {}
    found: list[Found] = []
    for rows, documents in job.group.batches(store):
        rules, own, nulls = job.sources[rows.source], verdicts[documents], 0
        held_out = np.array([name != TRAIN for name in rules.weights])
        own["held_out"] = held_out[rows.splits(rules.weights)]
        for frozen, places in zip(job.lists, matched, strict=True):
            places.append(_exclude(frozen, load_list(frozen.file), rows, rules, own))
        if rules.where:
            failed = own["reason"] == 0
            passed = evaluate("where", rules.where, rows, rules.types, own, failed)
            failed[failed] = passed != 1
            drop(own, failed, "filtered")
            nulls = int(np.isnan(passed).sum())
        if rules.max_tokens:
            drop(own, rows.index["num_tokens"] > rules.max_tokens, "too_long")
        leaks = [one for one in job.leaks if documents.start <= one.first_row < documents.stop]
        found += drop_contaminated(store, leaks, verdicts)
        count(tallies, rows, own, nulls)
    distinct = (np.unique(np.concatenate([np.empty(0, INT), *own])) for own in matched)
    files = [store.put("lists", places.astype(INT).tobytes()) for places in distinct]
    return Judged(store_verdicts(store, verdicts), tallies, files, found)


def _exclude(
    frozen: FrozenList, content: bytes, rows: Rows, rules: SourceRules, verdicts: Verdicts
) -> Ints:
    """Drop the documents that a list names. Returns the places of the entries that did so."""
    from corpusops.stages.select.entries import find_entries

    kind = rules.types.get(frozen.by, "text")
    places = find_entries(content, frozen.entries, rows, frozen.by, kind)
    drop(verdicts, places >= 0, "excluded")
    return places[places >= 0]
