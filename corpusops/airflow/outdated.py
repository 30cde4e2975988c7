"""Noticing that a cleared task fails on input that has been fixed since its run was planned."""

from corpusops.airflow.buttons import CLEAR_RUN
from corpusops.errors import CorpusOpsError, InputError, first_few
from corpusops.formats import paths
from corpusops.formats.work import PlannedShard, Stopped
from corpusops.inputs.listing.sources import list_shards
from corpusops.recipe.curate import EARLIER
from corpusops.stages.plan.planned import Planned

_CURE = f"Clearing a task keeps the old plan. To take up the change, {CLEAR_RUN}"


def refuse_if_outdated(planned: Planned, recipe_edited: bool) -> None:
    """Raises InputError if the recipe or a shard is no longer what the plan holds."""
    changes = ["the recipe"] if recipe_edited else _changed_shards(planned)
    if not changes:
        return
    store, plan = planned
    # Its rejected lines may be fixed, so nothing should go on showing them.
    if (stopped := store.find_cached(paths.STOPPED, Stopped)) and stopped.plan == plan.id:
        store.delete(paths.STOPPED)
    raise InputError(f"Changed since this run was planned:{first_few(changes)}\n{_CURE}") from None


def _changed_shards(planned: Planned) -> list[str]:
    """The locations of those that were changed, added or removed."""
    store, plan = planned
    then = [one.shard for one in planned.read("shards", list[PlannedShard])]
    then = [one for one in then if not one.source.endswith(EARLIER)]
    try:
        now = [
            shard
            for name, source in plan.recipe.sources.items()
            if not name.endswith(EARLIER)
            for shard in list_shards(name, source, plan.date, plan.recipe, store.login)
        ]
    except CorpusOpsError as error:
        return [f"the sources: {error}"]
    old, new = ({(one.entry.location, one.entry.identity) for one in both} for both in (then, now))
    return sorted({location for location, _ in old ^ new})
