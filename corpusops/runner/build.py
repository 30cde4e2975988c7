"""`corpusops.build`: every stage in turn, as the DAG runs them."""

import datetime
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from corpusops.errors import CorpusOpsError
from corpusops.formats import paths
from corpusops.formats.work import Plan
from corpusops.inputs.listing.days import run_date
from corpusops.recipe.loading import load_recipe
from corpusops.runner.pool import run_workers
from corpusops.stages.ingest.large import cause_of_death
from corpusops.stages.ingest.progress import Progress
from corpusops.stages.pipeline import Stage, stages_of
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.plan.planned import Planned
from corpusops.stages.plan.trials import check_trial, holding_out, needs_held_out
from corpusops.stages.publish.result import BuildResult
from corpusops.storage.cores import available_cores
from corpusops.store.catalog import parse_date
from corpusops.store.liveness import mark_ended, this_process

if TYPE_CHECKING:
    from corpusops.stages.export.steps import ExportResult

Watch = Callable[[Plan | Progress], None]


class Built(BuildResult, frozen=True, kw_only=True):
    exports: "list[ExportResult]"


def build(
    recipe: str | os.PathLike[str],
    workers: int | None = None,
    *,
    date: str | datetime.date | None = None,
    redo: bool = False,
    accept: bool = False,
    overrides: Mapping[str, Any] | None = None,
    tag: str | None = None,
    watch: Watch | None = None,
) -> Built:
    """Build, publish and export a recipe's dataset, reusing all work that is still valid.

    `workers` defaults to the available cores. A version that fails one of the recipe's `checks`
    raises HeldError, unless `accept` is set. `watch` is given the plan, and then each worker's
    progress as it changes.

    `overrides` sets the recipe's keys by dotted name, which makes a trial. `tag` names the version.
    """
    with planning(recipe, workers, date, redo, accept, overrides, tag, watch) as planned:
        return built(run_stages(planned, watch))


def planning(
    path: str | os.PathLike[str],
    workers: int | None,
    date: str | datetime.date | None,
    redo: bool,
    accept: bool,
    overrides: Mapping[str, Any] | None = None,
    tag: str | None = None,
    watch: Watch | None = None,
) -> AbstractContextManager[Planned]:
    """A trial that could hold out other documents than its recipe builds that recipe first.

    No published version will do, since the recipe, its shards or its lists may have changed.
    """
    recipe, workers = load_recipe(path), available_cores() if workers is None else workers
    day = run_date(recipe, None if date is None else parse_date(date))
    options = Options(workers, day, redo, accept=accept, tag=tag)
    if overrides:
        tried = load_recipe(path, overrides)
        check_trial(recipe, tried, overrides)
        if needs_held_out(recipe, tried, overrides):
            plain = replace(options, trial=True, tag=None)
            with cleared(make_plan(recipe, plain, this_process())) as planned:
                own = run_stages(planned, watch, before="plan_exports")["publish"]
            tried = holding_out(tried, own.version)
        options = replace(options, overrides=dict(overrides), tried=tried)
    return cleared(make_plan(recipe, options, this_process()))


def run_stages(
    planned: Planned, watch: Watch | None = None, before: str | None = None, apart: bool = False
) -> dict[str, Any]:
    """The recipe's stages, up to the one named `before`. Returns what each gave.

    With `apart`, even a single ingest worker gets a process of its own.
    """
    if watch:
        watch(planned.plan)
    stages = stages_of(planned.plan.recipe, before)
    return {stage.name: run_stage(planned, stage, watch, apart) for stage in stages}


def run_stage(
    planned: Planned, stage: Stage, watch: Watch | None = None, apart: bool = False
) -> Any:
    if not stage.dealer:
        return stage.run(planned)
    task, workers = partial(stage.run, planned), stage.deal(planned)
    for library in stage.loads(planned.plan.recipe) if workers and stage.loads else ():
        import_module(library)
    if stage.name == "ingest":
        died = partial(cause_of_death, planned)
        run_workers(task, workers, watch or (lambda _: None), died, apart)
    else:
        # A model's threads and its GPU would not survive the forks of later stages.
        run_workers(task, workers, lambda _: None, apart=stage.name == "score")
    return None


def built(results: dict[str, Any]) -> Built:
    return Built(**asdict(results["publish"]), exports=results.get("finish_exports", []))


@contextmanager
def cleared(planned: Planned) -> Iterator[Planned]:
    """Remove the plan at the end. Only Airflow can come back to one, when a task is cleared."""
    store, plan = planned
    try:
        yield planned
    finally:
        with suppress(CorpusOpsError):
            mark_ended(store, plan.id)
            store.delete_folder(paths.plan_folder(plan.id))
