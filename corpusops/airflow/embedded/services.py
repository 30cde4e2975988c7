"""The program that runs Airflow's API servers, scheduler and DAG processor.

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
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Event
from typing import Any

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
    "corpusops.stages.ingest.account",
    "corpusops.stages.block.indexing",
    "corpusops.stages.ingest.worker",
    "corpusops.stages.publish.publishing",
)
"""Tasks are forked from the scheduler, and so start with what was imported before it."""


def main(for_people: socket.socket, for_tasks: socket.socket) -> None:
    # What is imported here lives for good, so looking for garbage in it is wasted.
    gc.disable()
    import_module("airflow.models.taskinstance")
    migrated, tasks_served = _FORK.Event(), _FORK.Event()
    # Two servers start side by side, and then no page can delay a task's heartbeat.
    services = [
        _start(lambda: _serve(_execution_api(tasks_served), for_tasks, migrated)),
        _start(lambda: _serve(_api("core"), for_people, migrated)),
    ]
    for_people.close()
    for_tasks.close()
    _prepare_database()
    migrated.set()
    for name in _FOR_TASKS:
        import_module(name)
    services.append(_start(lambda: _run_command("dag-processor")))
    while not tasks_served.wait(0.1):
        if _must_stop(services, 0):
            return
    services.append(_start(lambda: _run_command("scheduler", "--skip-serve-logs")))
    while not _must_stop(services, 0.5):
        pass


def _start(service: Callable[[], None]) -> BaseProcess:
    gc.freeze()
    process = _FORK.Process(target=service)
    process.start()
    return process


def _must_stop(services: list[BaseProcess], seconds: float) -> bool:
    orphaned = select.select([sys.stdin], [], [], seconds)[0]
    return bool(orphaned) or not all(service.is_alive() for service in services)


def _serve(app: Any, listener: socket.socket, migrated: Event) -> None:
    import uvicorn

    gc.freeze()
    gc.enable()
    migrated.wait()
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_keep_alive=120)
    uvicorn.Server(config).run([listener])


def _api(part: str) -> Any:
    os.environ["AIRFLOW_API_APPS"] = part
    return import_module("airflow.api_fastapi.main").app


def _execution_api(ready: Event) -> Any:
    from starlette.testclient import TestClient

    # It makes its routes at the first request, which takes longer than a task will wait.
    TestClient(app := _api("execution")).get("/execution/health")
    ready.set()
    return app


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
    gc.enable()
    sys.argv = ["airflow", *arguments]
    import_module("airflow.__main__").main()


if __name__ == "__main__":
    try:
        main(*(socket.socket(fileno=int(number)) for number in sys.argv[1:]))
    finally:
        end_session(os.getpid())
