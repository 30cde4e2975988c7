"""The curate stage: from every group's verdicts, the manifest's record of what was chosen."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from corpusops.errors import InputError
from corpusops.formats.arrays import INT
from corpusops.formats.curation import (
    Curation,
    CurationFiles,
    ExclusionList,
    MixedSource,
    Tally,
)
from corpusops.formats.file import File
from corpusops.formats.work import Curated
from corpusops.recipe.rules import rules_of
from corpusops.stages.annotate.decontamination.leaks import describe_sets
from corpusops.stages.pipeline import is_weighed
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exclusion import FrozenList
from corpusops.stages.select.groups import Decided, Grouped
from corpusops.stages.select.judge import JUDGE
from corpusops.stages.select.mix import MIX
from corpusops.stages.select.weigh import WEIGH
from corpusops.store.store import Store


def summarize(planned: Planned) -> None:
    store, recipe = planned.store, planned.plan.recipe
    grouped, judged = planned.read("groups", Grouped), JUDGE.results(planned)
    final: Sequence[Decided] = judged
    if is_weighed(recipe):
        final = MIX.results(planned) if recipe.curate.mix else WEIGH.results(planned)
    sources = {
        name: replace(_tally(final, name), nulls=_tally(judged, name).nulls)
        for name in recipe.sources
    }
    _require_documents(sum(sources.values(), Tally()))
    verdicts = [one.verdicts for one in final]
    files = CurationFiles(verdicts, [own for group in grouped.groups for own in group.columns])
    curation = Curation(
        rules=rules_of(recipe),
        sources=sources,
        columns={name: own for name, own in grouped.types.items() if own},
        files=store.put_once("curation", msgspec.json.encode(files)),
        exclusions=[
            _described(store, frozen, [one.matched[at] for one in judged])
            for at, frozen in enumerate(planned.read("lists", list[FrozenList]))
        ],
        evaluations=describe_sets(planned, (part for one in judged for part in one.found)),
        mix=planned.read("mixed", dict[str, MixedSource]) if recipe.curate.mix else {},
    )
    planned.write({"curated": Curated(curation, verdicts)})


def _tally(groups: Sequence[Decided], source: str) -> Tally:
    return sum((one.tallies[source] for one in groups if source in one.tallies), Tally())


def _require_documents(total: Tally) -> None:
    if not total.kept.documents:
        reasons = ", ".join(f"{one.documents:,} {reason}" for reason, one in total.dropped.items())
        nulls = f" `where` was null for {total.nulls:,}." * bool(total.nulls)
        raise InputError(
            f"The rules drop every document: {reasons}.{nulls} Loosen them and build again. "
            "Nothing will be tokenized a second time."
        )


def _described(store: Store, frozen: FrozenList, matched: list[File]) -> ExclusionList:
    unmatched = np.ones(frozen.entries, np.bool_)
    for file in matched:
        unmatched[np.frombuffer(store.load(file), INT)] = False
    return ExclusionList(frozen.by, frozen.file.sha256, frozen.entries, int(unmatched.sum()))
