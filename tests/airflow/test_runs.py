"""Triggered runs, on the real scheduler."""

from itertools import pairwise

import pytest

import corpusops
from corpusops.formats import paths
from tests.airflow.harness import (
    SEGMENT_BYTES,
    Dataset,
    finished,
    states,
    succeeded,
    task_of,
    until,
)
from tests.helpers import make_records, run_cli, write_shard

pytestmark = pytest.mark.xdist_group("airflow")


def built_locally(dataset, tmp_path, **settings):
    sources = {"web": {"files": str(dataset.folder / "in")}}
    twin = Dataset.write(dataset.name, tmp_path, tmp_path, shards=0, sources=sources, **settings)
    return corpusops.build(twin.recipe, workers=1)


def test_checkpoints_are_in_xcom_and_sixteen_shards_give_the_version_of_build(airflow, tmp_path):
    splits = {"train": 9, "validation": 1}
    dataset = airflow.add("sixteen", shards=16, records=80, splits=splits, airflow={"workers": 2})
    run = airflow.trigger(dataset)
    result = succeeded(run)
    assert result["version"] == built_locally(dataset, tmp_path, splits=splits).version
    assert result["date"] is None
    assert states(run) == dict.fromkeys(
        ["plan", "ingest", "account", "block", "publish"], "success"
    )

    workers = [run.xcom("ingest", "checkpoints", worker) for worker in (0, 1)]
    assert sum(worker["shards_done"] for worker in workers) == 16
    for total in ("documents", "tokens", "segments_built"):
        assert sum(worker[total] for worker in workers) == result[total]
    for worker in workers:
        assert worker["bytes_done"] == worker["bytes_total"]
        assert len(worker["checkpoints"]) == 8
        for one in worker["checkpoints"]:
            records = make_records(80, int(one["shard"].removeprefix("web/")[:2]))
            text = write_shard(tmp_path / "plain.jsonl", records).read_bytes()
            assert text[one["offset"] - 1] == ord("\n")
            assert text[one["start"] : one["offset"]].count(b"\n") == one["lines"] > 0
    assert not dataset.live_marks

    again = airflow.trigger(dataset)
    unchanged = succeeded(again)
    assert (unchanged["version"], unchanged["published"]) == (result["version"], False)
    assert states(again)["ingest"] == states(again)["block"] == "skipped"
    assert [event["version"] for event in airflow.events(dataset)] == [result["version"]]


@pytest.mark.ci
def test_workers_that_share_one_shard_give_the_version_of_build(airflow, tmp_path):
    dataset = airflow.add("single", records=1500, airflow={"max_workers": 2})
    run = airflow.trigger(dataset, workers=3)
    assert succeeded(run)["version"] == built_locally(dataset, tmp_path).version
    assert len(run.tasks(task_id="ingest")) == 3
    for worker in range(3):
        for one in run.xcom("ingest", "checkpoints", worker)["checkpoints"]:
            assert one["start"] // SEGMENT_BYTES == one["segment"]


@pytest.mark.ci
def test_an_unknown_conf_key_fails_the_run_at_once(airflow):
    dataset = airflow.add("unknown")
    run = airflow.trigger(dataset, blocksize=8)
    assert finished(run) == "failed"
    message = "The run's conf has an unknown key 'blocksize'. Did you mean 'block_size'?"
    assert run.xcom("plan", "error") == task_of(run, "plan")["state_reason"] == message
    assert task_of(run, "plan")["try_number"] == 1
    assert states(run)["publish"] == "upstream_failed"
    assert not dataset.out.exists()


@pytest.mark.ci
def test_a_broken_recipe_shows_its_error_and_fails_with_it(airflow):
    dag = airflow.client.call("GET", "/dags/corpus_broken")
    assert "unknown key outptu. Did you mean 'output'?" in dag["description"]
    assert {tag["name"] for tag in dag["tags"]} == {"corpusops", "broken recipe"}
    run = airflow.client.trigger("corpus_broken", drain_dag=True)
    assert finished(run) == "failed"
    assert run.xcom("plan", "error") == dag["description"]


@pytest.mark.ci
def test_airflow_run_joins_a_running_airflow_and_shows_every_damaged_shard(airflow):
    dataset = airflow.add("damaged", shards=2, records=12_000, segment_bytes=2**20)
    for shard in (dataset.folder / "in").iterdir():
        shard.write_bytes(shard.read_bytes()[:-9])
    done = run_cli("airflow", "run", dataset.recipe, "--workers", 2, "--json")
    assert (done.returncode, done.stdout) == (1, "")
    message = done.stderr[done.stderr.index("Error: ") :]
    assert message.count("These shards cannot be read") == 1
    assert "00.jsonl.zst" in message and "01.jsonl.zst" in message
    assert "Traceback" not in done.stderr
    (run,) = airflow.runs(dataset.dag_id)
    assert [task["try_number"] for task in run.tasks(task_id="ingest")] == [1, 1]
    assert states(run)["publish"] == "upstream_failed"
    assert not (dataset.out / paths.LATEST).exists()


@pytest.mark.ci
def test_a_trial_publishes_its_own_version_and_moves_nothing(airflow):
    template = str(airflow.folder / "trial/in/{0:02}.jsonl.zst")
    dataset = airflow.add("trial", shards=3, sources={"web": {"template": template, "layout": [3]}})
    # As the form sends it when nothing is filled in.
    fields = airflow.client.call("GET", f"/dags/{dataset.dag_id}/details")["params"]
    assert list(fields) == [
        "workers",
        "date",
        "redo",
        "accept",
        "tag",
        "select",
        "block_size",
        "mode",
    ]
    usual = succeeded(airflow.trigger(dataset, **{key: f["value"] for key, f in fields.items()}))
    assert not usual["trial"]

    conf = {"select": {"web": [[0, 2]]}, "block_size": 16, "mode": "eos", "date": "2026-12-01"}
    trial = succeeded(airflow.trigger(dataset, **conf))
    assert (trial["trial"], trial["shards"], trial["segments_built"]) == (True, 2, 0)
    assert len(corpusops.load(dataset.out, trial["version"])["train"]) == 600
    assert corpusops.load(dataset.out).version == usual["version"]
    assert not (dataset.out / paths.DATES).exists()

    redone = succeeded(airflow.trigger(dataset, redo=True))
    assert (redone["version"], redone["segments_reused"]) == (usual["version"], 0)
    assert len(airflow.events(dataset)) == 1

    elsewhere = airflow.trigger(dataset, select={"web": ["../other"]})
    assert finished(elsewhere) == "failed"
    assert "Cluster selection is " in elsewhere.xcom("plan", "error")


@pytest.mark.ci
def test_ingest_tasks_are_capped_across_runs(airflow):
    dataset = airflow.add("capped", shards=2)
    with dataset.held_at(3) as reached:
        runs = [airflow.trigger(dataset) for _ in range(2)]
        reached()

        def ingests():
            return {states(run)["ingest"] for run in runs}

        until(lambda: ingests() == {"running", "scheduled"}, "one ingest to wait for the other")
    results = [succeeded(run) for run in runs]
    spans = sorted((t["start_date"], t["end_date"]) for t in (task_of(r, "ingest") for r in runs))
    assert all(one[1] <= other[0] for one, other in pairwise(spans))
    assert min(result["segments_built"] for result in results) == 0
    assert len(airflow.events(dataset)) == 1
