"""Which task deals each stage, and keeping a run's tasks in step with its plan.

A single task deals the stage after it. Where stages that fan out follow each other, all have the
same number of tasks, and the last task of one to finish deals the next.

A plan is frozen, while Airflow gives a live run the tasks of the newest DAG. So after a recipe is
edited, a run can have tasks that its plan has no use for, or lack some that it needs.
"""

from math import ceil
from secrets import token_hex
from typing import TYPE_CHECKING

from msgspec import Struct

from corpusops.airflow.buttons import CLEAR_RUN
from corpusops.errors import DatasetError, TransientError
from corpusops.formats import paths
from corpusops.recipe.model import Recipe
from corpusops.stages.pipeline import MAX_TASKS, STAGES, Stage, stages_of, task_names

if TYPE_CHECKING:
    from airflow.sdk import Context

    from corpusops.stages.plan.planned import Planned

_BYTES_PER_TOKEN = 4


class Deal(Struct, frozen=True):
    """Stored beside the plan once a stage's work is divided."""

    workers: int
    tasks: int
    """They take the workers in turn, so a task may have several or none."""
    round: str
    """New whenever a single task deals, so that the stages after a cleared one are dealt again."""


def require_tasks(context: "Context", recipe: Recipe) -> None:
    """Raises unless the run has a task for each of the recipe's stages."""
    ti = context["ti"]
    # These can have no tasks for lack of work, which Airflow may show as "removed" too.
    needed = [
        one.name for one in stages_of(recipe) if one.name not in ("ingest", "block", "export")
    ]
    states = ti.get_task_states(ti.dag_id, task_ids=needed, run_ids=[ti.run_id]).get(ti.run_id, {})
    present = {name.removesuffix("_0") for name, state in states.items() if state != "removed"}
    if missing := [name for name in needed if name not in present]:
        raise TransientError(
            f"This run needs tasks that its DAG does not have: {', '.join(missing)}. The recipe "
            "was edited just before or during the run. Airflow takes up an edit within half a "
            f"minute. If the edit took these stages away, {CLEAR_RUN}"
        )


def deal_of(context: "Context", planned: "Planned", stage: Stage) -> Deal:
    if deal := planned.find(f"deal-{stage.name}", Deal):
        return deal
    require_tasks(context, planned.plan.recipe)
    raise DatasetError(f"The stage before {stage.name} has not run to its end, so {CLEAR_RUN}")


def next_tasks(context: "Context", planned: "Planned", name: str) -> list[int]:
    """What the single task `name` returns, for the stage after it to be mapped over."""
    recipe = planned.plan.recipe
    if not (following := _mapped_after(recipe, name)):
        return []
    # If the plan has no use for this task, dealing again could take jobs from workers under way.
    if name in task_names(stages_of(recipe)):
        tasks = _tasks_for_size(planned) if _mapped_after(recipe, following.name) else None
        _deal(planned, following, tasks, token_hex(8))
    return list(range(deal_of(context, planned, following).tasks))


def deal_next_if_last(planned: "Planned", stage: Stage, deal: Deal, task: int) -> None:
    """Each task leaves its mark and then counts them, so at least one finds them all."""
    store, plan = planned
    if not (following := _mapped_after(plan.recipe, stage.name)):
        return
    marks = f"{paths.plan_folder(plan.id)}/finished/{deal.round}/{stage.name}"
    store.write(f"{marks}/{task}.json", task)
    if not {f"{marks}/{one}.json" for one in range(deal.tasks)} <= store.entries(marks).keys():
        return
    # Of several that do, the first to claim it deals. It keeps the claim through its retries.
    store.update(f"{marks}/dealer.json", lambda claim: None if claim else b"%d" % task)
    dealt = planned.find(f"deal-{following.name}", Deal)
    if store.read(f"{marks}/dealer.json", int) == task and not (
        dealt and dealt.round == deal.round
    ):
        _deal(planned, following, deal.tasks, deal.round)


def _mapped_after(recipe: Recipe, name: str) -> Stage | None:
    """The recipe's next stage after the task `name`, if it fans out."""
    following = next(
        (one for one in STAGES[task_names().index(name) :] if one.wanted(recipe)), None
    )
    return following if following and following.dealer else None


def _tasks_for_size(planned: "Planned") -> int:
    """One for about each full segment of text. Less work would not pay for starting a task."""
    from corpusops.formats.work import Account

    plan, shards = planned.plan, planned.read("account", Account).shards
    tokens = sum(one.counts.tokens for shard in shards for one in shard.segments)
    segments = ceil(tokens * _BYTES_PER_TOKEN / plan.recipe.segment_bytes)
    if plan.recipe.functions:
        # A model is slow enough to make any segment worth a task.
        segments = sum(len(shard.segments) for shard in shards)
    return min(max(segments, 1), plan.workers, MAX_TASKS)


def _deal(planned: "Planned", stage: Stage, tasks: int | None, round: str) -> None:
    """Without a number of `tasks`, there is one for each worker."""
    try:
        workers = stage.deal(planned)
    except Exception as error:
        error.add_note(f"This happened while preparing the next stage, {stage.name}.")
        raise
    planned.write({f"deal-{stage.name}": Deal(workers, tasks or workers, round)})
