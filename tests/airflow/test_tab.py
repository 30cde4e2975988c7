"""The Corpus tab's routes, on the real API server."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

import corpusops
from corpusops.airflow.embedded.home import Home
from corpusops.recipe.loading import load_recipe
from corpusops.stages.plan.freezing import Options, make_plan
from tests.airflow.harness import Dataset, barrier, finished, succeeded, task_of, until
from tests.airflow.visiting import Visitor, in_airflow, routes_of
from tests.helpers import write_shard
from tests.report.pages import HOSTILE, Page

pytestmark = pytest.mark.xdist_group("airflow")

VIEWS = ("version", "curation", "examples", "document", "search", "rejects", "history", "block")
VIEWS += ("column", "conditions", "trials")


@pytest.fixture(scope="module")
def admin(airflow):
    return Visitor.admin(airflow)


@pytest.fixture(scope="module")
def shown(airflow):
    """Built outside Airflow, so its DAG has no run."""
    dataset = airflow.add("shown", records=20)
    corpusops.build(dataset.recipe, workers=1)
    return dataset


@pytest.mark.ci
def test_every_route_wants_a_login(airflow, admin, shown):
    routes, anybody = routes_of(), Visitor(airflow.client.url)
    for dag_id in (shown.dag_id, "corpus_absent"):
        assert set(anybody.statuses(routes, dag_id).values()) == {401}
    assert str(shown.out) not in anybody.get(shown.dag_id).text
    assert 401 not in admin.statuses(routes, shown.dag_id).values()
    for dag_id in ("corpus_absent", "~"):
        assert set(admin.statuses(routes, dag_id, run="x").values()) == {404}


@pytest.mark.parametrize("view", ["", *VIEWS, "build", "stopped", "runs", "absent"])
def test_every_answer_carries_the_policy(admin, shown, view):
    response = admin.get(shown.dag_id, view)
    assert response.status_code == (404 if view == "absent" else 200)
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    assert response.headers["Cache-Control"] == "no-store"


def test_no_name_reaches_outside_the_dags_own_output(admin, shown):
    other = Dataset.write("other", shown.folder / "other", shown.folder / "other", records=5)
    foreign = corpusops.build(other.recipe, workers=1).version
    own = corpusops.load(shown.out).version
    climbing = f"../../other/out/versions/{foreign}"
    assert (shown.out / "versions" / climbing / "manifest.json").is_file()
    for view in (*VIEWS, "report"):
        assert admin.get(shown.dag_id, view, version=own).status_code == 200
        for version in (foreign, climbing, f"{own}/../{own}", f"{other.out}@{foreign}", HOSTILE):
            page = admin.page(shown.dag_id, view, 404, version=version)
            assert f"This dataset has no version {version}." in page.text()
    for split in ("../splits/train", f"../{climbing}/splits/train", "train[:1]"):
        assert "There is no split" in admin.page(shown.dag_id, "block", 404, split=split).text()
    assert "block: Input should be" in admin.page(shown.dag_id, "block", 400, block="x").text()
    admin.page(shown.dag_id, "build", 404, run="../x\0")


def test_a_version_is_named_by_a_prefix_or_as_latest(admin, shown):
    own = corpusops.load(shown.out).version
    for name in (own[:4], "latest"):
        assert admin.page(shown.dag_id, "version", version=name).text("version") == own
        assert own in admin.page(shown.dag_id, "history", version=name).text("changes")
    admin.page(shown.dag_id, "version", 404, version="1999-01-01")


def test_a_number_or_a_query_out_of_range_is_refused(admin, shown):
    for number in (-1, 20, 10**30):
        admin.page(shown.dag_id, "document", 404, number=number)
    admin.page(shown.dag_id, "search", 400, q="a" * 1001)
    admin.page(shown.dag_id, "search", 400, q="select 1", by="sql")
    admin.page(shown.dag_id, "examples", 400, verdict="1=1")


def test_one_long_search_runs_at_a_time_and_other_pages_go_on(airflow, admin):
    dataset = airflow.add("busy", records=5)
    corpusops.build(dataset.recipe, workers=1)
    (file,) = dataset.out.glob("versions/*/shards.json")
    file.unlink()
    query = {"q": "a", "by": "id", "longer": 1}
    with ThreadPoolExecutor(2) as pool, barrier(file):
        both = [pool.submit(admin.get, dataset.dag_id, "search", **query) for _ in range(2)]
        assert next(as_completed(both)).result().status_code == 429
        assert admin.page(dataset.dag_id, "version").rows("splits")
    assert admin.get(dataset.dag_id, "search", longer=1).status_code == 200


def test_the_report_downloads(admin, shown):
    response, version = admin.get(shown.dag_id, "report"), corpusops.load(shown.out).version
    assert response.headers["Content-Disposition"] == f'attachment; filename="shown-{version}.html"'
    assert not Page(response.text).all("script")


def test_a_broken_recipe_shows_its_error(admin):
    assert "Did you mean 'output'?" in admin.page("corpus_broken", status=503).text()


@pytest.mark.ci
def test_a_task_that_loads_the_plugin_imports_nothing_for_the_tab(airflow):
    code = (
        "import json, sys, airflow.plugins_manager as plugins; before = set(sys.modules); "
        "plugins.ensure_plugins_loaded(); print(json.dumps(sorted(set(sys.modules) - before)))"
    )
    added = json.loads(in_airflow(Home(airflow.folder), code))
    assert "corpusops.airflow.plugin" in added
    heavy = ("corpusops.report", "corpusops.airflow.tab", "fastapi", "numpy")
    assert not [name for name in added if name.startswith(heavy)]


@pytest.mark.ci
def test_a_build_is_followed_through_a_retry_to_its_version(airflow, admin, shown):
    dataset = airflow.add("followed", airflow={"retry_delay": 3})

    def page(view="", **query):
        return admin.page(dataset.dag_id, view, **query)

    for view in ("", "build", "version", "history", "block"):
        assert page(view).texts("h1") == ["Nothing is published yet"]
    with dataset.held_at(3) as reached:
        run = airflow.trigger(dataset)
        reached()
        row = until(lambda: [one for one in page().rows("shards") if one[5]])[0]
        assert row[:2] == ["web/00.jsonl.zst", "reading"] and row[5].startswith("segment ")
        assert page("published", run=run.run_id).text("state") == "running"
        airflow.signal(run, "ingest", signal.SIGTERM)
        error = until(lambda: page().text("error-ingest"), "the retry's reason")
        assert "is tried again" in error and "SIGTERM" in error
    result = succeeded(run)
    assert page().text("version") == result["version"]
    assert page("published", run=run.run_id).text("version") == result["version"]
    ended = page("build")
    assert (ended.text("state"), ended.text("error-ingest")) == ("done", None)
    assert ended.rows("workers")[0][1] == f"done try {task_of(run, 'ingest')['try_number']}"
    assert "Resumed web/00.jsonl.zst at offset" in ended.text("workers")
    admin.page(shown.dag_id, "build", 404, run=run.run_id)

    bad = write_shard(dataset.folder / "in/bad.jsonl", '{"text": "a"}\n{bad\n')
    assert finished(airflow.trigger(dataset)) == "failed"
    stopped = page()
    assert stopped.rows("rejects") == [["not valid JSON", "1", str(bad), "2", "14"]]
    assert stopped.tiles["Reused"][0] == "1 of 2"
    assert stopped.texts("details//span") == ["failed", "done"]

    # An edited XCom value leads to no other dataset's plan or version.
    plan = make_plan(load_recipe(shown.recipe), Options()).location
    for task, key, value in [
        ("plan", "run", {"plan": plan, "workers": 1, "gcs_conn_id": None}),
        ("publish", "return_value", {"version": corpusops.load(shown.out).version}),
    ]:
        entry = f"{run.path}/taskInstances/{task}/xcomEntries/{key}"
        airflow.client.call("PATCH", entry, {"value": value})
    assert "plan is not in the recipe's output" in page("build", run=run.run_id).text()
    admin.page(dataset.dag_id, "published", 404, run=run.run_id)
