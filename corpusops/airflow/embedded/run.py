"""One run of a recipe's DAG on the embedded Airflow, followed to its end."""

import datetime
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from corpusops.airflow import xcom
from corpusops.airflow.embedded.client import AirflowError, DagRun
from corpusops.airflow.embedded.home import DAG_FILE, Home
from corpusops.airflow.embedded.server import Server, borrowed, room_for
from corpusops.airflow.recipes import BROKEN_TAG, WORKERS_VARIABLE, dag_id_of, no_pool
from corpusops.errors import CorpusOpsError, RecipeError, merge_messages
from corpusops.inputs.listing.days import run_date
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import Built, Watch, built
from corpusops.stages.export.steps import ExportResult
from corpusops.stages.ingest.progress import Progress
from corpusops.stages.plan.freezing import check_workers
from corpusops.stages.plan.planned import Planned, open_plan
from corpusops.stages.publish.result import BuildResult
from corpusops.storage.cores import available_cores
from corpusops.store.catalog import parse_date
from corpusops.store.liveness import mark_ended

Note = Callable[[str], None]

_ONE_RUN = {
    # Neither the clock nor an asset starts a run, even of a DAG that was unpaused in the UI.
    "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "false",
    # Someone is waiting at a terminal.
    "AIRFLOW__CORE__MAX_TASK_RETRY_DELAY": "2",
}
_PARSE_SECONDS = 180
_POLL_SECONDS = 0.2
_LOOK_SECONDS = 1
_TASKS_PER_CORE = 4


def run_recipe(
    file: str,
    workers: int | None,
    date: str | None,
    redo: bool,
    accept: bool,
    watch: Watch,
    note: Note,
) -> Built:
    """As `corpusops.build`, with `workers` defaulting to the recipe's `airflow.workers`."""
    recipe = load_recipe(file)
    day = run_date(recipe, parse_date(date)) if date else None
    if workers:
        check_workers(workers)
    path = Path(os.path.abspath(os.path.expanduser(file)))
    home = Home.of_recipe(path)
    home.link(path, recipe.name)
    asked = time.time()
    slots = min(workers or recipe.airflow.workers, _TASKS_PER_CORE * available_cores())
    env = _ONE_RUN | room_for(slots) | {WORKERS_VARIABLE: str(workers or 0)}
    with borrowed(home, env, note) as server:
        dag = _parsed(server, dag_id_of(recipe.name), asked)
        if (pool := recipe.airflow.pool) and not server.client.find(f"/pools/{quote(pool, '')}"):
            raise RecipeError(f"{path}: {no_pool(pool)}")
        # Draining runs a paused DAG without its schedule, and then pauses it again.
        run = server.client.trigger(
            dag["dag_id"],
            {"workers": workers, "date": day and day.isoformat(), "redo": redo, "accept": accept},
            drain_dag=dag["scheduling_state"] != "active",
        )
        note(f"Running {run.dag_id}, as {run.run_id}.")
        return _Follower(server, run, watch, note).result()


def _parsed(server: Server, dag_id: str, since: float) -> Any:
    client, deadline = server.client, time.monotonic() + _PARSE_SECONDS
    if server.session is None:
        client.parse_again()
    while not (dag := client.parsed_dag(dag_id, since)):
        for error in client.call("GET", "/importErrors")["import_errors"]:
            fresh = datetime.datetime.fromisoformat(error["timestamp"]).timestamp() >= since
            if fresh and error["filename"] == DAG_FILE:
                cause = error["stack_trace"].strip().rpartition("\n")[2]
                raise AirflowError(f"Airflow cannot load {server.home.dags / DAG_FILE}: {cause}")
        if time.monotonic() > deadline:
            raise AirflowError(f"Airflow has not found the DAG {dag_id} in {server.home.dags}.")
        time.sleep(_POLL_SECONDS)
    if any(tag["name"] == BROKEN_TAG for tag in dag["tags"]):
        raise RecipeError(dag["description"])
    return dag


