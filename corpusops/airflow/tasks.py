"""The bodies of the tasks. Each imports its stage when it runs, so parsing a DAG stays quick."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from airflow.sdk import Context

from corpusops.airflow import xcom
from corpusops.airflow.assets import announce
from corpusops.airflow.context import log_in, task_context
from corpusops.airflow.dates import date_of_run
from corpusops.airflow.form import read_form
from corpusops.airflow.recipes import Found
from corpusops.airflow.xcom import Run
from corpusops.errors import CorpusOpsError, DatasetError, RecipeError

log = logging.getLogger("corpusops")

_PLANS = "plans"
_PLANS_KEPT = 8


def plan(found: Found) -> list[int]:
    """The one task that reads the recipe. Returns the ingest workers."""
    from corpusops.stages.plan import Options, make_plan

    with task_context() as context:
        if not (recipe := found.recipe):
            raise RecipeError(found.problem)
        dag_run = context["dag_run"]
        form = read_form(dag_run.conf)
        interval = dag_run.data_interval_start, dag_run.data_interval_end
        options = Options(
            workers=form.workers or recipe.airflow.workers,
            date=form.date or date_of_run(*interval, dag_run.run_after, recipe.dated),
            redo=form.redo,
            select=form.select or {},
            block_size=form.block_size,
            mode=form.mode,
        )
        # Unlike XCom, the state store outlasts a retry and a cleared run.
        state = context["task_state_store"]
        earlier = msgspec.convert(state.get(_PLANS, []), list[str])
        log_in(recipe.airflow.gcs_conn_id)
        for location in earlier[-1:]:
            _end(location)
        planned = make_plan(recipe, options)
        state.set(_PLANS, [*earlier[-_PLANS_KEPT:], planned.location])
        run = Run(
            planned.location,
            options.workers,
            recipe.airflow.gcs_conn_id,
            earlier,
            {**recipe.exports},
        )
        context["ti"].xcom_push(xcom.RUN, msgspec.to_builtins(run))
        made = planned.plan
        log.info(
            "Planned %d shards, %d of them finished earlier, for the date %s%s",
            *(made.shards, made.shards_reused, made.date, ", as a trial" * made.trial),
        )
        return list(range(len(made.loads)))


def ingest(worker: int) -> None:
    from corpusops.stages.ingest import ingest

    with planned_task() as (context, run):
        pusher = xcom.ProgressPusher(partial(context["ti"].xcom_push, xcom.CHECKPOINTS))
        try:
            done = ingest(run.plan, worker, pusher.report)
        except BaseException:
            with suppress(Exception):
                pusher.flush()
            raise
        pusher.flush()
        log.info("Built %d segments and reused %d", done.segments_built, done.segments_reused)


def account() -> list[int]:
    """Returns the block workers."""
    from corpusops.stages.account import account

    with planned_task() as (_, run):
        return list(range(account(run.plan, run.workers)))


def block(worker: int) -> None:
    from corpusops.stages.block import block

    with planned_task() as (_, run):
        block(run.plan, worker)


def publish() -> Any:
    """Returns the `BuildResult`, as JSON holds it."""
    from corpusops.stages.publish import publish

    with planned_task() as (context, run):
        result = publish(run.plan)
        for warning in result.warnings:
            log.warning("%s", warning)
        announce(context, run, result)
        return msgspec.to_builtins(result)


@contextmanager
def planned_task() -> Iterator[tuple[Context, Run]]:
    """The context of the tasks that work on the plan, which keeps `gc` away."""
    from corpusops.formats.work import Live
    from corpusops.stages.liveness import mark_live
    from corpusops.stages.plan import open_plan

    with task_of_run() as (context, run):
        store, made = open_plan(run.plan)
        # A cleared task brings an ended run back to life.
        mark_live(store, made.id, Live())
        yield context, run


@contextmanager
def task_of_run() -> Iterator[tuple[Context, Run]]:
    """The context of every task after `plan`."""
    with task_context() as context:
        if not (run := _run_of(context)):
            raise DatasetError("The plan task of this run has left no plan. Clear the whole run.")
        log_in(run.gcs_conn_id)
        yield context, run


def end_failed_run(context: Context) -> None:
    """Lets `gc` go ahead. A failing task cannot do this, as those beside it may still write."""
    if run := _run_of(context):
        with suppress(CorpusOpsError):
            log_in(run.gcs_conn_id)
            _end(run.plan)


def _run_of(context: Context) -> Run | None:
    value = context["ti"].xcom_pull(task_ids="plan", key=xcom.RUN)
    return msgspec.convert(value, Run) if value else None


def _end(location: str) -> None:
    from corpusops.stages.liveness import mark_ended
    from corpusops.stages.plan import open_plan

    # The mark lapses by itself, should this fail.
    with suppress(CorpusOpsError):
        store, made = open_plan(location)
        mark_ended(store, made.id)
