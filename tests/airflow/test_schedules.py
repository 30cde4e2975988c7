"""Scheduled runs, backfills and assets, on the real scheduler."""

import datetime
import fcntl
import signal

import pytest

import corpusops
from corpusops.formats import paths
from tests.airflow.harness import barrier, finished, succeeded, task_of, until
from tests.helpers import doc_code, make_records, write_shard

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]

DAY = datetime.timedelta(1)


def test_a_scheduled_run_waits_for_its_day_and_builds_it(airflow):
    dataset = airflow.add_daily("scheduled", ready="_SUCCESS")
    assert airflow.runs(dataset.dag_id) == []
    airflow.unpause(dataset.dag_id)
    run = until(lambda: airflow.runs(dataset.dag_id))[0]
    about = airflow.client.call("GET", run.path)
    assert about["run_type"] == "scheduled"
    day = datetime.datetime.fromisoformat(about["run_after"]).date() - DAY
    dataset.write_day(day)
    assert f"not ready for {day}" in until(lambda: task_of(run, "plan")["state_reason"])
    (dataset.folder / f"in/{day}/_SUCCESS").touch()
    result = succeeded(run)
    assert result["date"] == str(day)
    assert corpusops.load(dataset.out, str(day)).version == result["version"]

    tomorrow = datetime.datetime.now(datetime.UTC) + DAY
    by_hand = airflow.client.trigger(dataset.dag_id)
    assert succeeded(by_hand)["date"] == str(day)
    interval = {
        "data_interval_start": str(tomorrow - DAY),
        "data_interval_end": str(tomorrow + DAY),
    }
    early = airflow.client.trigger(dataset.dag_id, logical_date=str(tomorrow - DAY), **interval)
    assert finished(early) == "failed"
    assert "not over yet" in early.xcom("plan", "error")


def test_a_backfill_run_backwards_with_a_day_that_fails_and_is_reprocessed(airflow):
    dataset = airflow.add_daily("backfilled")
    days = [datetime.date(2025, 12, number) for number in (1, 2, 3)]
    for day in days:
        dataset.write_day(day)
    # A folder in the way of its sixth checkpoint fails the second day, half way through its shard.
    obstacle = dataset.checkpoint(5, days[1])
    obstacle.mkdir(parents=True)

    def backfill(reprocess):
        options = {"drain_dag": True, "run_backwards": True, "max_active_runs": 1}
        return airflow.backfill(dataset.dag_id, *days[::2], reprocess_behavior=reprocess, **options)

    backfill("none")
    third, second, oldest = airflow.runs(dataset.dag_id)
    assert [finished(run) for run in (third, second, oldest)] == ["success", "failed", "success"]
    assert obstacle.name in second.xcom("ingest", "error", 0)
    with pytest.raises(corpusops.CorpusOpsError, match="no version 2025-12-02"):
        corpusops.load(dataset.out, "2025-12-02")

    obstacle.rmdir()
    airflow.end_backfills(dataset.dag_id)
    backfill("failed")
    results = [succeeded(run) for run in (oldest, second, third)]
    assert second.xcom("ingest", "checkpoints", 0)["resumed"][0]["segment"] == 5
    assert results[1]["segments_reused"] == 5
    for day, result in zip(days, results, strict=True):
        assert result["date"] == str(day)
        data = corpusops.load(dataset.out, str(day))
        assert data.version == result["version"]
        assert set(data.documents("train")["shard"]) == {f"{day}/a.jsonl.gz"}
    assert corpusops.load(dataset.out).version == results[2]["version"]
    assert [event["date"] for event in airflow.events(dataset)] == ["2025-12-03"]
    assert len(airflow.runs(dataset.dag_id)) == 3


def test_consumers_wake_once_for_each_move_of_latest(airflow):
    web = airflow.add("web")
    (airflow.folder / "dags/train.py").write_text(doc_code("guides/airflow.md")[0])
    chained = airflow.add("chained", airflow={"schedule": ["corpus_web"]})
    airflow.parsed("train")
    airflow.unpause("train")
    airflow.unpause(chained.dag_id)

    run = airflow.trigger(web)
    result = succeeded(run)
    (event,) = airflow.events(web)
    assert event["location"] == str(web.out)
    assert all(event[key] == result[key] for key in ("version", "documents", "tokens", "splits"))
    (training,) = until(lambda: airflow.runs("train"))
    assert finished(training) == "success"
    assert training.xcom("fit", "return_value") == result["splits"]["train"]["num_examples"]
    assert succeeded(until(lambda: airflow.runs(chained.dag_id))[0])["date"] is None

    for tasks in [("publish",), ()]:
        airflow.clear(run, *tasks)
        assert succeeded(run)["version"] == result["version"]
    assert not succeeded(airflow.trigger(web))["published"]
    assert len(airflow.events(web)) == len(airflow.runs("train")) == 1

    write_shard(web.folder / "in/new.jsonl", make_records(10, 99))
    newer = succeeded(airflow.trigger(web))["version"]
    assert [event["version"] for event in airflow.events(web)] == [result["version"], newer]
    until(lambda: len(airflow.runs("train")) == 2)


@pytest.mark.parametrize("retries", [1, 0], ids=["retried", "run cleared"])
def test_the_event_is_not_lost_when_publish_dies_after_moving_latest(airflow, retries):
    dataset = airflow.add(f"announced{retries}", airflow={"retries": retries})
    dataset.out.mkdir()
    with open(dataset.out / ".lock", "ab") as lock:
        # Publish stores the version, waits here to move latest, and then reads the manifest again.
        fcntl.flock(lock, fcntl.LOCK_EX)
        run = airflow.trigger(dataset)
        (manifest,) = until(lambda: list(dataset.out.glob(paths.manifest("*"))))
        manifest.unlink()
        with barrier(manifest):
            lock.close()
            until((dataset.out / paths.LATEST).exists)
            airflow.signal(run, "publish", signal.SIGKILL)
    if not retries:
        assert finished(run) == "failed"
        assert airflow.events(dataset) == []
        airflow.clear(run)
    version = succeeded(run)["version"]
    assert task_of(run, "publish")["try_number"] == 2
    assert [event["version"] for event in airflow.events(dataset)] == [version]
