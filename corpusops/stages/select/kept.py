"""What the rules and dedup left of a group, which `percentile` and `repeat` both start from."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from corpusops.formats.curation import Verdicts, add_later_copies, reason_code
from corpusops.formats.file import File
from corpusops.spans import edges_of
from corpusops.stages.dedup.outcomes import apply_outcomes
from corpusops.stages.dedup.stages import outcomes_of
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.groups import Group, Grouped, load_verdicts
from corpusops.stages.select.judge import JUDGE
from corpusops.stages.select.rules import Rule, rule_of
from corpusops.store.store import Store


class Kept(Struct, frozen=True):
    group: Group
    verdicts: File
    outcomes: list[tuple[int, File]]
    """Of dedup, each with the place of its first document."""
    later_copies: list[File]
    firsts: list[int]
    """As `add_later_copies` takes them. Both are given only for a rule that needs them."""

    def load(self, store: Store) -> tuple[Verdicts, Verdicts, File | None]:
        """The verdicts, the same with the duplicates of all days, and the similarities."""
        verdicts = load_verdicts(store, self.verdicts)
        similarities = apply_outcomes(store, self.outcomes, verdicts)
        # Those with no share in the mix were set aside only for dedup. The mix counts them.
        aside = verdicts["reason"] == reason_code("not_sampled")
        verdicts["reason"][aside], verdicts["copies"][aside] = 0, 1
        counted = verdicts.copy() if self.later_copies else verdicts
        for file in self.later_copies:
            add_later_copies(counted, store.load(file), self.firsts)
        return verdicts, counted, similarities


def rules_by_source(planned: Planned, key: str) -> dict[str, Rule]:
    """Of the sources that have documents, and SQL for that key."""
    recipe, grouped = planned.plan.recipe, planned.read("groups", Grouped)
    names = dict.fromkeys(name for group in grouped.groups for name in group.sources)
    return {
        name: one for name in names if (one := rule_of(recipe, name, key, grouped.typings(name)))
    }


def kept_groups(planned: Planned, rules: dict[str, list[Rule]]) -> Iterator[Kept]:
    """Each with only what the rules of its sources read."""
    groups = planned.read("groups", Grouped).groups
    outcomes, judged = outcomes_of(planned), JUDGE.results(planned)
    later = [one.later_copies for _, _, one in outcomes if one.later_copies]
    sizes = [sum(one.segment.counts.documents for one in group.segments) for group in groups]
    read = dict.fromkeys(planned.plan.recipe.sources, 0)
    for place in (one for group in groups for one in group.segments):
        read[place.source] += place.segment.counts.documents
    placed: dict[int, list[tuple[int, File]]] = defaultdict(list)
    for number, part, outcome in outcomes:
        placed[number].append((part.start, outcome.file))
    for number, (group, start) in enumerate(zip(groups, edges_of(sizes), strict=False)):
        own = [rule for name in group.sources for rule in rules.get(name, [])]
        counts = later and any("duplicates" in one.expression.built_in for one in own)
        yield Kept(
            group=group.keeping(fact for one in own for fact in one.facts.values()),
            verdicts=judged[number].verdicts,
            outcomes=placed[number],
            later_copies=later if counts else [],
            firsts=(edges_of(list(read.values())) - start).tolist() if counts else [],
        )
