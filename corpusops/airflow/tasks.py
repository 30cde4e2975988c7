"""The bodies of the tasks. Each imports its stage when it runs, so parsing a DAG stays quick."""

import datetime
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import msgspec
from airflow.sdk import Context
from msgspec.structs import replace

from corpusops.airflow import xcom
from corpusops.airflow.accepting import USED_UP, accepts
from corpusops.airflow.buttons import CLEAR_RUN
from corpusops.airflow.conf import read_conf, run_note, trial_changes
from corpusops.airflow.context import login_of, task_context
from corpusops.airflow.dates import day_of_run, if_over
from corpusops.airflow.recipes import Found
from corpusops.airflow.wiring import deal_next_if_last, deal_of, next_tasks, require_tasks
from corpusops.airflow.xcom import Run
from corpusops.errors import CorpusOpsError, DatasetError, HeldError, InputError, RecipeError
from corpusops.recipe.model import Airflow, Recipe
from corpusops.stages.pipeline import PLAN, Report, Stage, stages_of
from corpusops.storage.base import Login

if TYPE_CHECKING:
    from corpusops.stages.plan.planned import Planned
    from corpusops.stages.publish.result import BuildResult

log = logging.getLogger("corpusops")

_PLANS = "plans"
_PLANS_KEPT = 8


def plan(found: Found) -> list[int]:
    """The one task that builds from the recipe's file. Returns the ingest tasks."""
    from corpusops.stages.plan.freezing import Options, make_plan

    with task_context() as context:
        if not (recipe := found.recipe):
            raise RecipeError(found.problem)
        dag_run = context["dag_run"]
        conf = read_conf(dag_run.conf, backfill=dag_run.run_type == "backfill")
        interval = dag_run.data_interval_start, dag_run.data_interval_end
        options = Options(
            workers=conf.workers or recipe.airflow.workers,
            date=conf.date or if_over(day_of_run(*interval, dag_run.run_after, recipe.dated)),
            redo=conf.redo,
            select=conf.select or {},
            block_size=conf.block_size,
            mode=conf.mode,
            tokens=conf.tokens,
            accept=accepts(context, conf.accept),
            shares=conf.shares,
            tag=conf.tag,
        )
        if options.date:
            _note(context, options.date, [])
        require_tasks(context, recipe)
        # Unlike XCom, the state store outlasts a retry and a cleared run.
        state = context["task_state_store"]
        earlier = msgspec.convert(state.get(_PLANS, []), list[str])
        login = login_of(recipe.airflow.gcs_conn_id)
        for location in earlier[-1:]:
            _end(location, login)
        planned = make_plan(recipe, options, login=login)
        state.set(_PLANS, [*earlier[-_PLANS_KEPT:], planned.location])
        made = planned.plan
        tried = trial_changes(recipe, made.recipe) if made.trial else []
        changes = [xcom.clipped(one, 600) for one in tried[:10]]
        run = Run(planned.location, recipe.airflow.gcs_conn_id, earlier, _digest(recipe), changes)
        context["ti"].xcom_push(xcom.RUN, msgspec.to_builtins(run))
        if changes:
            _note(context, options.date, changes)
        log.info(
            "Planned %d shards, %d of them finished earlier, for the date %s%s",
            *(made.shards, made.shards_reused, made.date, ", as a trial" * made.trial),
        )
        if pool := recipe.airflow.pool:
            log.info("Ingest now waits for a slot in the pool %s, which must exist.", pool)
        return next_tasks(context, planned, PLAN)


def _note(context: Context, day: datetime.date | None, changes: list[str]) -> None:
    """Label the run, since Airflow names it by when it was due. On 3.3.1 no task can."""
    if update := getattr(context["ti"], "update_dagrun_note", None):
        update(run_note(day, changes))


def _digest(recipe: Recipe) -> str:
    """Of all that a plan freezes."""
    return sha256(msgspec.json.encode(replace(recipe, airflow=Airflow()))).hexdigest()


