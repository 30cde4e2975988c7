"""The LocalExecutor, made to wake the scheduler as soon as a task ends.

A curated build can be over twenty tasks in a row, most of them shorter than the scheduler's sleep
between two looks. A shorter sleep would take CPU from ingest. So the scheduler does not sleep at
all, and its executor waits instead.
"""

import time

from airflow.executors import local_executor
from airflow.utils.session import create_session
from sqlalchemy import text

_WAIT_SECONDS = 0.2
_POLL_SECONDS = 0.02
_QUICK_LOOKS = 4
"""After the last task ends. The scheduler needs a look to skip a stage, and one to end a run."""


class LocalExecutor(local_executor.LocalExecutor):
    """Under any other name, Airflow would take it for a cluster's, and warn about the login."""

    _quick_looks = 0

    def sync(self) -> None:
        """The scheduler calls this once in each look."""
        super().sync()
        if tasks := _tasks_under_way():
            self._quick_looks = _QUICK_LOOKS
            deadline = time.monotonic() + _WAIT_SECONDS
            while not self.event_buffer and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                if _tasks_under_way() != tasks:
                    return
        elif self._quick_looks:
            self._quick_looks -= 1
        else:
            time.sleep(_WAIT_SECONDS)


def _tasks_under_way() -> int:
    """From the database, since the executor may hear of a task's end a heartbeat later."""
    query = text("select count(*) from task_instance where state in ('queued', 'running')")
    with create_session(scoped=False) as session:
        return int(session.scalar(query))
