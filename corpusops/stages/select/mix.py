"""The mix stage: sampling or repeating each source to its share of train's budget."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
from msgspec import Struct

from corpusops.errors import RecipeError
from corpusops.formats.curation import MixedSource, Tally, drop
from corpusops.formats.file import File
from corpusops.recipe.curate import Mix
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
from corpusops.stages.select.repeat import REPEAT
from corpusops.stages.select.sampling import Copies, copies_of, in_order, sample_sizes
from corpusops.store.store import Store


class Quota(Struct, frozen=True):
    rounds: int
    """How many times the whole source is taken."""
    sampled: int
    """How many of this group's copies are taken once more."""


class MixJob(Struct, frozen=True):
    group: Group
    verdicts: File
    quotas: dict[str, Quota]


MIX = Jobs("mix", 1, MixJob, Decided, lambda done: [done.verdicts])


def deal(planned: Planned) -> int:
    store, recipe = planned.store, planned.plan.recipe
    assert recipe.curate.mix
    groups, repeated = planned.read("groups", Grouped).groups, REPEAT.results(planned)
    available = {
        name: sum(one.tallies[name].train.tokens for one in repeated if name in one.tallies)
        for name in recipe.sources
    }
    sources = budget(recipe.curate.mix, available)
    planned.write({"mixed": sources})
    quotas: list[dict[str, Quota]] = [{} for _ in groups]
    for name, source in sources.items():
        rounds, rest = divmod(source.wanted, max(source.available, 1))
        own = [at for at, one in enumerate(repeated) if name in one.copies]
        sizes = sample_sizes(store, [repeated[at].copies[name] for at in own], rest)
        for at, number in zip(own, sizes, strict=True):
            quotas[at][name] = Quota(rounds, number)
    jobs = zip(groups, repeated, quotas, strict=True)
    return MIX.deal(planned, (MixJob(a.keeping(()), b.verdicts, c) for a, b, c in jobs))


def budget(mix: Mix, available: dict[str, int]) -> dict[str, MixedSource]:
    """What each source is to give, out of the train tokens that it has."""
    exact = {name: Fraction(str(mix.shares.get(name, 0))) for name in available}
    shares = {name: share / sum(exact.values()) for name, share in exact.items()}
    if empty := [name for name, share in shares.items() if share and not available[name]]:
        raise RecipeError(
            f"The mix gives {empty[0]} a share, and no train document of that source is left. "
            "Loosen its rules, or take it out of curate.mix.shares."
        )
    once = {name: available[name] / share for name, share in shares.items() if share}
    scarcest = min(once, key=once.__getitem__)
    tokens = mix.tokens or math.floor(once[scarcest])
    if tokens > (largest := math.floor(once[scarcest] * Fraction(str(mix.max_repeat)))):
        raise RecipeError(
            f"A mix of {tokens:,} tokens uses {scarcest} {float(tokens / once[scarcest]):,.2f} "
            f"times: it has {available[scarcest]:,} train tokens, and max_repeat is "
            f"{mix.max_repeat:g}. The largest budget that fits is `tokens: {largest}`. Or lower "
            "that source's share, or raise curate.mix.max_repeat."
        )
    return {
        name: MixedSource(float(share), round(tokens * share), available[name])
        for name, share in shares.items()
    }


def mix(planned: Planned, worker: int, report: Report) -> None:
    MIX.work(planned, worker, report, _mix)


def _mix(store: Store, job: MixJob) -> Decided:
    verdicts = load_verdicts(store, job.verdicts)
    copies: dict[str, list[Copies]] = defaultdict(list)
    for rows, documents in job.group.batches(store):
        own = verdicts[documents]
        copies[rows.source].append(copies_of(rows, own, documents.start))
        own["copies"][~own["held_out"]] *= job.quotas[rows.source].rounds
    for source, batches in copies.items():
        np.add.at(verdicts["copies"], in_order(batches).document[: job.quotas[source].sampled], 1)
    drop(verdicts, verdicts["copies"] == 0, "not_sampled")
    tallies: dict[str, Tally] = {}
    for rows, documents in job.group.batches(store):
        count(tallies, rows, verdicts[documents])
    return Decided(store_verdicts(store, verdicts), tallies)
