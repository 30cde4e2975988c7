"""What a recipe's rules will cost and record, as far as `plan` can tell with no write."""

import datetime

from corpusops.formats.curation import Curation, EvaluationSet
from corpusops.formats.file import File
from corpusops.formats.work import PlannedShard
from corpusops.recipe.model import Recipe
from corpusops.recipe.rules import rules_of
from corpusops.stages.annotate.columns import COLUMNS, column_jobs
from corpusops.stages.annotate.decontamination.sets import set_digests
from corpusops.stages.annotate.fields import kept_fields
from corpusops.stages.select.exclusion import describe_list, list_jobs
from corpusops.store.store import Store


def missing_columns(
    store: Store, recipe: Recipe, shards: list[PlannedShard]
) -> tuple[list[str], int]:
    """The fields that finished shards must be read again for, and those shards' stored bytes."""
    fields = kept_fields(recipe)
    jobs = (job for one in shards for job in column_jobs(one, one.segments or [], fields))
    pending = COLUMNS.pending(store, jobs)
    keys = {job.shard_key for job in pending}
    size = sum(one.shard.entry.size for one in shards if one.key in keys)
    return sorted({job.field for job in pending}), size


def planned_rules(store: Store, recipe: Recipe, date: datetime.date | None) -> Curation:
    """With the rules and the digests of their files, and no result."""
    lists = [describe_list(store, job) for job in list_jobs(recipe, store.login)]
    digests = set_digests(recipe, date, store.login)
    sets = {name: EvaluationSet(sha256, [], 0, 0, 0, 0) for name, sha256 in digests.items()}
    return Curation(rules_of(recipe), {}, {}, File("", "", 0), lists, sets)
