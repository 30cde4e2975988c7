"""The program that runs Airflow's API servers, scheduler and DAG processor.

Importing Airflow is most of the time that each takes to start, so this imports it once and
forks. It starts a service again when it dies. It takes everything down when one keeps dying, or
when its standard input closes, which happens however its parent ends.
"""

import gc
import multiprocessing
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from corpusops.airflow.embedded.home import DEATHS
from corpusops.airflow.embedded.processes import end_orphans, end_session
from corpusops.errors import UsageError
from corpusops.stages.pipeline import STAGES

_FORK = multiprocessing.get_context("fork")
_FOR_TASKS = (
    "airflow.dag_processing.dagbag",
    "airflow.providers.standard.decorators.python",
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
    "airflow.sdk.serde",
    "jsonschema",
    "tokenizers",
    "corpusops.airflow.dags",
    "corpusops.airflow.assets",
    "corpusops.stages.plan.freezing",
    "corpusops.stages.select.expressions",
    "duckdb",
    *(stage.module for stage in STAGES),
)
"""Tasks are forked from the scheduler, and so start with what was imported before it."""
_MOST_DEATHS, _WITHIN_MINUTES = 4, 5


class _Service:
    """A forked process. `listener` stays open here, so requests queue while it starts again."""

    def __init__(
        self, name: str, body: Callable[[], None], listener: socket.socket | None = None
    ) -> None:
        self.name, self._body, self.listener = name, body, listener
        self._error = _FORK.RawArray("c", 400)
        self._deaths: list[float] = []

    def start(self, listeners: list[socket.socket]) -> None:
        self._error.value = b""
        gc.freeze()
        self.process = _FORK.Process(target=self._run, args=[listeners])
        self.process.start()

    def _run(self, listeners: list[socket.socket]) -> None:
        for other in set(listeners) - {self.listener}:
            other.close()
        try:
            self._body()
        except Exception as error:
            line = " ".join(f"{type(error).__name__}: {error}".split())
            self._error.value = line.encode(errors="replace")[: len(self._error) - 1]
            raise

    def may_start_again(self) -> bool:
        """Records its death, and why it died."""
        now, code = time.monotonic(), self.process.exitcode or 0
        self._deaths = [one for one in self._deaths if now - one < 60 * _WITHIN_MINUTES] + [now]
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        cause = self._error.value.decode(errors="replace") or ending
        again = len(self._deaths) < _MOST_DEATHS
        outcome = "was started again" if again else "keeps dying, so Airflow has stopped"
        with open(Path(os.environ["AIRFLOW_HOME"], DEATHS), "a", encoding="utf-8") as file:
            print(f"Airflow's {self.name} died ({cause}), and {outcome}.", file=file)
        return again


def main(for_people: socket.socket, for_tasks: socket.socket) -> None:
    # What is imported here lives for good, so looking for garbage in it is wasted.
    gc.disable()
    import_module("airflow.models.taskinstance")
    # Flags and not events, whose lock a killed process could take with it.
    migrated, tasks_served = _FORK.RawValue("b"), _FORK.RawValue("b")
    listeners = [for_people, for_tasks]
    # Two servers start side by side, and then no page can delay a task's heartbeat.
    servers = [
        _Service(
            "task API server",
            lambda: _serve(_execution_api(tasks_served), for_tasks, migrated),
            for_tasks,
        ),
        _Service("API server", lambda: _serve(_api("core"), for_people, migrated), for_people),
    ]
    others = [
        _Service("DAG processor", lambda: _run_command("dag-processor")),
        _Service("scheduler", lambda: _schedule(tasks_served)),
    ]
    for service in servers:
        service.start(listeners)
    import_module("airflow.utils.db").upgradedb()
    migrated.value = True
    for name in _FOR_TASKS:
        # Only curation needs the curate extra, and its own tasks say so.
        with suppress(ImportError, UsageError):
            import_module(name)
    for service in others:
        service.start(listeners)
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        for service in servers + others:
            if not service.process.is_alive():
                if not service.may_start_again():
                    return
                end_orphans()
                service.start(listeners)


def _wait_for(flag: Any) -> None:
    while not flag.value:
        time.sleep(0.02)


def _serve(app: Any, listener: socket.socket, migrated: Any) -> None:
    import uvicorn

    gc.freeze()
    gc.enable()
    _wait_for(migrated)
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_keep_alive=120)
    uvicorn.Server(config).run([listener])


def _api(part: str) -> Any:
    os.environ["AIRFLOW_API_APPS"] = part
    return import_module("airflow.api_fastapi.main").app


def _execution_api(ready: Any) -> Any:
    from starlette.testclient import TestClient

    # It makes its routes at the first request, which takes longer than a task will wait.
    TestClient(app := _api("execution")).get("/execution/health")
    ready.value = True
    return app


def _schedule(tasks_served: Any) -> None:
    from airflow.jobs.job import Job, JobState
    from airflow.utils.session import create_session
    from sqlalchemy import update

    with create_session() as session:
        # No other scheduler has this database, so the tasks of the last one can be run again
        # now, and not once its heartbeats have been missed for minutes.
        last = update(Job).where(Job.state == JobState.RUNNING, Job.job_type == "SchedulerJob")
        session.execute(last.values(state=JobState.FAILED))
    _wait_for(tasks_served)
    _run_command("scheduler", "--skip-serve-logs")


def _run_command(*arguments: str) -> None:
    gc.enable()
    sys.argv = ["airflow", *arguments]
    import_module("airflow.__main__").main()


if __name__ == "__main__":
    try:
        main(*(socket.socket(fileno=int(number)) for number in sys.argv[1:]))
    except Exception:
        # Now, since the command that started this stops waiting once the sockets close.
        sys.excepthook(*sys.exc_info())
    finally:
        end_session(os.getpid())
