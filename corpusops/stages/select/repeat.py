"""The repeat stage: dedup's drops, and each kept train document's copies under `repeat`."""

import numpy as np
from msgspec import Struct

from corpusops.errors import RecipeError
from corpusops.formats.curation import Tally, Verdicts, drop, in_train
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.reader.table.rows import Rows
from corpusops.recipe.source import MAX_REPEAT
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.groups import Decided, count, store_verdicts
from corpusops.stages.select.kept import Kept, kept_groups, rules_by_source
from corpusops.stages.select.percentiles import percentiles_of, summed_histograms
from corpusops.stages.select.rules import Percentiles, Rule
from corpusops.stages.select.sampling import Drawn, store_draws
from corpusops.store.store import Store

_SALT = key_of("repeat")


class RepeatJob(Struct, frozen=True):
    kept: Kept
    repeats: dict[str, float | Rule]
    histograms: dict[int, File]
    seed: int | None
    """Of the mix, if there is one."""
    by: dict[str, Rule]


class Repeated(Decided, frozen=True):
    drawn: Drawn | None
    similarities: File | None


REPEAT = Jobs(
    "repeat",
    5,
    RepeatJob,
    Repeated,
    lambda it: filter(None, [it.verdicts, it.drawn.file if it.drawn else None, it.similarities]),
)


def deal(planned: Planned) -> int:
    recipe = planned.plan.recipe
    rules, by = (rules_by_source(planned, key) for key in ("repeat", "by"))
    ranked = {name for name, rule in rules.items() if rule.percentiles}
    histograms = summed_histograms(planned) if ranked else {}
    read = {name: [one[name] for one in (rules, by) if name in one] for name in recipe.sources}
    jobs = []
    for kept in kept_groups(planned, read):
        own = kept.group.sources
        jobs.append(
            RepeatJob(
                kept=kept,
                repeats={
                    name: rules.get(name) or float(recipe.sources[name].repeat) for name in own
                },
                histograms=histograms if ranked.intersection(own) else {},
                seed=recipe.curate.mix.seed if recipe.curate.mix else None,
                by={name: by[name] for name in own if name in by},
            )
        )
    return REPEAT.deal(planned, jobs)


def repeat(planned: Planned, worker: int, report: Report) -> None:
    REPEAT.work(planned, worker, report, _repeat)


def _repeat(store: Store, job: RepeatJob) -> Repeated:
    group, (verdicts, counted, similarities) = job.kept.group, job.kept.load(store)
    arguments = {name: one.percentiles for name, one in job.repeats.items() if type(one) is Rule}
    percentiles = (
        percentiles_of(store, group, arguments, counted, job.histograms) if job.histograms else {}
    )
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
