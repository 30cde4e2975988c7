"""Curated recipes on the real scheduler."""

import json

import pytest

import corpusops
from tests.airflow.harness import Dataset, finished, states, succeeded, task_of, until
from tests.helpers import edit_recipe, make_records, run_cli, tokens_of, write_shard

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]


def test_every_rule_gives_the_version_of_build_and_a_budget_makes_a_trial(airflow, tmp_path):
    folder = airflow.folder / "curated"
    texts = [" ".join(f"w{number}x{word}" for word in range(60)) for number in range(60)]
    # Each shard has the second half of the one before it.
    for shard in range(10):
        own = texts[5 * shard : 5 * shard + 10]
        records = [{"text": one, "id": f"{shard}-{at}", "score": at} for at, one in enumerate(own)]
        write_shard(folder / f"web/{shard}.jsonl", records)
    write_shard(folder / "books.jsonl", [*make_records(40), {"text": f"{texts[12]} more"}])
    write_shard(folder / "eval.jsonl", [{"text": texts[22]}])
    (folder / "takedowns.txt").write_text("0-1\n")
    settings = {
        "shards": 0,
        "index_documents": 30,
        "sources": {
            "books": {"files": str(folder / "books.jsonl"), "repeat": 2},
            "web": {"files": str(folder / "web"), "where": "score > 0"},
        },
        "curate": {
            "exclude": {"files": str(folder / "takedowns.txt"), "sources": ["web"]},
            "decontaminate": {"exam": {"files": str(folder / "eval.jsonl")}},
            "dedup": "near",
            "mix": {"tokens": 12_000, "shares": {"web": 2, "books": 1}},
        },
    }
    dataset = airflow.add("curated", airflow={"workers": 2}, **settings)
    local = corpusops.build(Dataset.write("curated", tmp_path, tmp_path, **settings).recipe, 1)
    done = run_cli("airflow", "run", dataset.recipe, "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["version"], result["dropped"]) == (local.version, local.dropped)
    reasons = {"excluded", "filtered", "contaminated", "duplicate", "near_duplicate", "not_sampled"}
    assert set(local.dropped) == reasons
    (run,) = airflow.runs(dataset.dag_id)
    assert result["shards_new"] == local.shards_new
    assert run.xcom("publish", "return_value")["shards_new"][8:] == ["and 3 more"]

    (event,) = airflow.events(dataset)
    assert event["dropped"] == local.dropped
    assert event["curation"]["sources"]["web"]["dropped"]["excluded"]["documents"] == 1
    assert "score > 0" in event["curation"]["rules"].values()

    trial = succeeded(run := airflow.trigger(dataset, tokens="6e3", shares='{"web": 1}', tag="web"))
    assert (trial["trial"], trial["segments_built"]) == (True, 0)
    assert corpusops.load(dataset.out, "web").manifest.curation.rules["mix.shares.web"] == 1
    assert abs(trial["splits"]["train"]["num_tokens"] - 6000) < 1000
    assert "Token budget is 6,000" in airflow.client.call("GET", run.path)["note"]
    assert (corpusops.load(dataset.out).version, airflow.events(dataset)) == (
        local.version,
        [event],
    )


def test_a_selection_of_a_recipe_with_no_rules_has_its_held_out_split(airflow):
    sources = {"web": {"template": str(airflow.folder / "pinned/in/0{0}.jsonl.zst"), "layout": [2]}}
    splits = {"train": 1, "validation": 1}
    dataset = airflow.add("pinned", shards=2, records=20, sources=sources, splits=splits)
    whole = corpusops.load(dataset.out, corpusops.build(dataset.recipe, 1).version)
    version = succeeded(airflow.trigger(dataset, select={"web": [1]}))["version"]
    trial = corpusops.load(dataset.out, version)
    assert tokens_of(trial, "validation") == tokens_of(whole, "validation")
    assert 0 < len(tokens_of(trial)) < len(tokens_of(whole))


def test_rules_added_during_a_run_are_left_to_the_next_run(airflow):
    dataset = airflow.add("grown")
    with dataset.held_at(3) as reached:
        run = airflow.trigger(dataset)
        reached()
        edit_recipe(dataset.recipe, curate={"mix": {"tokens": 2000, "shares": {"web": 1}}})
        airflow.parsed(dataset.dag_id)
        until(lambda: "summarize" in states(run), "the run to gain tasks")
    assert succeeded(run)["dropped"] == {}
    assert (states(run)["block"], len(corpusops.load(dataset.out).documents("train"))) == (
        "success",
        300,
    )
    assert set(succeeded(airflow.trigger(dataset))["dropped"]) == {"not_sampled"}


def test_a_cleared_run_may_have_fewer_tasks_or_more(airflow):
    settings = {"index_documents": 50, "curate": {"mix": {"tokens": 2000, "shares": {"web": 1}}}}
    dataset = airflow.add("widths", airflow={"workers": 2}, **settings)
    run = airflow.trigger(dataset)
    version = succeeded(run)["version"]
    for workers in (1, 3):
        edit_recipe(dataset.recipe, airflow={"workers": workers, "retries": 0})
        airflow.clear(run)
        assert succeeded(run)["version"] == version
        assert [one["state"] for one in run.tasks(task_id="mix")].count("success") == workers
    airflow.clear(run, "filter")
    assert succeeded(run)["version"] == version


def test_an_error_in_dealing_names_its_stage_and_is_not_retried(airflow):
    sources = {"web": {"files": str(airflow.folder / "starved/in"), "where": "num_tokens < 0"}}
    settings = {"sources": sources, "curate": {"mix": {"tokens": 2000, "shares": {"web": 1}}}}
    run = airflow.trigger(airflow.add("starved", records=20, **settings))
    assert finished(run) == "failed"
    error = run.xcom("repeat", "error", 0)
    assert "The mix gives web a share" in error and error.endswith("the next stage, mix.")
    assert (task_of(run, "repeat")["try_number"], states(run)["mix"]) == (1, "upstream_failed")
