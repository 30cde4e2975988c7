"""Mistakes in a recipe, and edits during a run, on the real scheduler and in the Corpus tab."""

import pytest
from playwright.sync_api import expect

import corpusops
from corpusops.formats import paths
from tests.airflow.harness import Dataset, finished, states, succeeded, task_of, until
from tests.airflow.visiting import Visitor
from tests.chat.chats import CHATML, assistant, records, user, write_chat_tokenizer
from tests.helpers import edit_recipe, run_cli, write_shard

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]


@pytest.fixture(scope="module")
def admin(airflow):
    return Visitor.admin(airflow)


def test_an_export_that_cannot_write_shows_its_task_and_error(airflow, admin):
    place = airflow.folder / "unwritable/exports"
    dataset = airflow.add("unwritable", exports={"megatron": str(place)}, airflow={"retries": 0})
    with dataset.held_at(3) as reached:
        run = airflow.trigger(dataset)
        reached()
        place.touch()
    assert finished(run) == "failed"
    page = admin.page(dataset.dag_id)
    assert page.texts("ol[@class='stages']/li")[4:] == [
        "publish done",
        "plan exports failed",
        "export not run",
        "finish exports not run",
    ]
    assert str(place) in page.text("error-plan_exports")
    assert "no message" not in page.text()
    log = airflow.log(run, "ingest")
    assert " of 1 shard, " in log and "Now in web/00" in log


def test_a_pool_that_does_not_exist_is_named_and_its_cure_works(airflow, admin):
    dataset = airflow.add("pooled", records=20, airflow={"pool": "defualt_pool"})
    assert "no pool named defualt_pool" in run_cli("airflow", "run", dataset.recipe).stderr
    run = airflow.trigger(dataset)
    why = until(lambda: admin.page(dataset.dag_id).text("wait-1"), "the reason")
    assert "no pool named defualt_pool" in why and "clear the whole run" in why
    edit_recipe(dataset.recipe, airflow={"pool": "default_pool"})
    airflow.parsed(dataset.dag_id)
    airflow.clear(run)
    succeeded(run)


def test_a_wrong_schedule_is_shown_and_a_fixed_recipe_is_paused_only_with_a_schedule(
    airflow, admin, page
):
    daily = airflow.add("dialy", shards=0, airflow={"schedule": "@dialy"})
    page.goto(f"{airflow.client.url}/corpusops/{daily.dag_id}/")
    expect(page.locator("main")).to_contain_text("schedule cannot be '@dialy'")
    for schedule, problem in [
        ("0 0 3 * * *", "Give five cron fields"),
        ("0 0 30 2 *", "a date that never comes"),
        (["@daily"], "Write it with no list"),
    ]:
        edit_recipe(daily.recipe, airflow={"schedule": schedule})
        expect(page.locator("main")).to_contain_text(problem)
    misspelt = airflow.add("shedule", shards=0, airflow={"shedule": "@daily"})
    plain = airflow.add("mistyped", records=20, airflow={"wrokers": 1})
    for dataset in (daily, misspelt):
        edit_recipe(dataset.recipe, airflow={"schedule": "@daily"})
    edit_recipe(plain.recipe, airflow={"workers": 1})
    assert admin.page(daily.dag_id).texts("h1") == ["Nothing is published yet"]
    paused = [airflow.parsed(one.dag_id)["is_paused"] for one in (daily, misspelt, plain)]
    assert paused == [True, True, False]
    # As the manual says, a DAG that is on takes up a new schedule as if it had been unpaused.
    edit_recipe(plain.recipe, airflow={"schedule": "@daily"})
    airflow.parsed(plain.dag_id, "0 0 * * *")
    assert until(lambda: airflow.runs(plain.dag_id))[0].run_id.startswith("scheduled")


