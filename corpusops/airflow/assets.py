"""The asset event, which a dataset's DAG emits once each time that it moves `latest`."""

from typing import TYPE_CHECKING, Any

import msgspec
from airflow.sdk import Asset, Context

from corpusops.airflow.xcom import Run
from corpusops.formats import paths
from corpusops.formats.publication import Pointer

if TYPE_CHECKING:
    from corpusops.stages.publish.result import BuildResult
    from corpusops.store.store import Store

_FIELDS = ("name", "location", "version", "date", "shards", "documents", "tokens", "splits", "plan")


def announce(context: Context, run: Run, store: "Store", result: "BuildResult") -> None:
    """Have the task emit its asset's event when it succeeds, if that is owed, and else none.

    Airflow stores an event together with the task's success, so its own events say exactly which
    moves it has told of: a cleared task finds its event, and a retried one does not.
    """
    task: Any = context["task"]
    asset = Asset(task.dag_id)
    mover = _mover(run, store, result)
    if mover and not context["inlet_events"][asset].extra("plan", mover):
        values = msgspec.to_builtins(result) | {"plan": mover}
        context["outlet_events"][asset].extra = {key: values[key] for key in _FIELDS}
    else:
        task.outlets = []


def _mover(run: Run, store: "Store", result: "BuildResult") -> str | None:
    """The plan of this run that made `latest` what it is, if one did."""
    latest = store.find_cached(paths.LATEST, Pointer)
    if latest is None or latest.version != result.version:
        return None
    moved_here = store.location(paths.plan(latest.moved_by)) in (run.plan, *run.earlier_plans)
    return latest.moved_by if moved_here else None
