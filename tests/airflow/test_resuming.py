"""Tasks that are stopped half way, on the real scheduler."""

import signal

import pytest

import corpusops
from tests.airflow.harness import SEGMENT_BYTES, Dataset, finished, succeeded, task_of, until

pytestmark = pytest.mark.xdist_group("airflow")

HELD = 5


def clean_build(tmp_path):
    return corpusops.build(Dataset.write("clean", tmp_path, tmp_path).recipe, workers=1)


def assert_resumed(airflow, run, tmp_path):
    result, clean = succeeded(run), clean_build(tmp_path)
    assert result["version"] == clean.version
    progress = run.xcom("ingest", "checkpoints", 0)
    (place,) = progress["resumed"]
    assert (place["shard"], place["segment"]) == ("web/00.jsonl.zst", HELD)
    assert place["offset"] // SEGMENT_BYTES == HELD
    assert progress["segments_reused"] == HELD
    assert progress["segments_built"] == clean.segments_built - HELD
    assert f"Resuming web/00.jsonl.zst at offset {place['offset']}" in airflow.log(run, "ingest")


def ended_try(run):
    """The ingest task, once its first try is over."""
    return until(lambda: (task := task_of(run, "ingest"))["try_number"] > 1 and task, "a retry")


@pytest.mark.ci
def test_a_task_killed_mid_shard_is_retried_from_its_checkpoint(airflow, tmp_path):
    dataset = airflow.add("killed")
    with dataset.held_at(HELD) as reached:
        run = airflow.trigger(dataset)
        reached()
        # XCom is written as the work goes on, and not only at its end.
        assert run.xcom("ingest", "checkpoints", 0)["checkpoints"][0]["segment"] == 0
        assert dataset.live_marks
        airflow.signal(run, "ingest", signal.SIGKILL)
        ended_try(run)
    assert_resumed(airflow, run, tmp_path)


@pytest.mark.ci
def test_sigterm_stops_a_task_which_says_where(airflow, tmp_path):
    dataset = airflow.add("terminated", airflow={"retries": 0})
    with dataset.held_at(HELD) as reached:
        run = airflow.trigger(dataset)
        reached()
        airflow.signal(run, "ingest", signal.SIGTERM)
        assert finished(run) == "failed"
    assert "stopped by SIGTERM" in run.xcom("ingest", "error", 0)
    assert run.xcom("ingest", "checkpoints", 0)["checkpoints"][-1]["segment"] == HELD - 1
    airflow.clear(run, "ingest")
    assert_resumed(airflow, run, tmp_path)


@pytest.mark.ci
def test_a_try_that_times_out_is_retried_from_its_checkpoint(airflow, tmp_path):
    dataset = airflow.add("slow", airflow={"timeout": 8, "retries": 5})
    with dataset.held_at(HELD) as reached:
        run = airflow.trigger(dataset)
        reached()
        ended_try(run)
    assert_resumed(airflow, run, tmp_path)


@pytest.mark.ci
@pytest.mark.parametrize("tasks", [("ingest",), ()], ids=["task", "run"])
def test_what_is_cleared_while_it_runs_goes_on_from_its_checkpoint(airflow, tmp_path, tasks):
    dataset = airflow.add(f"cleared{len(tasks)}")
    with dataset.held_at(HELD) as reached:
        run = airflow.trigger(dataset)
        reached()
        airflow.clear(run, *tasks)
        until(lambda: "SIGTERM" in airflow.log(run, "ingest"), "the first try to be stopped")
    assert_resumed(airflow, run, tmp_path)
    assert not dataset.live_marks
