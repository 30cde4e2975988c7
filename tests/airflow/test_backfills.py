"""Backfills beside a busy scheduler, on the embedded Airflow's SQLite."""

import datetime
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import corpusops
from corpusops.airflow.embedded.database import CONNECT_ARGUMENTS
from corpusops.airflow.embedded.home import Home
from tests.airflow.harness import Dataset, succeeded


def test_no_other_writer_gets_between_a_savepoints_read_and_its_write(tmp_path):
    file = tmp_path / "airflow.db"
    ours, other = sqlite3.connect(file, **CONNECT_ARGUMENTS), sqlite3.connect(file, timeout=0)
    with closing(ours), closing(other):
        other.executescript("pragma journal_mode = wal; create table runs (day)")
        cursor = ours.cursor()
        cursor.execute("SAVEPOINT one")
        cursor.execute("select * from runs").fetchall()
        with pytest.raises(sqlite3.OperationalError, match="locked"), other:
            other.execute("insert into runs values (0)")
        cursor.execute("insert into runs values (1)")
        cursor.execute("RELEASE SAVEPOINT one")
        # The scheduler sees all the runs of a backfill, or none.
        assert other.execute("select * from runs").fetchall() == []
        ours.commit()
        assert other.execute("select * from runs").fetchall() == [(1,)]


# In a process of its own, as importing Airflow takes over logging. The database has no tables.
HOOKS = """
import datetime, os, sqlite3, types
import pytest
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.utils.session import create_session
from sqlalchemy import exc, text
from corpusops.airflow.embedded.database import lock_before_scheduling

def is_locked():
    other = sqlite3.connect(os.environ["AIRFLOW_HOME"] + "/airflow.db", timeout=0)
    try:
        other.executescript("begin immediate; rollback")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False

with create_session() as session:
    session.execute(text("select 1"))
    assert not is_locked()
    with session.begin_nested():
        session.execute(text("select 1"))
        assert is_locked()

lock_before_scheduling()
dag = types.SimpleNamespace(dag_id="a", next_dagrun=datetime.datetime.now(datetime.UTC))
for dags in ([], [dag]):
    with create_session() as session:
        with pytest.raises(exc.OperationalError, match="no such table: dag_run"):
            SchedulerJobRunner._create_dag_runs(None, dags, session)
        assert is_locked() == bool(dags)
"""


def test_airflow_holds_the_lock_in_a_savepoint_and_while_it_looks_for_a_days_run(tmp_path):
    home = Home(tmp_path)
    home.make()
    home.configure(0, 0, 0)
    subprocess.run([sys.executable, "-c", HOOKS], env=home.environment(), check=True)


@pytest.mark.ci
@pytest.mark.xdist_group("airflow")
def test_backfills_beside_a_busy_scheduler_and_a_browser_all_give_their_versions(airflow, page):
    # Unpausing runs yesterday too, so the scheduler and the backfill go for the same run.
    yesterday = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(1)
    days = [yesterday - datetime.timedelta(1), yesterday]
    names = [f"busy{number}" for number in range(6)]
    datasets = [Dataset.write_daily(one, airflow.folder / one, airflow.recipes) for one in names]
    for dataset in datasets:
        # The texts depend on the date, and a day that happened to shrink would be held.
        for day, records in zip(days, (2, 30), strict=True):
            dataset.write_day(day, records)
    airflow.parsed(datasets[-1].dag_id)
    errors = []
    page.on("response", lambda one: one.status >= 500 and errors.append(one.url))
    page.goto(f"{airflow.client.url}/dags/{datasets[0].dag_id}/plugin/corpus")
    for dataset in datasets:
        airflow.unpause(dataset.dag_id)
        airflow.backfill(dataset.dag_id, *days)
        page.wait_for_timeout(1000)
    for dataset in datasets:
        results = [succeeded(run) for run in airflow.runs(dataset.dag_id)]
        assert {one["date"]: one["version"] for one in results} == {
            str(day): corpusops.load(dataset.out, str(day)).version for day in days
        }
    home = Home(airflow.folder)
    page.wait_for_timeout(1)
    assert (errors, home.deaths) == ([], [])
    assert "database is locked" not in home.log.read_text()
