"""What a recipe's rules will cost and record, as far as `plan` can tell with no write."""

import datetime

from corpusops.formats.curation import Curation, EvaluationSet
from corpusops.formats.file import File
from corpusops.formats.work import PlannedShard
from corpusops.recipe.model import Recipe
from corpusops.recipe.rules import rules_of
from corpusops.signals.table import KINDS, fields_read
from corpusops.stages.annotate.decontamination.sets import set_digests
from corpusops.stages.annotate.wanted import record_signals
from corpusops.stages.facts import FACTS, fact_jobs
from corpusops.stages.select.exclusion import describe_list, list_jobs
from corpusops.store.store import Store


def missing_columns(
    store: Store, recipe: Recipe, shards: list[PlannedShard]
) -> tuple[list[str], list[PlannedShard]]:
    """The fields and scores that finished shards must be read again for, and those shards."""
    signals = {name: record_signals(recipe, name) for name in recipe.sources}
    jobs = (
        job
        for one in shards
        for job in fact_jobs(signals[one.shard.source].values(), one, one.segments or [])
    )
    pending = FACTS.pending(store, jobs)
    keys = {job.origin[0] for job in pending if isinstance(job.origin, tuple)}
    lacking = {job.signal for job in pending}
    named = (pair for own in signals.values() for pair in own.items() if pair[1] in lacking)
    scores = {name.partition(":")[2] for name, one in named if KINDS[one.kind].score}
    return sorted({*fields_read(lacking), *scores}), [one for one in shards if one.key in keys]


def planned_rules(store: Store, recipe: Recipe, date: datetime.date | None) -> Curation:
    """With the rules and the digests of their files, and no result."""
    lists = [describe_list(store, job) for job in list_jobs(recipe, store.login)]
    digests = set_digests(recipe, date, store.login)
    sets = {name: EvaluationSet(sha256, [], 0, 0, 0, 0) for name, sha256 in digests.items()}
    return Curation(rules_of(recipe), {}, {}, File("", "", 0), lists, sets)