def test_a_typo_saved_during_a_run_stops_neither_it_nor_its_pages(airflow, admin, page, tmp_path):
    dataset = airflow.add("typo", exports={"megatron": str(airflow.folder / "typo/exports")})
    page.goto(f"{airflow.client.url}/corpusops/{dataset.dag_id}/")
    with dataset.held_at(3):
        run = airflow.trigger(dataset)
        page.locator("#shards").get_by_text("to offset").wait_for()
        edit_recipe(dataset.recipe, blokcs=1)
        assert (
            "broken recipe" in airflow.parsed(dataset.dag_id, "broken recipe")["dag_display_name"]
        )
        page.locator("#recipe-problem").get_by_text("Did you mean 'blocks'?").wait_for()
        assert page.locator("#shards").is_visible() and page.locator("#stale").is_hidden()
    version = succeeded(run)["version"]
    assert len(airflow.events(dataset)) == 1
    twin = Dataset.write("typo", tmp_path, tmp_path)
    assert corpusops.build(twin.recipe, workers=1).version == version
    for view, query in [("version", {"version": version}), ("published", {"run": run.run_id})]:
        assert admin.page(dataset.dag_id, view, **query).text("version") == version
    assert states(run)["finish_exports"] == "success"
    page.get_by_role("heading", name="The recipe is wrong", level=1).wait_for()
    dataset.recipe.write_text(dataset.recipe.read_text().replace("blokcs: 1\n", ""))
    page.locator("#version").get_by_text(version).wait_for()

    # The page now shows a version, and still notices the next run.
    write_shard(dataset.folder / "in/new.jsonl", [{"text": "more"}])
    airflow.parsed(dataset.dag_id)
    newer = succeeded(airflow.trigger(dataset))["version"]
    page.locator("#version").get_by_text(newer).wait_for()


def test_a_paused_run_says_so_and_a_cleared_trial_stays_the_trial_of_its_note(airflow, page):
    dataset = airflow.add("paused")
    with dataset.held_at(3) as reached:
        run = airflow.trigger(dataset, block_size=8)
        reached()
        airflow.pause(dataset.dag_id)
        page.goto(f"{airflow.client.url}/corpusops/{dataset.dag_id}/")
        expect(page.locator("#state")).to_have_text("paused")
        expect(page.locator("#paused")).to_contain_text("unpause the DAG")
        expect(page.locator("main")).not_to_contain_text("running for")
        airflow.unpause(dataset.dag_id)
        expect(page.locator("#state")).to_have_text("running")
    assert succeeded(run)["trial"]
    assert airflow.client.call("GET", run.path)["note"].startswith("Builds a trial.")
    edit_recipe(dataset.recipe, blocks={"size": 8})
    airflow.clear(run)
    assert succeeded(run)["trial"] and not (dataset.out / paths.LATEST).exists()
    page.goto(f"{airflow.client.url}/dags/{dataset.dag_id}/runs/{run.run_id}")
    expect(page.get_by_text("trial. Its fields are as in the recipe").first).to_be_visible()


def test_a_run_whose_dag_loses_a_task_that_its_plan_needs_publishes_nothing(airflow):
    exports = {"megatron": str(airflow.folder / "lost/exports")}
    dataset = airflow.add("lost", exports=exports, airflow={"retries": 0})
    with dataset.held_at(3) as reached:
        run = airflow.trigger(dataset)
        reached()
        edit_recipe(dataset.recipe, exports={})
        airflow.parsed(dataset.dag_id)
        until(lambda: states(run)["export"] == "removed", "the run to lose its task")
    assert finished(run) == "failed"
    assert "does not have: plan_exports, finish_exports." in run.xcom("account", "error")
    assert not (dataset.out / paths.LATEST).exists()


def test_clearing_a_task_after_an_edit_of_the_recipe_says_to_clear_the_run(airflow):
    dataset = airflow.add("lenient", records=20)
    write_shard(dataset.folder / "in/bad.jsonl", '{"text": "a"}\n{bad\n')
    run = airflow.trigger(dataset)
    assert (finished(run), states(run)["publish"]) == ("failed", "upstream_failed")
    until(lambda: not dataset.live_marks, "the failed run's mark to go")
    for number, expected in [(2, "1 of 22 records were rejected"), (3, "planned:\n  the recipe\n")]:
        airflow.clear(run, "account")
        until(lambda number=number: task_of(run, "account")["try_number"] == number)
        assert finished(run) == "failed"
        assert expected in run.xcom("account", "error")
        edit_recipe(dataset.recipe, max_rejected=0.5)
    airflow.clear(run)
    assert succeeded(run)["version"] == corpusops.load(dataset.out).version


def test_a_template_that_takes_all_memory_fails_its_task_with_no_retry(airflow, tmp_path):
    greedy = "{% if messages[0].content == 'More' %}{{ 'a' * 10 ** (8 + messages | length) }}"
    write_chat_tokenizer(tmp_path / "model", greedy + "{% endif %}" + CHATML)
    shard = write_shard(tmp_path / "chats.jsonl", records([user("More"), assistant("Yes")]))
    sources = {"chats": {"files": str(shard), "messages": "messages"}}
    dataset = airflow.add("greedy", shards=0, sources=sources, tokenizer=str(tmp_path / "model"))
    run = airflow.trigger(dataset)
    assert finished(run) == "failed"
    assert "chat template was stopped for needing" in run.xcom("ingest", "error", 0)
    assert task_of(run, "ingest")["try_number"] == 1
