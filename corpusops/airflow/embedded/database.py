"""How the embedded Airflow connects to SQLite, so that a writer waits for its turn.

Python's sqlite3 takes the write lock at a transaction's first write, and waits for it. In two
places Airflow needs the lock sooner, and without it a backfill kills the scheduler:

- Each run of a backfill is made in a SAVEPOINT, which begins a transaction as a reader. SQLite
  refuses at once to let a reader write after another writer has, and Airflow deletes the runs.
- The scheduler looks whether a day has a run, and then inserts one. A backfill can come between.
"""

import sqlite3
from typing import Any, Self


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        if sql.startswith("SAVEPOINT"):
            _lock(self.connection)
        return super().execute(sql, parameters)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


# A backfill of years holds the lock for longer than the default five seconds.
CONNECT_ARGUMENTS = {"factory": _Connection, "timeout": 120}


def lock_before_scheduling() -> None:
    """Wraps a private method. In an Airflow that lacks it, the scheduler refuses to start."""
    from airflow.jobs.scheduler_job_runner import SchedulerJobRunner

    create_runs = SchedulerJobRunner._create_dag_runs

    def locked(self: SchedulerJobRunner, dag_models: Any, session: Any) -> None:
        if dag_models:
            _lock(session.connection().connection.driver_connection)
        create_runs(self, dag_models, session)

    SchedulerJobRunner._create_dag_runs = locked  # type: ignore[method-assign]


def _lock(connection: sqlite3.Connection) -> None:
    if not connection.in_transaction:
        connection.execute("BEGIN IMMEDIATE")
