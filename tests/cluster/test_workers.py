"""Builds on the compose file's services, run natively: PostgreSQL, Redis and two Celery workers."""

import datetime
import hashlib
import json
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2
import psutil
import pytest

import corpusops
from corpusops.airflow.embedded.client import AirflowError, Client
from corpusops.formats import paths
from tests.airflow.harness import SEGMENT_BYTES, Dataset, Project, succeeded, until
from tests.airflow.visiting import Visitor
from tests.cluster.compose import copy_project, prepare, variables_of
from tests.cluster.native import running
from tests.helpers import GPT2, edit_recipe, tokens_of, write_tokenizer
from tests.storage import web_server
from tests.storage.bucket import Bucket

pytestmark = [pytest.mark.ci, pytest.mark.xdist_group("cluster")]

OUT = "gs://bucket/out"
POOL = "tokenizing"


@pytest.fixture(scope="module")
def bucket():
    with closing(Bucket()) as server:
        yield server


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A Hub on loopback, where every model is the tokenizer of characters."""
    data = write_tokenizer(tmp_path_factory.mktemp("hub") / "tokenizer.json").read_bytes()
    digest = hashlib.sha1(data).hexdigest()

    def answer(request):
        if "/resolve/" in request.path:
            return 200, {"ETag": f'"{digest}"', "X-Repo-Commit": digest}, data
        tree = [{"type": "file", "path": "tokenizer.json", "size": len(data), "oid": digest}]
        model = {"id": GPT2, "sha": digest, "siblings": [{"rfilename": "tokenizer.json"}]}
        return 200, {}, json.dumps(tree if "/tree/" in request.path else model).encode()

    with web_server.serving(answer) as address:
        yield address


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Two shards of some 60 segments each, built here."""
    folder = tmp_path_factory.mktemp("local")
    dataset = Dataset.write("killed", folder, folder, shards=2, records=1700)
    return dataset, corpusops.build(dataset.recipe, workers=1)


@pytest.fixture(scope="module")
def cluster(bucket, hub, local):
    # Not under pytest's own folder, which PostgreSQL's user could not enter.
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        project = copy_project(folder / "project")
        prepare(project, CLUSTER_SLOTS=1, CLUSTER_DEAD_AFTER=20, HF_ENDPOINT=hub, **bucket.env)
        bucket.put("chars.json", (local[0].folder / "chars.json").read_bytes())
        edit_recipe(
            Path(shutil.copy(local[0].recipe, project / "dags/recipes")),
            sources={"web": {"files": bucket.put_folder(local[0].folder / "in", "in")}},
            tokenizer=f"{bucket.url}/chars.json",
            output=OUT,
            airflow={"workers": 2, "retry_delay": 1, "pool": POOL, "gcs_conn_id": "google"},
        )
        Dataset.write_daily("daily", project / "datasets/daily", project / "dags/recipes")
        with running(project, folder) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def login(cluster):
    return cluster.url, "admin", variables_of(cluster.project)["ADMIN_PASSWORD"]


@pytest.fixture(scope="module")
def client(login):
    with closing(Client(*login)) as client:
        client.log_in()
        yield client


def trigger(client, dag_id):
    until(lambda: client.parsed_dag(dag_id), f"the DAG {dag_id}")
    return client.trigger(dag_id)


def log_of(run, task_id, attempt, map_index):
    """As the UI gets it."""
    path = f"{run.path}/taskInstances/{task_id}/logs/{attempt}"
    return json.dumps(run.client.call("GET", path, map_index=map_index)["content"])


def test_every_server_listens_on_loopback_and_the_ui_wants_its_password(cluster):
    sockets = [s for one in cluster.everyone for p in one.processes() for s in _sockets(p)]
    listening = {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}
    assert [one.ip for one in listening] == ["127.0.0.1"] * 3
    assert httpx2.get(f"{cluster.url}/api/v2/dags", trust_env=False).status_code == 401
    with closing(Client(cluster.url, "admin", "admin")) as guess, pytest.raises(AirflowError):
        guess.log_in()


