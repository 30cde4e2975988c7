"""Accept covers one pass of a run, although Airflow keeps the conf of a run that is done again."""

from airflow.sdk import Context

USED_UP = "This run's Accept is used up, as it covers one version. A new run has its own."
_KEY, _OFF, _UNKNOWN = "accept", "off", "unknown"


def accepts(context: Context, switched_on: bool) -> bool:
    """Whether the switch went on since the run was last cleared, as a backfill also does."""
    state, clears = context["task_state_store"], context["dag_run"].clear_number or 0
    # Clearing the task itself wipes its state.
    since = state.get(_KEY, _UNKNOWN if clears else _OFF)
    if since == _OFF or not switched_on:
        since = clears if switched_on else _OFF
    state.set(_KEY, since)
    return since == clears
