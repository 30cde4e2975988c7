"""The page of a build: how far it has come, and what stopped it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from corpusops.errors import counted, merge_messages
from corpusops.formats import paths
from corpusops.formats.publication import Hold, refused
from corpusops.formats.work import Plan, Stopped
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.runs import STAGES, RunName, RunState, later_stage, pace_of
from corpusops.report.shards import locations_of, shards_of
from corpusops.report.version import REJECTS_LISTED
from corpusops.store.catalog import lost_name
from corpusops.store.holds import holds
from corpusops.store.names import current, lost_names
from corpusops.store.rejects import first_rejects
from corpusops.store.store import Store

WORKERS = 16
_ERROR_LINES = 500


def build_page(
    store: Store | None,
    run: RunState,
    others: Sequence[RunName] = (),
    page: int = 1,
    workers_page: int = 1,
    problem: str | None = None,
) -> str:
    """`others` are the runs to offer, this one among them.

    `problem` is what is wrong with the recipe, which may leave the `store` unknown.
    """
    plan = store.find_cached(paths.plan(run.plan), Plan) if store and run.plan else None
    stored: dict[str, Any] = {"shards": None, "stopped": None}
    if store and plan:
        stored["shards"], stored["tally"] = shards_of(store, plan, run, page)
        last = None if run.version else store.find_cached(paths.STOPPED, Stopped)
        if last and last.plan == plan.id:
            stored |= _rejects(store, last) | {"locations": locations_of(store, plan)}
    held = holds(store).values() if store and run.plan and run.state == "failed" else []
    hold = next((one for one in held if one.plan == run.plan), None)
    released = _released(run, held) if store and plan and not hold else None
    # The rejects say all that the error of `account` would, and a hold all that of `publish`.
    told = {"account": stored["stopped"], "publish": hold or released}
    stages = [stage for stage in STAGES if not told.get(stage)]
    return render(
        "build.html",
        store=store,
        hold=hold,
        released=released,
        refused=store and run.version and run.version in refused([current(store, "latest")]),
        run=run,
        others=others,
        plan=plan,
        pace=pace_of(run, plan.loads if plan else []),
        later=later_stage(store, plan, run) if store and plan and run.live else None,
        errors={stage: lines for stage in stages if (lines := _error_lines(run, stage))},
        workers=part_of(
            sorted(run.workers, key=lambda w: (w.rank, w.worker)), workers_page, WORKERS
        ),
        problem=problem,
        **stored,
    )


def empty_page(store: Store, view: str = "build") -> str:
    """For a dataset with no run to show. `corpusops build` may still have been stopped on it."""
    published = store.stat(paths.LATEST) is not None
    if not published and "latest" in lost_names(store):
        raise lost_name(store, "latest")
    stopped = store.find_cached(paths.STOPPED, Stopped)
    return render(
        "empty.html",
        view=view,
        store=store,
        hold=None if published else next(iter(holds(store).values()), None),
        published=published,
        **_rejects(store, stopped),
    )


def stopped_page(store: Store) -> str:
    """The last build that rejects kept from publishing, whatever ran it."""
    return render("stopped.html", **_rejects(store, store.find_cached(paths.STOPPED, Stopped)))


def _released(run: RunState, held: Iterable[Hold]) -> str | None:
    """The version that a run held, if it is held no longer. Only the run's error still names it."""
    named = re.match(r"Version (\w{16})\b.* is held", "".join(_error_lines(run, "publish")[:1]))
    return named[1] if named and all(one.version != named[1] for one in held) else None


def _rejects(store: Store, stopped: Stopped | None) -> dict[str, Any]:
    listed = first_rejects(store, stopped.shards if stopped else [], REJECTS_LISTED)
    return {"stopped": stopped, "rejects": listed}


def _error_lines(run: RunState, stage: str) -> list[str]:
    own = (task.error for task in run.tasks if task.stage == stage and task.error)
    lines = merge_messages(own).split("\n")
    if (more := len(lines) - _ERROR_LINES) > 0:
        return [*lines[:_ERROR_LINES], f"The tasks' logs have {counted(more, 'more line')}."]
    return lines if any(lines) else []
