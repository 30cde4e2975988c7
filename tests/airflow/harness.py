"""A project on a running Airflow, and ways to hold a task still at a chosen point."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from corpusops.airflow.embedded.client import AirflowError, Client, DagRun
from corpusops.airflow.recipes import dag_id_of
from corpusops.formats import paths
from corpusops.recipe.loading import load_recipe
from corpusops.stages.plan.survey import survey
from tests.helpers import make_records, write_recipe, write_shard, write_tokenizer

SEGMENT_BYTES = 4096
PATIENCE = 240


def until(check, what="the condition"):
    """The first true value of `check()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.25)
    return value


def finished(run):
    """The state in which the run ends."""
    return until(lambda: (state := run.state()) in ("success", "failed") and state, "the run's end")


def succeeded(run):
    """The run's result."""
    state = finished(run)
    assert state == "success", [(t["task_id"], t["state"], t["state_reason"]) for t in run.tasks()]
    return run.xcom("publish", "return_value")


def task_of(run, task_id):
    (task,) = run.tasks(task_id=task_id)
    return task


def states(run):
    return {task["task_id"]: task["state"] for task in run.tasks()}


@dataclass
class Dataset:
    """A recipe, with its input in `folder`/in and its output in `folder`/out."""

    name: str
    folder: Path
    recipe: Path

    @classmethod
    def write(cls, name, folder, recipes, shards=1, records=300, airflow=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(shards):
            write_shard(folder / f"in/{number:02}.jsonl.zst", make_records(records, number))
        defaults = {
            "name": name,
            "output": str(folder / "out"),
            "sources": {"web": {"files": str(folder / "in")}},
            "tokenizer": str(write_tokenizer(folder / "chars.json")),
            "segment_bytes": SEGMENT_BYTES,
            "airflow": {"workers": 1, "retries": 2, "retry_delay": 1} | (airflow or {}),
        }
        # Written aside and renamed, so that Airflow never reads half of it.
        draft = write_recipe(recipes, f".{name}.yaml", **defaults | settings)
        return cls(name, folder, draft.rename(recipes / f"{name}.yaml"))

    @classmethod
    def write_daily(cls, name, folder, recipes, **source):
        sources = {"web": {"files": str(folder / "in/{date}/*.jsonl.gz"), **source}}
        settings = {"schedule": "@daily", "start_date": "2025-12-01", "retries": 6}
        return cls.write(name, folder, recipes, shards=0, sources=sources, airflow=settings)

    def write_day(self, day, records=300, name="a"):
        file = self.folder / f"in/{day}/{name}.jsonl.gz"
        return write_shard(file, make_records(records, 256 * day.toordinal() + ord(name)))

    @property
    def dag_id(self):
        return dag_id_of(self.name)

    @property
    def out(self):
        return self.folder / "out"

    @property
    def live_marks(self):
        return list((self.out / paths.LIVE).glob("*.json"))

    def checkpoint(self, segment, date=None):
        """Where the last shard's checkpoint of that segment lies, or will."""
        key = survey(load_recipe(self.recipe), date).shards[-1].key
        return self.out / paths.checkpoint(key, segment)

    @contextmanager
    def held_at(self, segment):
        """Ingest stops before that segment. Yields a function that waits until it has."""
        before = self.checkpoint(segment - 1)
        with barrier(self.checkpoint(segment)):
            yield lambda: until(before.exists, "ingest to reach the barrier")


@contextmanager
def barrier(path):
    """Whoever reads the file waits, and then finds it empty: it is a pipe until the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(path)
    try:
        yield
    finally:
        pipe = os.open(path, os.O_RDWR)
        path.unlink()
        os.close(pipe)


@dataclass
class Project:
    """A folder with dags/, and a client of the Airflow that serves it."""

    folder: Path
    client: Client
    session: int | None = None

    @property
    def recipes(self):
        return self.folder / "dags" / "recipes"

    def add(self, name, **settings):
        """A new dataset, once Airflow has its DAG. Takes what `Dataset.write` takes."""
        dataset = Dataset.write(name, self.folder / name, self.recipes, **settings)
        self.parsed(dataset.dag_id)
        return dataset

    def add_daily(self, name, **source):
        dataset = Dataset.write_daily(name, self.folder / name, self.recipes, **source)
        self.parsed(dataset.dag_id)
        return dataset

    def backfill(self, dag_id, first, last, **options):
        days = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T00:00:00Z"}
        return self.client.call("POST", "/backfills", {"dag_id": dag_id, **days, **options})["id"]

    def parsed(self, dag_id, shows=""):
        since = time.time()

        def look():
            dag = self.client.parsed_dag(dag_id, since)
            # A reading that ended since then may have begun before an edit.
            return dag if dag and shows in json.dumps(dag) else self.client.parse_again()

        return until(look, f"the DAG {dag_id}")

    def trigger(self, dataset, **conf):
        return self.client.trigger(dataset.dag_id, conf)

    def pause(self, dag_id, paused=True):
        self.client.call("PATCH", f"/dags/{dag_id}", {"is_paused": paused}, update_mask="is_paused")

    def unpause(self, dag_id):
        self.pause(dag_id, False)

    def end_backfills(self, dag_id):
        """Airflow itself would close a finished backfill only half a minute later."""
        for one in self.client.call("GET", "/backfills", dag_id=dag_id)["backfills"]:
            with suppress(AirflowError):
                self.client.call("PUT", f"/backfills/{one['id']}/cancel")

    def runs(self, dag_id):
        """Oldest first."""
        found = self.client.call("GET", f"/dags/{dag_id}/dagRuns", order_by="id")["dag_runs"]
        return [DagRun(self.client, dag_id, run["dag_run_id"]) for run in found]

    def clear(self, run, *task_ids):
        """Those tasks and what follows them, or else the whole run."""
        if not task_ids:
            return self.client.call("POST", f"{run.path}/clear", {"dry_run": False})
        body = {"dag_run_id": run.run_id, "task_ids": task_ids, "include_downstream": True}
        body |= {"dry_run": False, "only_failed": False}
        return self.client.call("POST", f"/dags/{run.dag_id}/clearTaskInstances", body)

    def events(self, dataset):
        """What each of the dataset's asset events carried, oldest first."""
        query = {"source_dag_id": dataset.dag_id, "order_by": "timestamp"}
        found = self.client.call("GET", "/assets/events", **query)["asset_events"]
        return [event["extra"] for event in found]

    def signal(self, run, task_id, number):
        """Send a signal to a running task's process."""
        pid = task_of(run, task_id)["pid"]
        assert os.getsid(pid) == self.session
        os.kill(pid, number)

    def log(self, run, task_id):
        """Every try's."""
        folder = self.folder / ".airflow/logs" / f"dag_id={run.dag_id}/run_id={run.run_id}"
        return "".join(f.read_text() for f in (folder / f"task_id={task_id}").rglob("*.log"))


@contextmanager
def started_cli(*arguments, **options):
    """A command that runs beside the test, and does not outlive it."""
    command = [sys.executable, "-m", "corpusops", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
