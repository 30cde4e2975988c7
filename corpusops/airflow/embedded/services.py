"""The program that runs Airflow's API servers, scheduler and DAG processor.

Importing Airflow is most of the time that each takes to start, so this imports it once and, on
Linux, forks. It starts a service again when it dies. It takes everything down when one keeps dying,
or when its standard input closes, which happens however its parent ends.
"""

import multiprocessing
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from corpusops.airflow.embedded.database import lock_before_scheduling
from corpusops.airflow.embedded.home import DEATHS
from corpusops.airflow.embedded.processes import end_session
from corpusops.children import forks
from corpusops.stages.pipeline import STAGES

_CONTEXT: Any = multiprocessing.get_context("fork" if forks() else "spawn")
_FOR_TASKS = (
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
    "airflow.sdk.serde",
    "corpusops.airflow.assets",
    "corpusops.airflow.dags",
    "corpusops.stages.plan.freezing",
    "duckdb",
    "pandas",
    "tokenizers",
    *(one.module for one in STAGES),
)
"""Tasks are forked from the scheduler, and so start with what it has imported."""
_MOST_DEATHS, _WITHIN_MINUTES = 4, 5


class _Service:
    """A child process. `listener` stays open here, so requests queue while it starts again."""

    def __init__(
        self, name: str, body: Callable[[], None], listener: socket.socket | None = None
    ) -> None:
        self.name, self._body, self.listener = name, body, listener
        self._error = _CONTEXT.RawArray("c", 400)
        self._deaths: list[float] = []

    def start(self, listeners: list[socket.socket]) -> None:
        self._error.value = b""
        self.process = _CONTEXT.Process(target=self._run, args=[listeners])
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
    _run_command("db", "migrate")
    listeners = [for_people, for_tasks]
    # With two servers, no page can delay a task's heartbeat.
    services = [
        _Service("task API server", partial(_serve, "execution", for_tasks), for_tasks),
        _Service("API server", partial(_serve, "core", for_people), for_people),
        _Service("DAG processor", partial(_run_command, "dag-processor")),
        _Service("scheduler", _schedule),
    ]
    for service in services:
        service.start(listeners)
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        for service in services:
            if not service.process.is_alive():
                if not service.may_start_again():
                    return
                # Ends what it had started, such as the scheduler's tasks.
                end_session(os.getpid(), partial(psutil.Process().children, recursive=True))
                service.start(listeners)


def _serve(apps: str, listener: socket.socket) -> None:
    """As `airflow api-server --apps`, which cannot be handed a socket."""
    import uvicorn

    os.environ["AIRFLOW_API_APPS"] = apps
    app = "airflow.api_fastapi.main:app"
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_keep_alive=120)
    uvicorn.Server(config).run([listener])


def _schedule() -> None:
    from airflow.jobs.job import Job, JobState
    from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
    from airflow.utils.session import create_session
    from sqlalchemy import update

    with create_session() as session:
        # No other scheduler has this database, so the tasks of the last one can be run again
        # now, and not once its heartbeats have been missed for minutes.
        last = Job.state == JobState.RUNNING, Job.job_type == SchedulerJobRunner.job_type
        session.execute(update(Job).where(*last).values(state=JobState.FAILED))
    lock_before_scheduling()
    for name in (*_FOR_TASKS, "corpusops.words.started"):
        import_module(name)
    _run_command("scheduler", "--skip-serve-logs")


def _run_command(*arguments: str) -> None:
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
