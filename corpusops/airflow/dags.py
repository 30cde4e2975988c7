"""One DAG for each recipe, with a task for each of its stages."""

import datetime
import os
import textwrap
from collections.abc import Callable
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
from airflow.sdk import DAG, Asset, TaskGroup, get_parsing_context, task
from msgspec.structs import replace

from corpusops.airflow import tasks
from corpusops.airflow.context import RetryIfCurable
from corpusops.airflow.form import form_fields
from corpusops.airflow.recipes import (
    BROKEN_TAG,
    TAG,
    WORKERS_VARIABLE,
    Found,
    find_recipes,
    keep_as_good,
    last_good,
    place_of,
    seems_scheduled,
)
from corpusops.airflow.schedule import schedule_of
from corpusops.errors import RecipeError, printable
from corpusops.recipe.curate import Dedup
from corpusops.recipe.model import MAX_WORKERS, Airflow, Recipe, Tokenizer
from corpusops.stages.pipeline import PLAN, STAGES, Stage, stages_of

_MIDNIGHT = datetime.time(tzinfo=datetime.UTC)
_PLAINEST = Recipe("broken", "", {}, Tokenizer(""))
"""Stands in for a recipe that has been broken from the start."""
_PLAN_DOES = "Freezes the recipe, the tokenizer and the list of shards, and deals the work."
_LONGEST_WAIT = datetime.timedelta(hours=1)


def recipe_dags(dag_file: str) -> dict[str, DAG]:
    """The DAGs of the recipes in the folder recipes/ beside `dag_file`, by their ids.

    A broken recipe gets a DAG that shows its error. An import error would take all the others
    with it, since they share one file.
    """
    folder = Path(dag_file).parent
    recipes = find_recipes(folder)
    if wanted := get_parsing_context().dag_id:
        # A task is starting. Once a run has its plan, it has no need of the recipe.
        gone = Found(folder, None, f"No recipe in {folder / 'recipes'} makes {wanted} any more.")
        recipes = {wanted: recipes.get(wanted, gone)}
    return {dag_id: _dag_or_problem(dag_id, found) for dag_id, found in recipes.items()}


def _dag_or_problem(dag_id: str, found: Found) -> DAG:
    try:
        dag = make_dag(dag_id, found)
    except (RecipeError, ValueError, OverflowError) as error:
        return make_dag(dag_id, Found(found.path, None, f"{found.path}: {error}"))
    if found.recipe and not get_parsing_context().task_id:
        keep_as_good(dag_id, found.recipe)
    return dag


def make_dag(dag_id: str, found: Found) -> DAG:
    """A task that starts finds itself here whatever the recipe now says, or fails to say."""
    recipe = found.recipe or last_good(dag_id) or _PLAINEST
    settings = recipe.airflow
    cap = max(settings.max_workers or settings.workers, int(os.environ.get(WORKERS_VARIABLE, 0)))
    first_day = settings.start_date
    schedule: Any = schedule_of(settings.schedule) if found.recipe else None
    scheduled = bool(schedule) if found.recipe else seems_scheduled(found.path)
    dag = DAG(
        dag_id,
        schedule=schedule,
        start_date=datetime.datetime.combine(first_day, _MIDNIGHT) if first_day else None,
        catchup=False,
        # With no schedule there is nothing to hold back, and a trigger should just run.
        # Airflow reads this only once, so a broken recipe must be guessed at.
        is_paused_upon_creation=None if scheduled else False,
        # A task reads the run's conf, and Airflow would copy the form for each task of the DAG.
        params={} if get_parsing_context().task_id else form_fields(recipe, cap),
        max_active_tasks=cap,
        default_args=_retrying(settings) | {TAG: msgspec.json.encode(place_of(recipe)).decode()},
        on_failure_callback=tasks.end_failed_run,
        auto_register=False,
        **_labels(dag_id, found),
    )
    with dag:
        _add_tasks(dag_id, found, recipe, cap)
    return dag


def _add_tasks(dag_id: str, found: Found, recipe: Recipe, cap: int) -> None:
    starting, pool = get_parsing_context().task_id, recipe.airflow.pool
    asset = Asset(dag_id)
    own: dict[str, dict[str, Any]] = {
        # Shared by all runs: the dates of a backfill then take turns, and reuse each other's work.
        "ingest": {"max_active_tis_per_dag": cap},
        # It reads its own events. Were that declared to the scheduler, the UI would draw a circle.
        # One at a time, or two runs could both find that a promotion has no event yet.
        "publish": {
            "outlets": [asset],
            "inlets": [asset] if starting else [],
            "max_active_tis_per_dag": 1,
        },
        "score": {"queue": queue} if (queue := recipe.airflow.score_queue) else {},
    }

    def add(name: str, does: str, body: Callable[..., Any], **options: Any) -> Any:
        return task(task_id=name, doc_md=does, **own.get(name, {}), **options)(body)

    def add_stage(stage: Stage, before: Any) -> Any:
        name, does = stage.name, stage.does
        if not stage.dealer:
            # A stage with nothing to do is skipped, and those after it still run.
            return add(name, does, lambda: tasks.single(found, stage), trigger_rule="none_failed")()
        options = {"pool": pool} if pool else {}
        mapped = add(name, does, lambda worker: tasks.work(found, stage, worker), **options)
        # The run's own DAG may have fewer stages, and so another task before this one.
        return mapped.expand(worker=list(range(MAX_WORKERS)) if starting == name else before)

    if recipe.curate.earlier:
        # Only the plan knows whether the earlier splits call for comparing documents.
        recipe = replace(recipe, curate=replace(recipe.curate, dedup=Dedup("exact")))
    last = add(PLAN, _PLAN_DOES, lambda: tasks.plan(found))()
    for group, stages in groupby(STAGES if starting else stages_of(recipe), lambda one: one.group):
        with TaskGroup(group, prefix_group_id=False) if group else nullcontext():
            for stage in stages:
                last >>= add_stage(stage, last)


def _retrying(settings: Airflow) -> dict[str, Any]:
    delay = datetime.timedelta(seconds=settings.retry_delay)
    return {
        "retries": settings.retries,
        "retry_policy": RetryIfCurable(),
        "retry_delay": delay,
        "retry_exponential_backoff": 2.0,
        "max_retry_delay": max(delay, _LONGEST_WAIT),
        "execution_timeout": settings.timeout and datetime.timedelta(seconds=settings.timeout),
    }


def _labels(dag_id: str, found: Found) -> dict[str, Any]:
    if recipe := found.recipe:
        text = printable(f"recipe: {found.path}\noutput: {recipe.output}")
        own = {"tags": {TAG}, "description": f"Tokenizes and publishes the dataset {recipe.name}."}
    else:
        text, name = printable(found.problem or ""), f"{dag_id} ({BROKEN_TAG})"
        own = {"tags": {TAG, BROKEN_TAG}, "description": text[:2000], "dag_display_name": name}
    # Indented, so that Markdown shows it as it is.
    return own | {"doc_md": textwrap.indent(text, "    ") + "\n"}
