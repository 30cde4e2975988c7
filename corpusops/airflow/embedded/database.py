"""How the embedded Airflow connects to SQLite, so that a writer waits for its turn.

Python's sqlite3 takes the write lock at a transaction's first write, and waits for it. In two
places Airflow needs the lock sooner, and without it a backfill kills the scheduler:

- Each run of a backfill is made in a SAVEPOINT, which begins a transaction as a reader. SQLite
  refuses at once to let a reader write after another writer has, and Airflow deletes the runs.
- The scheduler looks whether a day has a run, and then inserts one. A backfill can come between.
"""

import sqlite3
from typing import Any, Self

_LOOKS_FOR_DAYS = "(dag_run.dag_id, dag_run.logical_date) IN (VALUES (?"


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        will_write = sql.startswith("SAVEPOINT") or _LOOKS_FOR_DAYS in sql
        if will_write and not self.connection.in_transaction:
            super().execute("BEGIN IMMEDIATE")
        return super().execute(sql, parameters)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


# A backfill of years holds the lock for longer than the default five seconds.
CONNECT_ARGUMENTS = {"factory": _Connection, "timeout": 120}
