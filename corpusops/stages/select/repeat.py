"""The repeat stage: dedup's drops, and each kept train document's copies under `repeat`."""

from collections import defaultdict
from functools import cache

import numpy as np
from msgspec import Struct

from corpusops.errors import RecipeError
from corpusops.formats.curation import Tally, Verdicts, add_later_copies, drop
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.reader.table.rows import Rows
from corpusops.recipe.source import MAX_REPEAT
from corpusops.spans import edges_of
from corpusops.stages.dedup.outcomes import apply_outcomes
from corpusops.stages.dedup.stages import outcomes_of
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
from corpusops.stages.select.rules import Rule, rule_of
from corpusops.stages.select.sampling import Copies, copies_of, store_copies
from corpusops.store.store import Store

_SALT = key_of("repeat")


class RepeatJob(Struct, frozen=True):
    group: Group
    verdicts: File
    outcomes: list[tuple[int, File]]
    """Of dedup, each with the place of its first document."""
    later_copies: list[File]
    firsts: list[int]
    """As `add_later_copies` takes them. Both are given only for a `repeat` that needs them."""
    repeats: dict[str, float | Rule]
    mixed: bool


class Repeated(Decided, frozen=True):
    copies: dict[str, File]
    """By source, where there is a mix to draw for."""
    similarities: File | None


REPEAT = Jobs(
    "repeat",
    4,
    RepeatJob,
    Repeated,
    lambda done: filter(None, [done.verdicts, *done.copies.values(), done.similarities]),
)


def deal(planned: Planned) -> int:
    recipe, grouped = planned.plan.recipe, planned.read("groups", Grouped)

    @cache
    def repeat_of(name: str) -> float | Rule:
        rule = rule_of(recipe, name, "repeat", grouped.typings(name))
        return rule or float(recipe.sources[name].repeat)

    outcomes, judged = outcomes_of(planned), JUDGE.results(planned)
    later = [one.later_copies for _, _, one in outcomes if one.later_copies]
    sizes = [
        sum(one.segment.counts.documents for one in group.segments) for group in grouped.groups
    ]
    read = dict.fromkeys(recipe.sources, 0)
    for place in (one for group in grouped.groups for one in group.segments):
        read[place.source] += place.segment.counts.documents
    placed: dict[int, list[tuple[int, File]]] = defaultdict(list)
    for number, part, outcome in outcomes:
        placed[number].append((part.start, outcome.file))
    jobs = []
    for number, (group, start) in enumerate(zip(grouped.groups, edges_of(sizes), strict=False)):
        own = {name: repeat_of(name) for name in group.sources}
        rules = [one for one in own.values() if isinstance(one, Rule)]
        counts = later and any("duplicates" in one.expression.built_in for one in rules)
        jobs.append(
            RepeatJob(
                group=group.keeping(fact for one in rules for fact in one.facts.values()),
                verdicts=judged[number].verdicts,
                outcomes=placed[number],
                later_copies=later if counts else [],
                firsts=(edges_of(list(read.values())) - start).tolist() if counts else [],
                repeats=own,
                mixed=bool(recipe.curate.mix),
            )
        )
    return REPEAT.deal(planned, jobs)


def repeat(planned: Planned, worker: int, report: Report) -> None:
    REPEAT.work(planned, worker, report, _repeat)


def _repeat(store: Store, job: RepeatJob) -> Repeated:
    verdicts = load_verdicts(store, job.verdicts)
    similarities = apply_outcomes(store, job.outcomes, verdicts)
    counted = verdicts.copy() if job.later_copies else verdicts
    for file in job.later_copies:
        add_later_copies(counted, store.load(file), job.firsts)
    tallies: dict[str, Tally] = {}
    copies: dict[str, list[Copies]] = defaultdict(list)
    for rows, documents in job.group.batches(store):
        own = verdicts[documents]
        if (times := job.repeats[rows.source]) != 1:
            _give_copies(rows, own, times, counted[documents])
        count(tallies, rows, own)
        if job.mixed:
            copies[rows.source].append(copies_of(rows, own, documents.start))
    files = {source: store_copies(store, own) for source, own in copies.items()}
    return Repeated(store_verdicts(store, verdicts), tallies, files, similarities)


def _give_copies(rows: Rows, verdicts: Verdicts, repeat: float | Rule, counted: Verdicts) -> None:
    """`counted` has the duplicates of all days."""
    chosen = (verdicts["reason"] == 0) & ~verdicts["held_out"]
    if isinstance(repeat, Rule):
        times = repeat.evaluate(rows, counted, chosen)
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
