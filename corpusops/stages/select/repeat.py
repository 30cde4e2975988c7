"""The stages percentile and repeat: dedup's drops, and each kept train document's copies."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import RecipeError
from corpusops.formats.curation import (
    Tally,
    Verdicts,
    add_later_copies,
    drop,
    in_train,
    reason_code,
)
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
from corpusops.stages.select.filtering import FILTER
from corpusops.stages.select.groups import (
    Decided,
    Group,
    Grouped,
    count,
    load_verdicts,
    store_verdicts,
)
from corpusops.stages.select.percentiles import percentiles_of, store_histogram, sum_histograms
from corpusops.stages.select.rules import Percentiles, Rule, rule_of
from corpusops.stages.select.sampling import Drawn, store_draws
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
    by: dict[str, Rule]
    seed: int | None = None
    """Of the mix, if there is one."""
    histograms: dict[int, File] = {}

    @property
    def ranked(self) -> dict[str, Rule]:
        return {k: one for k, one in self.repeats.items() if type(one) is Rule and one.percentiles}


class Repeated(Decided, frozen=True):
    drawn: Drawn | None
    similarities: File | None


REPEAT = Jobs(
    "repeat",
    6,
    RepeatJob,
    Repeated,
    lambda it: filter(None, [it.verdicts, it.drawn.file if it.drawn else None, it.similarities]),
)
HISTOGRAM = Jobs("histogram", 1, RepeatJob, File, lambda file: [file])
SUM = Jobs("histogram-sum", 1, list[File], dict[int, File], dict.values)


def deal_histograms(planned: Planned) -> int:
    return HISTOGRAM.deal(planned, (job for job in _jobs(planned) if job.ranked))


def histogram(planned: Planned, worker: int, report: Report) -> None:
    def measure(store: Store, job: RepeatJob) -> File:
        return store_histogram(store, job.group, job.ranked, _kept(store, job)[1])

    HISTOGRAM.work(planned, worker, report, measure)


def deal(planned: Planned) -> int:
    mix = planned.plan.recipe.curate.mix
    jobs = [replace(job, seed=mix.seed if mix else None) for job in _jobs(planned)]
    if any(job.ranked for job in jobs):
        (summed,) = SUM.run_here(planned, [HISTOGRAM.results(planned)], sum_histograms)
        jobs = [replace(job, histograms=summed) if job.ranked else job for job in jobs]
    return REPEAT.deal(planned, jobs)


def _jobs(planned: Planned) -> Iterator[RepeatJob]:
    recipe, grouped = planned.plan.recipe, planned.read("groups", Grouped)

    @cache
    def rule(name: str, key: str) -> Rule | None:
        return rule_of(recipe, name, key, grouped.typings(name))

    outcomes, filtered = outcomes_of(planned), FILTER.results(planned)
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
    for number, (group, start) in enumerate(zip(grouped.groups, edges_of(sizes), strict=False)):
        own = {k: rule(k, "repeat") or float(recipe.sources[k].repeat) for k in group.sources}
        by = {name: one for name in group.sources if (one := rule(name, "by"))}
        rules = [one for one in (*own.values(), *by.values()) if isinstance(one, Rule)]
        counts = later and any("duplicates" in one.expression.built_in for one in rules)
        yield RepeatJob(
            group=group.keeping(fact for one in rules for fact in one.facts.values()),
            verdicts=filtered[number].verdicts,
            outcomes=placed[number],
            later_copies=later if counts else [],
            firsts=(edges_of(list(read.values())) - start).tolist() if counts else [],
            repeats=own,
            by=by,
        )


def repeat(planned: Planned, worker: int, report: Report) -> None:
    REPEAT.work(planned, worker, report, _repeat)


def _kept(store: Store, job: RepeatJob) -> tuple[Verdicts, Verdicts, File | None]:
    """The verdicts, the same with the duplicates of all days, and the similarities."""
    verdicts = load_verdicts(store, job.verdicts)
    similarities = apply_outcomes(store, job.outcomes, verdicts)
    # Those with no share in the mix were set aside only for dedup. The mix counts them.
    aside = (verdicts["reason"] == reason_code("not_sampled")) & ~verdicts["held_out"]
    verdicts["reason"][aside], verdicts["copies"][aside] = 0, 1
    counted = verdicts.copy() if job.later_copies else verdicts
    for file in job.later_copies:
        add_later_copies(counted, store.load(file), job.firsts)
    return verdicts, counted, similarities


def _repeat(store: Store, job: RepeatJob) -> Repeated:
    group, (verdicts, counted, similarities) = job.group, _kept(store, job)
    percentiles = percentiles_of(store, group, job.ranked, counted, job.histograms)
    tallies: dict[str, Tally] = {}
    for rows, documents in group.batches(store):
        own = verdicts[documents]
        if (times := job.repeats[rows.source]) != 1:
            columns = {name: column[documents] for name, column in percentiles.items()}
            _give_copies(rows, own, times, counted[documents], columns)
        count(tallies, rows, own)
    drawn = None if job.seed is None else store_draws(store, group, verdicts, job.by, job.seed)
    return Repeated(store_verdicts(store, verdicts), tallies, drawn, similarities)


def _give_copies(
    rows: Rows,
    verdicts: Verdicts,
    repeat: float | Rule,
    counted: Verdicts,
    percentiles: Percentiles,
) -> None:
    """`counted` has the duplicates of all days."""
    chosen = in_train(verdicts)
    if isinstance(repeat, Rule):
        times = repeat.evaluate(rows, counted, chosen, percentiles)
        times = np.nan_to_num(times) if repeat.sort == "true or false" else times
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
