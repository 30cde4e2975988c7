"""What surrounds every task's body, and what follows when one fails."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk import Connection, Context, RetryDecision, RetryPolicy, get_current_context
from airflow.sdk.exceptions import AirflowNotFoundException

from corpusops.airflow import xcom
from corpusops.errors import CorpusOpsError, TransientError
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.gcs_credentials import login_from, no_connection

log = logging.getLogger("corpusops")


class Terminated(BaseException):
    """Like KeyboardInterrupt, it passes every handler that would carry on with the work."""


@contextmanager
def task_context() -> Iterator[Context]:
    """Stops the body on SIGTERM, which Airflow would sit out, and keeps a failure's message."""
    context = get_current_context()
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield context
    except BaseException as error:
        try:
            context["ti"].xcom_push(xcom.ERROR, xcom.message_of(error))
        except Exception:
            # Airflow takes nothing from a try that was cleared or marked failed.
            log.warning("Airflow did not take the message of this failure.")
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def login_of(gcs_conn_id: str | None) -> Login:
    """How a task reaches gs://: through a connection, where the recipe names one."""
    if not gcs_conn_id:
        return DEFAULT_LOGIN
    try:
        return login_from(Connection.get(gcs_conn_id).extra_dejson)
    except AirflowNotFoundException:
        raise no_connection(gcs_conn_id) from None


def _terminate(*_: Any) -> None:
    raise Terminated("the task was stopped by SIGTERM. Its checkpoints are kept.")


class RetryIfCurable(RetryPolicy):
    """Bad input fails at once. The reason shows on the task's page."""

    def evaluate(
        self,
        exception: BaseException,
        try_number: int,
        max_tries: int,
        context: Context | None = None,
    ) -> RetryDecision:
        reason = xcom.message_of(exception)
        if isinstance(exception, CorpusOpsError) and not isinstance(exception, TransientError):
            return RetryDecision.fail(reason)
        return RetryDecision.retry(reason=reason)
