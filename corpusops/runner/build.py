"""`corpusops.build`: every stage in turn, as the DAG runs them."""

import datetime
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from corpusops.errors import CorpusOpsError
from corpusops.formats import paths
from corpusops.formats.catalog import parse_date
from corpusops.formats.work import Plan
from corpusops.recipe.loading import load_recipe
from corpusops.recipe.model import Recipe
from corpusops.runner.pool import Report, available_cores, run_workers
from corpusops.stages.account import account
from corpusops.stages.block import block
from corpusops.stages.ingest import ingest
from corpusops.stages.liveness import mark_ended, this_process
from corpusops.stages.plan import Options, Planned, holding, make_plan
from corpusops.stages.progress import Progress
from corpusops.stages.publish import BuildResult, publish
from corpusops.storage.locations import together

if TYPE_CHECKING:
    from corpusops.stages.export.steps import ExportResult

Watch = Callable[[Plan | Progress], None]


class Built(BuildResult, frozen=True):
    exports: "list[ExportResult]"


def build(
    recipe: str | os.PathLike[str],
    workers: int | None = None,
    *,
    date: str | datetime.date | None = None,
    redo: bool = False,
    watch: Watch | None = None,
) -> Built:
    """Build, publish and export a recipe's dataset, reusing all work that is still valid.

    `workers` defaults to the available cores. `watch` is given the plan, and then each worker's
    progress as it changes.
    """
    workers = available_cores() if workers is None else workers
    loaded, exports = load_recipe(recipe), []
    result = build_version(loaded, workers, date, redo, watch)
    if loaded.exports and not result.trial:
        from corpusops.runner.export import planned_exports, run_export

        exports = [run_export(one, workers) for one in planned_exports(loaded, result.version)]
    return Built(**asdict(result), exports=exports)


def build_version(
    recipe: Recipe, workers: int, date: str | datetime.date | None, redo: bool, watch: Watch | None
) -> BuildResult:
    """Every stage from plan to publish."""
    options = Options(workers, None if date is None else parse_date(date), redo)
    with cleared(make_plan(recipe, options, this_process())) as planned:
        run_stages(planned, workers, watch)
        return publish(planned.location)


def run_stages(planned: Planned, workers: int, watch: Watch | None) -> None:
    """Everything between plan and publish."""
    watch = watch or (lambda _: None)
    watch(planned.plan)
    run_workers(partial(ingest, planned.location), len(planned.plan.loads), watch)
    run_workers(partial(_block, planned.location), account(planned.location, workers), watch)


@contextmanager
def cleared(planned: Planned) -> Iterator[Planned]:
    """Remove the plan at the end. Only Airflow can come back to one, when a task is cleared."""
    store, plan = planned
    try:
        with holding(planned):
            yield planned
    finally:
        with suppress(CorpusOpsError):
            folder = store.location(paths.plan_folder(plan.id))
            together(
                store.storage,
                lambda: mark_ended(store, plan.id),
                lambda: store.storage.delete_folder(folder),
            )


def _block(location: str, worker: int, _: Report) -> None:
    block(location, worker)