def _sockets(process):
    try:
        return process.net_connections("tcp")
    except psutil.NoSuchProcess:
        return []


def test_the_example_recipe_builds_even_while_init_runs_again(cluster, client, login):
    (init,) = cluster.containers["init"]
    init.start()
    result = succeeded(trigger(client, "corpus_example"))
    data = corpusops.load(cluster.project / "datasets/example")
    assert len(data["train"]) == result["splits"]["train"]["num_examples"] > 0
    assert list(cluster.volume("hub").rglob("tokenizer.json"))
    until(lambda: init.meets("service_completed_successfully"), "init")
    assert "admin already exists" in init.log.read_text()
    assert Visitor(*login).page("corpus_example").text("version") == result["version"]


def test_a_backfill_gives_each_day_its_version(cluster, client):
    dataset = Dataset("daily", cluster.project / "datasets/daily", None)
    days = [datetime.date(2025, 12, number) for number in (1, 2)]
    for day in days:
        dataset.write_day(day, records=20)
    project = Project(cluster.project, client)
    until(lambda: client.parsed_dag(dataset.dag_id), "the DAG")
    project.backfill(dataset.dag_id, *days, drain_dag=True)
    versions = [succeeded(run)["version"] for run in project.runs(dataset.dag_id)]
    assert versions == [corpusops.load(dataset.out, str(day)).version for day in days]
    assert corpusops.load(dataset.out).version == versions[1] != versions[0]
    (plugin,) = client.call("GET", "/plugins")["plugins"]
    assert [app["name"] for app in plugin["react_apps"]] == ["UTC"]


def test_a_worker_killed_mid_shard_is_relieved_by_the_other(
    cluster, client, login, bucket, local, monkeypatch
):
    dataset, expected = local
    client.call("POST", "/pools", {"name": POOL, "slots": 2})
    client.call("POST", "/connections", {"connection_id": "google", "conn_type": "generic"})
    # Slow enough that neither worker nears the end of its shard.
    bucket.configure(latency=0.3)
    run = trigger(client, dataset.dag_id)

    def under_way(worker):
        progress = run.xcom("ingest", "checkpoints", worker)
        return progress and progress["segments_built"] >= 2 and progress

    before, _ = (until(lambda w=w: under_way(w), "checkpoints") for w in (0, 1))
    pids = {task["map_index"]: task["pid"] for task in run.tasks(task_id="ingest")}
    by_session = {one.process.pid: one for one in cluster.containers["worker"]}
    victim, survivor = (by_session[os.getsid(pids[worker])] for worker in (0, 1))
    assert victim is not survivor
    assert "corpusops_dags.py" in log_of(run, "ingest", 1, 0)
    victim.kill()
    shutil.rmtree(victim.folder)
    assert bucket.names(f"out/{paths.SEALS}") == []
    bucket.configure(latency=0)
    assert survivor.passes_health_check()
    assert not victim.passes_health_check()

    result = succeeded(run)
    assert result["version"] == expected.version
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.endpoint)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert tokens_of(corpusops.load(OUT)) == tokens_of(corpusops.load(dataset.out))

    after = run.xcom("ingest", "checkpoints", 0)
    (place,) = after["resumed"]
    assert place["shard"] == before["shard"]
    assert place["segment"] == after["segments_reused"] >= before["segments_built"]
    assert place["offset"] // SEGMENT_BYTES == place["segment"]
    built = [run.xcom("ingest", "checkpoints", worker)["segments_built"] for worker in (0, 1)]
    assert sum(built) == expected.segments_built - after["segments_reused"]

    (retried,) = run.tasks(task_id="ingest", map_index=0)
    assert (retried["try_number"], retried["pool"]) == (2, POOL)
    assert "corpusops_dags.py" in log_of(run, "ingest", 1, 0)
    assert f"Resuming {place['shard']} at offset {place['offset']}" in log_of(run, "ingest", 2, 0)
    assert Visitor(*login).page(dataset.dag_id).text("version") == expected.version
