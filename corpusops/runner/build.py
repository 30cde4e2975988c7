"""`corpusops.build`: every stage in turn, as the DAG runs them."""

import datetime
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from corpusops.errors import CorpusOpsError
from corpusops.formats import paths
from corpusops.formats.work import Plan
from corpusops.recipe.loading import load_recipe
from corpusops.runner.pool import run_workers
from corpusops.stages.ingest.large import cause_of_death
from corpusops.stages.ingest.progress import Progress
from corpusops.stages.pipeline import Stage, stages_of
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.plan.planned import Planned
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
    watch: Watch | None = None,
) -> Built:
    """Build, publish and export a recipe's dataset, reusing all work that is still valid.

    `workers` defaults to the available cores. A version that fails one of the recipe's `checks`
    raises HeldError, unless `accept` is set. `watch` is given the plan, and then each worker's
    progress as it changes.
    """
    with planning(recipe, workers, date, redo, accept) as planned:
        return built(run_stages(planned, watch))


def planning(
    recipe: str | os.PathLike[str],
    workers: int | None,
    date: str | datetime.date | None,
    redo: bool,
    accept: bool,
) -> AbstractContextManager[Planned]:
    workers = available_cores() if workers is None else workers
    options = Options(workers, None if date is None else parse_date(date), redo, accept=accept)
    return cleared(make_plan(load_recipe(recipe), options, this_process()))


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