def work(found: Found, stage: Stage, task: int) -> int:
    """Returns its own number, so that a stage mapped over this one has as many tasks."""
    with _planned_task(found) as (context, _, planned):
        if stage.wanted(planned.plan.recipe):
            deal = deal_of(context, planned, stage)
            for worker in (one for one in range(deal.workers) if one % deal.tasks == task):
                if stage.name == "ingest":
                    _ingest(context, partial(stage.run, planned, worker))
                else:
                    stage.run(planned, worker, lambda _: None)
            deal_next_if_last(planned, stage, deal, task)
        return task


def _ingest(context: Context, run: Callable[[Report], Any]) -> None:
    pusher = xcom.ProgressPusher(partial(context["ti"].xcom_push, xcom.CHECKPOINTS))
    try:
        done = run(pusher.report)
    except BaseException:
        with suppress(Exception):
            pusher.flush()
        raise
    pusher.flush()
    log.info("Built %d segments and reused %d", done.segments_built, done.segments_reused)


def single(found: Found, stage: Stage) -> Any:
    """Returns the stage's result as JSON holds it, or else the next stage's tasks."""
    with _planned_task(found) as (context, run, planned):
        recipe, written = planned.plan.recipe, planned.plan.written
        # A trial that takes its recipe's held-out splits needs stages that a plain DAG lacks.
        plain = (
            written.recipe if written and recipe.curated and not written.recipe.curated else None
        )
        require_tasks(context, plain or recipe)
        result = stage.run(planned) if stage.wanted(planned.plan.recipe) else None
        if plain and stage.name == "account":
            lacking = [one for one in stages_of(recipe) if not one.wanted(plain)]
            for one in lacking:
                _run_here(planned, one)
            return next_tasks(context, planned, lacking[-1].name)
        if result is None:
            return next_tasks(context, planned, stage.name)
        if stage.name == "publish":
            result = _published(context, run, planned, result)
        elif stage.name == "finish_exports":
            for one in result:
                print(f"The {one.format} export is complete. For the trainer:\n{one.configuration}")
            # It names every file, which is too much for XCom.
            result = [replace(one, configuration="") for one in result]
        return msgspec.to_builtins(result)


def _run_here(planned: "Planned", stage: Stage) -> None:
    if not stage.dealer:
        stage.run(planned)
    for worker in range(stage.deal(planned) if stage.dealer else 0):
        stage.run(planned, worker, lambda _: None)


def _published(
    context: Context, run: Run, planned: "Planned", result: "BuildResult"
) -> "BuildResult":
    """Tells of the result. Returns as much of it as suits XCom."""
    from corpusops.airflow.assets import announce

    for warning in [*result.warnings, *(f"Accepted: {one}" for one in result.accepted)]:
        log.warning("%s", warning)
    announce(context, run, planned)
    if (short := xcom.shortened(result)) != result:
        planned.write({xcom.WHOLE_RESULT: result})
    return short


@contextmanager
def _planned_task(found: Found) -> Iterator[tuple[Context, Run, "Planned"]]:
    """The context of every task after `plan`. It keeps `gc` away."""
    from corpusops.formats.work import Live
    from corpusops.stages.plan.planned import open_plan
    from corpusops.store.liveness import mark_live

    with task_context() as context:
        if not (run := _run_of(context)):
            raise DatasetError(f"The plan task has left no plan, so {CLEAR_RUN}")
        code = found.recipe.code if found.recipe else ()
        planned = open_plan(run.plan, login_of(run.gcs_conn_id), code)
        # A cleared task brings an ended run back to life.
        mark_live(planned.store, planned.plan.id, Live())
        try:
            yield context, run, planned
        except (InputError, HeldError) as error:
            if context["ti"].try_number > 1:
                from corpusops.airflow.outdated import refuse_if_outdated

                edited = found.recipe and run.recipe not in (None, _digest(found.recipe))
                refuse_if_outdated(planned, bool(edited))
            if isinstance(error, HeldError) and (context["dag_run"].conf or {}).get("accept"):
                raise HeldError(f"{error}\n{USED_UP}", error.version) from None
            raise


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
