"""The curate stage: from every group's verdicts, the manifest's record of what was chosen."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from corpusops.errors import InputError
from corpusops.formats.curation import (
    Curation,
    CurationFiles,
    Stratum,
    Tally,
)
from corpusops.formats.file import File
from corpusops.formats.work import Curated
from corpusops.recipe.model import Recipe
from corpusops.recipe.rules import rules_of
from corpusops.stages.annotate.decontamination.leaks import describe_sets
from corpusops.stages.annotate.wanted import field_name, kept_fields
from corpusops.stages.dedup.order import shard_order
from corpusops.stages.dedup.stages import outcomes_of
from corpusops.stages.pipeline import needs_repeat
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.exclusion import FrozenList
from corpusops.stages.select.filtering import FILTER
from corpusops.stages.select.groups import Decided, Grouped
from corpusops.stages.select.matches import describe_matches
from corpusops.stages.select.mix import MIX
from corpusops.stages.select.repeat import REPEAT
from corpusops.tables.members import members
from corpusops.tables.stored import Typing
from corpusops.tables.types import stored_type


def summarize(planned: Planned) -> None:
    recipe = planned.plan.recipe
    grouped, filtered = planned.read("groups", Grouped), FILTER.results(planned)
    final: Sequence[Decided] = filtered
    if needs_repeat(recipe):
        final = MIX.results(planned) if recipe.curate.mix else REPEAT.results(planned)
    sources = {
        name: replace(_tally(final, name), nulls=_tally(filtered, name).nulls)
        for name in recipe.sources
    }
    exclusions = [
        describe_matches(planned, at, frozen, [one.matched[at] for one in filtered])
        for at, frozen in enumerate(planned.read("lists", list[FrozenList]))
    ]
    _require_documents(sum(sources.values(), Tally()))
    verdicts = [one.verdicts for one in final]
    if not (recipe.has_rules or any(one.dropped for one in sources.values())):
        planned.write({"curated": []})
        return
    files, types = _files(recipe, grouped, verdicts)
    if any(spans := [one.leak_spans for one in filtered]):
        files = replace(files, leak_spans=spans)
    outcomes, lost_to = outcomes_of(planned), defaultdict[str, Counter[str]](Counter)
    if any(outcome.lost_to for _, _, outcome in outcomes):
        order = shard_order(planned)
        files = replace(
            files,
            similarities=[one.similarities for one in REPEAT.results(planned)],
            later_copies=[one.later_copies for _, _, one in outcomes if one.later_copies],
            shard_order=order if order != sorted(order) else [],
        )
        files = files if any(files.similarities) else replace(files, similarities=[])
    for _, part, outcome in outcomes:
        for twins, tokens in outcome.lost_to.items():
            if twins != part.source:
                lost_to[part.source][twins] += tokens
    curation = Curation(
        rules=rules_of(recipe),
        sources=sources,
        columns=types,
        files=planned.put("curation", msgspec.json.encode(files)),
        exclusions=exclusions,
        evaluations=describe_sets(
            planned, (part for one in filtered for part in one.contamination)
        ),
        mix=planned.read("mixed", dict[str, Stratum]) if recipe.curate.mix else {},
        unscored=grouped.unscored,
        lost_to={name: dict(own) for name, own in lost_to.items()},
    )
    planned.write({"curated": [Curated(curation, verdicts, files.features)]})


def _files(
    recipe: Recipe, grouped: Grouped, verdicts: list[File]
) -> tuple[CurationFiles, dict[str, dict[str, str]]]:
    """With the names of the columns' types. A version holds only fields and scores."""
    kept: dict[str, list[str]] = {}
    scores: dict[str, dict[str, bytes]] = {}
    types: dict[str, dict[str, pa.DataType]] = defaultdict(dict)
    for name, source in recipe.sources.items():
        typings = grouped.typings(name)
        fields = [one for one in kept_fields(recipe, name) if not source.score_of(one)]
        kept[name] = [*fields, *source.scores]
        for one in kept[name]:
            kind = typings.get(field_name(one), Typing()).type
            own = members(one, kind) if one in source.scores else {one: kind}
            if one in source.scores:
                scores.setdefault(name, {})[one] = stored_type(kind)
            types[name] |= {k: typings.get(field_name(k), Typing(own[k])).type for k in own}
    columns = [
        {field: facts[field_name(field)] for field in kept[place.source] if facts}
        for group in grouped.groups
        for place, facts in zip(group.segments, group.facts, strict=True)
    ]
    stored = {source: {k: stored_type(v) for k, v in own.items()} for source, own in types.items()}
    names = {source: {k: str(v) for k, v in own.items()} for source, own in types.items()}
    return CurationFiles(verdicts, columns, stored, scores=scores), names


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