class _Follower:
    """Tells what a run's tasks are doing, from their states and their XCom."""

    def __init__(self, server: Server, run: DagRun, watch: Watch, note: Note) -> None:
        self._server, self._run, self._watch, self._note = server, run, watch, note
        self._planned: Planned | None = None
        self._tries: dict[str, int] = {}
        """The last try of each task that has been told of."""
        self._finished: set[str] = set()

    def result(self) -> Built:
        try:
            state = self._wait()
        except (KeyboardInterrupt, SystemExit):
            # Or the next Airflow in this home would take the run up again.
            with suppress(CorpusOpsError):
                self._run.mark_failed()
                self._end_plan()
            raise
        if state == "success" and (value := self._run.xcom("publish", xcom.RESULT)):
            exports = self._run.xcom("finish_exports", xcom.RESULT) or []
            done = msgspec.convert(exports, list[ExportResult])
            return built({"publish": self._whole(value), "finish_exports": done})
        # The DAG's own callback would come too late, as this Airflow is about to stop.
        self._end_plan()
        messages = [self._failure(task) for task in self._run.tasks(state="failed")]
        raise CorpusOpsError(merge_messages(messages) or "The run was ended from outside.")

    def _whole(self, value: Any) -> BuildResult:
        if planned := self._plan():
            with suppress(CorpusOpsError):
                return planned.read(xcom.WHOLE_RESULT, BuildResult)
        return msgspec.convert(value, BuildResult)

    def _wait(self) -> str:
        due = 0.0
        while (state := self._run.state()) in ("queued", "running"):
            if time.monotonic() >= due:
                self._look()
                due = time.monotonic() + _LOOK_SECONDS
            time.sleep(_POLL_SECONDS)
        self._look()
        return state

    def _look(self) -> None:
        for task in self._run.tasks(state=["running", "up_for_retry", "success", "failed"]):
            name = _name(task)
            # By number, since a whole wait for a retry can pass between two looks.
            for failed in range(self._tries.get(name, 1), task["try_number"]):
                self._note(_retry_note(task, self._run.past_try(task, failed)))
                self._tries[name] = failed + 1
            if task["state"] not in ("running", "success") or name in self._finished:
                continue
            if task["state"] == "success":
                self._finished.add(name)
            if task["task_id"] == "ingest" and self._plan():
                value = self._run.xcom("ingest", xcom.CHECKPOINTS, task["map_index"])
                if value:
                    self._watch(msgspec.convert(value, Progress))

    def _plan(self) -> Planned | None:
        if not self._planned and (value := self._run.xcom("plan", xcom.RUN)):
            # The tasks may have a connection to the output that this process lacks.
            with suppress(CorpusOpsError):
                self._planned = open_plan(msgspec.convert(value, xcom.Run).plan)
                self._watch(self._planned.plan)
        return self._planned

    def _end_plan(self) -> None:
        if planned := self._plan():
            with suppress(CorpusOpsError):
                mark_ended(planned.store, planned.plan.id)

    def _failure(self, task: dict[str, Any]) -> str:
        message = self._run.xcom(task["task_id"], xcom.ERROR, task["map_index"])
        logs = self._server.home.path / "logs" / f"dag_id={self._run.dag_id}"
        return message or task["state_reason"] or f"{_name(task)} died. Its log is under {logs}"


def _name(task: dict[str, Any]) -> str:
    index = task["map_index"]
    return f"Task {task['task_id']}" + (f" {index}" if index >= 0 else "")


def _retry_note(task: dict[str, Any], failed: dict[str, Any]) -> str:
    when = ""
    if task["retry_at"]:
        wait = datetime.datetime.fromisoformat(task["retry_at"]).timestamp() - time.time()
        when = f" in {max(wait, 0):.0f} s"
    tries = f"try {failed['try_number'] + 1} of {task['max_tries'] + 1}"
    return f"{_name(task)} is retried{when} ({tries}): {failed['state_reason'] or 'it died.'}"
