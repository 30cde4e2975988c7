"""Reading a DAG's runs out of Airflow's database."""

import datetime
import re
from typing import Any, TypeVar

import msgspec
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.pool import Pool
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.orm import Session

from corpusops.airflow import xcom
from corpusops.airflow.buttons import CLEAR_RUN
from corpusops.airflow.conf import read_conf
from corpusops.airflow.dates import day_of_run
from corpusops.airflow.recipes import no_pool
from corpusops.errors import UsageError
from corpusops.formats import paths
from corpusops.report.runs import STAGES, RunName, RunState, TaskState
from corpusops.stages.ingest.progress import Progress

T = TypeVar("T")

_OFFERED = 30
_STATES = {
    "success": "done",
    "running": "running",
    "failed": "failed",
    "up_for_retry": "retrying",
    "restarting": "retrying",
    "upstream_failed": "not run",
    "skipped": "skipped",
    "removed": "skipped",
}
"""Airflow's states in a page's words. All others are `waiting`."""


class _Published(msgspec.Struct):
    version: str


def recent_runs(dag_id: str, dated: bool = False) -> list[RunName]:
    """Those that are running, and then the newest. `dated` is the recipe's."""
    newest = select(DagRun).filter_by(dag_id=dag_id).order_by(DagRun.id.desc()).limit(_OFFERED)
    with create_session(scoped=False) as session:
        running = session.scalars(newest.filter_by(state="running")).all()
        rows = {row.run_id: row for row in [*running, *session.scalars(newest)]}
        return [RunName(id, _run_state(session, row), _day(row, dated)) for id, row in rows.items()]


def read_run(dag_id: str, run_id: str, dated: bool = False) -> RunState | None:
    with create_session(scoped=False) as session:
        found = session.scalar(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id))
        if found is None:
            return None
        state, values = _run_state(session, found), _xcoms(session, dag_id, run_id)
        rows = _task_rows(session, dag_id, run_id).all()
        tasks = [_task(row, values) for row in rows]
        pools = {row.pool for row in rows if row.state == "scheduled"}
        waits = [why for pool in sorted(pools) if (why := _pool_wait(session, pool))]
    started, ended = found.start_date, found.end_date
    planned = _value(values, ("plan", -1, xcom.RUN), xcom.Run)
    published = _value(values, ("publish", -1, xcom.RESULT), _Published)
    # Whoever may edit XCom chooses this location, so only the plan's id is taken from it.
    plan = planned and re.search(rf"/{paths.PLANS}/([\w-]{{1,64}})/plan\.json\Z", planned.plan)
    now = datetime.datetime.now(datetime.UTC)
    return RunState(
        id=run_id,
        state=state,
        day=_day(found, dated),
        seconds=((ended or now) - started).total_seconds() if started else None,
        started=started,
        plan=plan[1] if plan else None,
        version=published.version if published else None,
        tasks=tasks,
        trial=planned.trial if planned else [],
        waits=waits,
    )


def _run_state(session: Session, row: DagRun) -> str:
    """Airflow goes on calling a run queued or running while a pause keeps it from its tasks."""
    if row.state in ("queued", "running"):
        backfill = row.state == "queued" and row.backfill
        if session.get_one(DagModel, row.dag_id).is_paused or (backfill and backfill.is_paused):
            return "paused"
    return _state(row.state)


def _day(row: DagRun, dated: bool) -> datetime.date | None:
    try:
        chosen = read_conf(row.conf).date
    except UsageError:
        return None
    interval = row.data_interval_start, row.data_interval_end
    return chosen or day_of_run(*interval, row.run_after, dated)


def _pool_wait(session: Session, name: str) -> str | None:
    """Why a pool lets no task start, if it does not."""
    if not (pool := Pool.get_pool(name, session=session)):
        return f"{no_pool(name)} After correcting the recipe, {CLEAR_RUN}"
    if pool.open_slots(session=session) <= 0:
        return f"Tasks are waiting for the pool {name}, none of whose {pool.slots} slots is free."
    return None


def _state(state: str | None) -> str:
    return _STATES.get(state or "", "waiting")


def _task_rows(session: Session, dag_id: str, run_id: str) -> Any:
    fields = ("task_id", "map_index", "state", "try_number", "start_date", "retry_reason", "pool")
    query = select(*(getattr(TaskInstance, name).label(name) for name in fields)).where(
        TaskInstance.dag_id == dag_id,
        TaskInstance.run_id == run_id,
        TaskInstance.task_id.in_(STAGES),
    )
    return session.execute(query)


def _xcoms(session: Session, dag_id: str, run_id: str) -> dict[tuple[str, int, str], Any]:
    """By task, worker and key. Values are as they are stored: no object is made from one."""
    query = XComModel.get_many(dag_ids=dag_id, run_id=run_id, task_ids=STAGES)
    entry = query.column_descriptions[0]["entity"]
    columns = entry.task_id, entry.map_index, entry.key, entry.value, entry.timestamp
    return {tuple(row[:3]): row for row in session.execute(query.with_only_columns(*columns))}


def _value(values: dict[Any, Any], key: tuple[str, int, str], kind: type[T]) -> T | None:
    try:
        return msgspec.convert(values[key].value, kind)
    except (KeyError, msgspec.ValidationError):
        return None


def _task(row: Any, values: dict[Any, Any]) -> TaskState:
    state = _state(row.state)
    reported = (row.task_id, row.map_index, xcom.CHECKPOINTS)
    error = _value(values, (row.task_id, row.map_index, xcom.ERROR), str) or row.retry_reason
    return TaskState(
        stage=row.task_id,
        worker=row.map_index,
        state=state,
        tries=row.try_number,
        started=row.start_date,
        error=error if state in ("failed", "retrying") else None,
        progress=_value(values, reported, Progress),
        reported=values[reported].timestamp if reported in values else None,
    )
