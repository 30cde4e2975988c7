"""The weigh stage: dedup's drops, and each kept train document's copies under `repeat`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from corpusops.errors import RecipeError
from corpusops.formats.curation import Tally, Verdicts, drop
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.reader.table.rows import Rows
from corpusops.recipe.source import MAX_REPEAT
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.groups import (
    Decided,
    Group,
    Grouped,
    count,
    load_verdicts,
    store_verdicts,
)
from corpusops.stages.select.judge import JUDGE
from corpusops.stages.select.lottery import Tickets, store_tickets, tickets_of
from corpusops.stages.select.rules import Rule, rule_of
from corpusops.store.store import Store

_SALT = key_of("repeat")


class WeighJob(Struct, frozen=True):
    group: Group
    verdicts: File
    duplicates: File | None
    repeats: dict[str, float | Rule]
    mixed: bool


class Weighed(Decided, frozen=True):
    tickets: dict[str, File]
    """By source, where there is a mix to draw for."""


WEIGH = Jobs("weigh", 3, WeighJob, Weighed, lambda done: [done.verdicts, *done.tickets.values()])


def deal(planned: Planned) -> int:
    recipe, grouped = planned.plan.recipe, planned.read("groups", Grouped)

    @cache
    def repeat_of(name: str) -> float | Rule:
        rule = rule_of(recipe, name, "repeat", grouped.typings(name))
        return rule or float(recipe.sources[name].repeat)

    jobs = []
    outcomes: Sequence[File | None] = [None] * len(grouped.groups)
    if recipe.curate.dedup:
        from corpusops.stages.dedup.stages import duplicates_of

        outcomes = duplicates_of(planned)
    for group, judged, duplicates in zip(
        grouped.groups, JUDGE.results(planned), outcomes, strict=True
    ):
        own = {name: repeat_of(name) for name in group.sources}
        facts = (
            fact for one in own.values() if isinstance(one, Rule) for fact in one.facts.values()
        )
        jobs.append(
            WeighJob(
                group.keeping(facts), judged.verdicts, duplicates, own, bool(recipe.curate.mix)
            )
        )
    return WEIGH.deal(planned, jobs)


def weigh(planned: Planned, worker: int, report: Report) -> None:
    WEIGH.work(planned, worker, report, _weigh)


def _weigh(store: Store, job: WeighJob) -> Weighed:
    verdicts = load_verdicts(store, job.verdicts)
    if job.duplicates:
        from corpusops.stages.dedup.resolving import apply_duplicates

        apply_duplicates(store, job.duplicates, verdicts)
    tallies: dict[str, Tally] = {}
    tickets: dict[str, list[Tickets]] = defaultdict(list)
    for rows, documents in job.group.batches(store):
        own = verdicts[documents]
        if (repeat := job.repeats[rows.source]) != 1:
            _repeat(rows, own, repeat)
        count(tallies, rows, own)
        if job.mixed:
            tickets[rows.source].append(tickets_of(rows, own, documents.start))
    files = {source: store_tickets(store, own) for source, own in tickets.items()}
    return Weighed(store_verdicts(store, verdicts), tallies, files)


def _repeat(rows: Rows, verdicts: Verdicts, repeat: float | Rule) -> None:
    chosen = (verdicts["reason"] == 0) & ~verdicts["held_out"]
    if isinstance(repeat, Rule):
        times = repeat.evaluate(rows, verdicts, chosen)
        if len(wrong := np.flatnonzero(~((times >= 0) & (times <= MAX_REPEAT)))):
            value = "null" if np.isnan(times[wrong[0]]) else f"{times[wrong[0]]:g}"
            raise RecipeError(
                f"sources.{rows.source}.repeat gives {value} for "
                f"{rows.place(np.flatnonzero(chosen)[wrong[0]])}, and must give a number from 0 to "
                f"{MAX_REPEAT:,}. For a field that some records lack, write coalesce(NAME, 1)."
            )
    else:
        times = np.array(repeat)
    # Salted, since the splits divide the hash itself. A fraction is the chance of one more copy.
    chance = (draws(_SALT, rows.index["hash"][chosen]) >> np.uint64(11)) / 2**53
    verdicts["copies"][chosen] = np.floor(times) + (chance < times % 1)
    drop(verdicts, verdicts["copies"] == 0, "not_sampled")
