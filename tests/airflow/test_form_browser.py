"""Airflow's own dialogs as a person uses them: typing, a backfill, and clearing a failed run."""

import datetime
import re

import pytest
from playwright.sync_api import expect

import corpusops
from corpusops.airflow.buttons import OVERRIDE
from tests.airflow.harness import finished, succeeded, task_of, until
from tests.helpers import write_shard

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]


def open_dialog(page, airflow, dataset):
    page.goto(f"{airflow.client.url}/dags/{dataset.dag_id}")
    page.get_by_test_id("trigger-dag-button").click()


def type_in(page, **fields):
    for key, text in fields.items():
        page.locator(f"#element_{key}").press_sequentially(text)


def new_run(airflow, dataset, count=1):
    return until(lambda: airflow.runs(dataset.dag_id)[count - 1 :], "the form's run")[0]


def corpus_tab(page):
    page.locator("a[href$='/plugin/corpus-build']").click()
    return page.frame_locator("iframe")


def test_a_typed_trial_builds_what_was_typed_and_an_open_tab_notices_it(airflow, page):
    template = str(airflow.folder / "typed/in/{0}{1}.jsonl.zst")
    sources = {"stdlib": {"template": template, "layout": [2, 2]}}
    dataset = airflow.add("typed", shards=12, records=20, sources=sources)
    latest = corpusops.build(dataset.recipe, workers=1).version

    open_dialog(page, airflow, dataset)
    type_in(page, select='{"stdlib":[0,null]}', block_size="4,096")
    expect(page.get_by_text("As in the recipe (none)")).to_be_visible()
    page.get_by_test_id("trigger-dag-submit").click()
    trial = succeeded(run := new_run(airflow, dataset))
    assert (trial["trial"], trial["shards"]) == (True, 2)
    assert corpusops.load(dataset.out, trial["version"]).manifest.settings.block_size == 4096
    assert (corpusops.load(dataset.out).version, airflow.events(dataset)) == (latest, [])
    assert "Builds a trial. Cluster selection" in airflow.client.call("GET", run.path)["note"]

    tab = corpus_tab(page)
    expect(tab.locator("#trial")).to_contain_text(
        "Cluster selection of stdlib is [0,null], and the recipe has every shard. "
        "Block size is 4,096, and the recipe has 64."
    )
    tab.locator("#to-version").click()
    expect(tab.locator("#version")).to_have_text(trial["version"])

    empty = airflow.trigger(dataset, select={"stdlib": []})
    tab.locator("#to-new-run").click()
    expect(tab.locator("#error-plan")).to_contain_text("`select` is an empty list")
    assert finished(empty) == "failed"
    # In the trial's own tab, Build is still the trial.
    tab.locator("#to-version").click()
    expect(tab.locator("#version")).to_have_text(latest)
    tab.locator("#to-build").click()
    expect(tab.locator("#run-id")).to_have_text(run.run_id)

    open_dialog(page, airflow, dataset)
    type_in(page, block_size="512.5")
    page.get_by_test_id("trigger-dag-submit").click()
    assert finished(new_run(airflow, dataset, 3)) == "failed"
    expect(corpus_tab(page).locator("#error-plan")).to_contain_text("Block size is '512.5'")


def test_the_backfill_dialog_builds_the_days_that_were_picked_in_any_time_zone(airflow, page):
    dataset = airflow.add_daily("picked")
    days = [datetime.date(2025, 12, number) for number in (27, 28, 29)]
    for day in days:
        dataset.write_day(day, records=20)

    def start_backfill(first, last, count, **fields):
        open_dialog(page, airflow, dataset)
        page.get_by_text("Backfill", exact=True).click()
        for at, day in enumerate((first, last)):
            page.get_by_test_id("datetime-input").nth(at).click()
            page.locator("input[placeholder^=YYYY]:visible").fill(f"{day:%Y/%m/%d}")
            page.get_by_text("Date Range").click()
            expect(page.locator("input[placeholder^=YYYY]:visible")).to_have_count(0)
        expect(page.get_by_text(re.compile(f"^{count} runs? will be triggered"))).to_be_visible()
        expect(page.get_by_text(re.compile(f'^Trial.*only with "{OVERRIDE}"'))).to_be_visible()
        if fields:
            page.get_by_text(OVERRIDE, exact=True).click()
            type_in(page, **fields)
        page.get_by_role("button", name="Run Backfill").click()
        expect(page.get_by_text("Date Range")).to_be_hidden()

    def backfilled():
        return [run for run in airflow.runs(dataset.dag_id) if run.run_id.startswith("backfill")]

    # By default the dialog unpauses the DAG, which then builds yesterday too.
    dataset.write_day(datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(1), 20)
    start_backfill(days[0], days[2], 3)
    runs = backfilled()
    for run, day in zip(runs, days, strict=True):
        assert succeeded(run)["version"] == corpusops.load(dataset.out, str(day)).version
        assert airflow.client.call("GET", run.path)["note"] == f"Builds {day}."
    page.goto(f"{airflow.client.url}/dags/{dataset.dag_id}/runs/{runs[0].run_id}")
    tab = corpus_tab(page)
    expect(tab.locator("h1")).to_have_text("Build of 2025-12-27")
    expect(tab.locator("#other-runs b")).to_contain_text([str(day) for day in days[::-1]])

    airflow.end_backfills(dataset.dag_id)
    earlier = datetime.date(2025, 12, 20)
    start_backfill(earlier, earlier, 1, date=str(days[0]))
    assert finished(dated := backfilled()[-1]) == "failed"
    assert "would build that one day" in dated.xcom("plan", "error")


def test_a_failed_build_leads_to_its_cure(airflow, page):
    dataset = airflow.add("cured", records=20)
    shard = write_shard(dataset.folder / "in/bad.jsonl", '{"text": "a"}\n{bad\n')
    run = airflow.trigger(dataset)
    assert finished(run) == "failed"
    home = f"{airflow.client.url}/dags/{dataset.dag_id}/runs/{run.run_id}"
    page.goto(home)
    expect(corpus_tab(page).locator("#rejects")).to_contain_text(str(shard))

    def clear(address):
        page.goto(address)
        page.get_by_role("button", name="Press shift+c to clear").click()
        page.get_by_role("button", name="Confirm").click()

    write_shard(shard, '{"text": "a"}\n{"text": "b"}\n')
    clear(f"{home}/tasks/account")
    until(lambda: task_of(run, "account")["try_number"] == 2, "the second try")
    assert finished(run) == "failed"
    page.goto(home)
    tab = corpus_tab(page)
    expect(tab.locator("#error-account")).to_contain_text(f"was planned: {shard} Clearing a task")
    expect(tab.locator("#error-account")).to_contain_text("clear the whole run")
    expect(tab.locator("#rejects")).to_be_hidden()

    clear(home)
    expect(corpus_tab(page).locator("#state")).to_have_text("done")
    assert (succeeded(run)["documents"], succeeded(run)["segments_built"]) == (22, 1)
