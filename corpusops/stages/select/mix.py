"""The mix stage: sampling or repeating each stratum to its share of train's budget.

A stratum is a source, or the documents with one value of `by`, which a recipe calls a group.
"""

import math
from collections import Counter, defaultdict
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import RecipeError, nearest
from corpusops.formats.curation import Stratum, Tally, drop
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
from corpusops.stages.select.sampling import Quota, apply_quotas, check_strata, quotas_of
from corpusops.store.store import Store


class MixJob(Struct, frozen=True):
    group: Group
    verdicts: File
    draws: File
    quotas: list[Quota]


MIX = Jobs("mix", 3, MixJob, Decided, lambda done: [done.verdicts])


def deal(planned: Planned) -> int:
    recipe, repeated = planned.plan.recipe, REPEAT.results(planned)
    mix = recipe.curate.mix
    assert mix
    drawn = [one.drawn for one in repeated if one.drawn]
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    for one in drawn:
        for name, own in one.available.items():
            sources[name].update(own)
        check_strata(len(sources))
    names = sorted(sources) if mix.grouped else recipe.sources
    strata = budget(mix, {name: sources[name].total() for name in names})
    quotas, made = quotas_of(planned.store, drawn, {k: one.wanted for k, one in strata.items()})
    for name, tokens in zip(names, made.tolist(), strict=True) if mix.grouped else ():
        strata[name] = replace(strata[name], sources=dict(sources[name]), made=tokens)
    planned.write({"mixed": strata})
    jobs = zip(planned.read("groups", Grouped).groups, repeated, drawn, quotas, strict=True)
    return MIX.deal(planned, (MixJob(a.keeping(()), b.verdicts, c.file, d) for a, b, c, d in jobs))


def budget(mix: Mix, available: dict[str, int]) -> dict[str, Stratum]:
    """What each stratum is to give, out of the train tokens that it has."""
    if unknown := [name for name in mix.shares if name not in available]:
        known = list(filter(None, available))
        raise RecipeError(
            f"curate.mix.shares has {unknown[0]!r}, and no train document that the rules left has "
            f"that for `{mix.by}`. "
            + (
                nearest(unknown[0], known, 0.6 * (len(known) < 20))
                if known
                else "None has a value."
            )
        )
    exact = {name: Fraction(str(mix.shares.get(name, 0))) for name in available}
    total = sum(exact.values())
    shares = {name: share / total for name, share in exact.items()}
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
            "its share, or raise curate.mix.max_repeat."
        )
    return {
        name: Stratum(float(share), round(tokens * share), available[name])
        for name, share in shares.items()
    }


def mix(planned: Planned, worker: int, report: Report) -> None:
    MIX.work(planned, worker, report, _mix)


def _mix(store: Store, job: MixJob) -> Decided:
    verdicts = load_verdicts(store, job.verdicts)
    apply_quotas(store, job.draws, job.quotas, verdicts)
    drop(verdicts, verdicts["copies"] == 0, "not_sampled")
    tallies: dict[str, Tally] = {}
    for rows, documents in job.group.batches(store):
        count(tallies, rows, verdicts[documents])
    return Decided(store_verdicts(store, verdicts), tallies)
