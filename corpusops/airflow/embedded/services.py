"""The program that runs Airflow's API server, scheduler and DAG processor.

Importing Airflow is most of the time that each takes to start, so this imports it once and
forks. It takes everything down when a service dies or its standard input closes, which happens
however its parent ends.
"""

import gc
import multiprocessing
import os
import select
import socket
import sys
from collections.abc import Callable
from importlib import import_module
from multiprocessing.synchronize import Event

from corpusops.airflow.embedded.processes import end_session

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
    "corpusops.stages.account",
    "corpusops.stages.block",
    "corpusops.stages.ingest",
    "corpusops.stages.publish",
)
"""Tasks are forked from the scheduler, and so start with what was imported before it."""


def main(listener: socket.socket) -> None:
    # What is imported here lives for good, so looking for garbage in it is wasted.
    gc.disable()
    import_module("airflow.models.taskinstance")
    migrated = _FORK.Event()
    _start(lambda: _serve_api(listener, migrated))
    listener.close()
    _prepare_database()
    migrated.set()
    for name in _FOR_TASKS:
        import_module(name)
    _start(lambda: _run_command("dag-processor"))
    _start(lambda: _run_command("scheduler", "--skip-serve-logs"))
    while len(multiprocessing.active_children()) == 3:
        if select.select([sys.stdin], [], [], 0.5)[0]:
            return


def _start(service: Callable[[], None]) -> None:
    gc.freeze()
    _FORK.Process(target=service).start()


def _serve_api(listener: socket.socket, migrated: Event) -> None:
    import uvicorn
    from airflow.api_fastapi.main import app

    gc.freeze()
    gc.enable()
    migrated.wait()
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_keep_alive=120)
    uvicorn.Server(config).run([listener])


def _prepare_database() -> None:
    from airflow.jobs.job import Job, JobState
    from airflow.utils.db import upgradedb
    from airflow.utils.session import create_session
    from sqlalchemy import update

    upgradedb()
    with create_session() as session:
        # No other scheduler has this database, so the tasks of the last one can be run again
        # now, and not once its heartbeats have been missed for minutes.
        stopped = update(Job).where(Job.state == JobState.RUNNING)
        session.execute(stopped.values(state=JobState.FAILED))


def _run_command(*arguments: str) -> None:
    from airflow.__main__ import main as airflow

    gc.enable()
    sys.argv = ["airflow", *arguments]
    airflow()


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])))
    finally:
        end_session(os.getpid())
