"""The bodies of the tasks. Each imports its stage when it runs, so parsing a DAG stays quick."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from airflow.sdk import Context
from msgspec.structs import replace

from corpusops.airflow import xcom
from corpusops.airflow.assets import announce
from corpusops.airflow.context import login_of, task_context
from corpusops.airflow.dates import date_of_run
from corpusops.airflow.form import read_form
from corpusops.airflow.recipes import Found
from corpusops.airflow.xcom import Run
from corpusops.errors import CorpusOpsError, DatasetError, RecipeError
from corpusops.stages.pipeline import PLAN, Stage, stages_of
from corpusops.storage.base import Login

if TYPE_CHECKING:
    from corpusops.stages.plan.planned import Planned

log = logging.getLogger("corpusops")

_PLANS = "plans"
_PLANS_KEPT = 8


def plan(found: Found) -> list[int]:
    """The one task that reads the recipe. Returns the ingest workers."""
    from corpusops.stages.plan.freezing import Options, make_plan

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
        login = login_of(recipe.airflow.gcs_conn_id)
        for location in earlier[-1:]:
            _end(location, login)
        planned = make_plan(recipe, options, login=login)
        state.set(_PLANS, [*earlier[-_PLANS_KEPT:], planned.location])
        run = Run(planned.location, recipe.airflow.gcs_conn_id, earlier)
        context["ti"].xcom_push(xcom.RUN, msgspec.to_builtins(run))
        made = planned.plan
        log.info(
            "Planned %d shards, %d of them finished earlier, for the date %s%s",
            *(made.shards, made.shards_reused, made.date, ", as a trial" * made.trial),
        )
        return _next_workers(planned, PLAN)


def deal(stage: Stage) -> list[int]:
    """Returns the stage's workers."""
    with _planned_task() as (_, _, planned):
        return list(range(stage.deal(planned))) if stage.wanted(planned.plan.recipe) else []


def work(stage: Stage, worker: int) -> None:
    with _planned_task() as (context, _, planned):
        if stage.name != "ingest":
            stage.run(planned, worker, lambda _: None)
            return
        pusher = xcom.ProgressPusher(partial(context["ti"].xcom_push, xcom.CHECKPOINTS))
        try:
            done = stage.run(planned, worker, pusher.report)
        except BaseException:
            with suppress(Exception):
                pusher.flush()
            raise
        pusher.flush()
        log.info("Built %d segments and reused %d", done.segments_built, done.segments_reused)


def single(stage: Stage) -> Any:
    """Returns the stage's result as JSON holds it, or else the next stage's workers."""
    with _planned_task() as (context, run, planned):
        if not stage.wanted(planned.plan.recipe):
            return []
        result = stage.run(planned)
        if stage.name == "publish":
            for warning in result.warnings:
                log.warning("%s", warning)
            announce(context, run, planned.store, result)
        elif stage.name == "finish_exports":
            for one in result:
                print(f"The {one.format} export is complete. For the trainer:\n{one.configuration}")
            # It names every file, which is too much for XCom.
            result = [replace(one, configuration="") for one in result]
        return _next_workers(planned, stage.name) if result is None else msgspec.to_builtins(result)


def _next_workers(planned: "Planned", name: str) -> list[int]:
    stages = stages_of(planned.plan.recipe)
    following = stages[[PLAN, *(stage.name for stage in stages)].index(name)]
    return list(range(following.deal(planned)))


@contextmanager
def _planned_task() -> Iterator[tuple[Context, Run, "Planned"]]:
    """The context of every task after `plan`. It keeps `gc` away."""
    from corpusops.formats.work import Live
    from corpusops.stages.plan.planned import open_plan
    from corpusops.store.liveness import mark_live

    with task_context() as context:
        if not (run := _run_of(context)):
            raise DatasetError("The plan task of this run has left no plan. Clear the whole run.")
        planned = open_plan(run.plan, login_of(run.gcs_conn_id))
        # A cleared task brings an ended run back to life.
        mark_live(planned.store, planned.plan.id, Live())
        yield context, run, planned


def end_failed_run(context: Context) -> None:
    """Lets `gc` go ahead. A failing task cannot do this, as those beside it may still write."""
    if run := _run_of(context):
        with suppress(CorpusOpsError):
            _end(run.plan, login_of(run.gcs_conn_id))


def _run_of(context: Context) -> Run | None:
    value = context["ti"].xcom_pull(task_ids=PLAN, key=xcom.RUN)
    return msgspec.convert(value, Run) if value else None


def _end(location: str, login: Login) -> None:
    from corpusops.stages.plan.planned import open_plan
    from corpusops.store.liveness import mark_ended

    # The mark lapses by itself, should this fail.
    with suppress(CorpusOpsError):
        store, made = open_plan(location, login)
        mark_ended(store, made.id)
