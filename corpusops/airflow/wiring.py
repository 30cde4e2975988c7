"""Keeping a run's tasks in step with its plan.

A plan is frozen, while Airflow gives a live run the tasks of the newest DAG. So after a recipe is
edited, a run can have tasks that its plan has no use for, or lack some that it needs.
"""

from typing import TYPE_CHECKING

from airflow.sdk import Context

from corpusops.airflow.buttons import CLEAR_RUN
from corpusops.errors import TransientError
from corpusops.recipe.model import Recipe
from corpusops.stages.pipeline import PLAN, STAGES, stages_of

if TYPE_CHECKING:
    from corpusops.stages.plan.planned import Planned


def require_tasks(context: Context, recipe: Recipe) -> None:
    """Raises unless the run has a task for each of the recipe's stages."""
    ti = context["ti"]
    # A mapped task with no work can be "removed" too, so the task that deals to it stands for it.
    names = (one.dealing_task if one.dealer else one.name for one in stages_of(recipe))
    needed = [name for name in names if name]
    states = ti.get_task_states(ti.dag_id, task_ids=needed, run_ids=[ti.run_id]).get(ti.run_id, {})
    if missing := [name for name in needed if states.get(name, "removed") == "removed"]:
        raise TransientError(
            f"This run needs tasks that its DAG does not have: {', '.join(missing)}. The recipe "
            "was edited just before or during the run. Airflow takes up an edit within half a "
            f"minute. If the edit took these stages away, {CLEAR_RUN}"
        )


def next_workers(context: Context, planned: "Planned", name: str) -> list[int]:
    """What the task `name` returns, for the stage after it to be mapped over."""
    recipe = planned.plan.recipe
    done = [PLAN, *(one.name for one in STAGES)].index(name)
    following = next((one for one in STAGES[done:] if one.wanted(recipe)), None)
    if not following or not following.dealer or following.dealing_task:
        return []
    dealer = [PLAN, *(one.name for one in STAGES[:done] if one.wanted(recipe))][-1]
    if dealer == name:
        return list(range(following.deal(planned)))
    # The plan has no use for this task. Dealing again could take jobs from workers under way.
    return list(context["ti"].xcom_pull(task_ids=dealer))
