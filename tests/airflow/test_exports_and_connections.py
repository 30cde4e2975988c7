"""A recipe's `exports` and `gcs_conn_id`, on the real scheduler."""

import json

import numpy as np
import pytest

import corpusops
from tests.airflow.harness import finished, states, succeeded, task_of
from tests.helpers import tokens_of

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]


def test_exports_are_mapped_tasks_that_a_trial_and_a_failed_run_leave_out(airflow):
    # Among the shards, where the next run must not take it for one.
    place = airflow.folder / "exported/in"
    exports = dict.fromkeys(("megatron", "parquet"), str(place))
    dataset = airflow.add("exported", exports=exports)
    run = airflow.trigger(dataset)
    version = succeeded(run)["version"]
    assert [task["state"] for task in run.tasks(task_id="export")] == ["success"]
    assert [one["version"] for one in run.xcom("finish_exports", "return_value")] == [version] * 2
    (tokens,) = place.glob("*-megatron-*/train/*.bin")
    assert np.fromfile(tokens, "<u2").tolist() == tokens_of(corpusops.load(dataset.out))
    assert "data-path" in airflow.log(run, "finish_exports")

    trial = airflow.trigger(dataset, block_size=8)
    assert succeeded(trial)["shards"] == 1
    assert (states(trial)["export"], trial.xcom("finish_exports", "return_value")) == (
        "skipped",
        [],
    )
    assert len(list(place.glob("*/complete.json"))) == 2
    assert finished(airflow.trigger(dataset, date="2999-01-01")) == "failed"


def test_the_connection_is_applied_and_its_secret_reaches_no_log(airflow):
    dataset = airflow.add("connected", airflow={"gcs_conn_id": "bucket_key"})
    run = airflow.trigger(dataset)
    assert (finished(run), task_of(run, "plan")["try_number"]) == ("failed", 1)
    assert "no connection bucket_key" in run.xcom("plan", "error")

    extra = json.dumps({"keyfile_dict": {"private_key": "not-a-real-key"}})
    connection = {"connection_id": "bucket_key", "conn_type": "generic", "extra": extra}
    airflow.client.call("POST", "/connections", connection)
    run = airflow.trigger(dataset)
    assert finished(run) == "failed"
    assert "keyfile_dict of the Google Cloud connection" in run.xcom("plan", "error")
    assert "not-a-real-key" not in airflow.log(run, "plan") + run.xcom("plan", "error")

    airflow.client.call("DELETE", "/connections/bucket_key")
    airflow.client.call("POST", "/connections", connection | {"extra": '{"project": "mine"}'})
    assert succeeded(airflow.trigger(dataset))["documents"] == 300
