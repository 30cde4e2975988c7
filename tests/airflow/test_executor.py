"""How long the embedded scheduler waits between looks, on a clock that only its sleeps move."""

import json
import subprocess
import sys

import pytest

from corpusops.airflow.embedded.home import Home

# In a process of its own, as importing Airflow takes over logging.
LOOKS = """
import json, sys, types
from airflow.executors.executor_loader import ExecutorLoader
from airflow.utils.session import create_session
from sqlalchemy import text
from corpusops.airflow.embedded import executor

def sql(statement):
    with create_session(scoped=False) as session:
        session.execute(text(statement))

def sleep(seconds):
    global now
    now += seconds
    if change and now >= 0.05:
        sql(change)

def look(meanwhile=None):
    global now, change
    now, change = 0, meanwhile
    own.sync()
    return round(now, 1)

executor.time = types.SimpleNamespace(sleep=sleep, monotonic=lambda: now)
own = ExecutorLoader.get_default_executor()
own.parallelism = 0
own.start()
sql("create table task_instance (state text)")
waits = {"idle": look()}
sql("insert into task_instance values ('queued'), ('success')")
waits["starts"] = look("update task_instance set state = 'running' where state = 'queued'")
waits["runs"] = look()
waits["ends"] = look("update task_instance set state = 'success'")
waits["after"] = [look() for _ in range(6)]
json.dump(waits, open(sys.argv[1], "w"))
"""


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("executor"))
    home.make()
    home.configure(0, 0, 0)
    report = home.project / "waits.json"
    subprocess.run([sys.executable, "-c", LOOKS, report], env=home.environment(), check=True)
    return json.loads(report.read_text())


def test_the_scheduler_rests_while_no_task_ends(waits):
    assert (waits["idle"], waits["starts"], waits["runs"]) == (0.2, 0.2, 0.2)


def test_the_end_of_a_task_wakes_the_scheduler_for_a_few_looks(waits):
    assert (waits["ends"], waits["after"]) == (0.1, [0, 0, 0, 0, 0.2, 0.2])
