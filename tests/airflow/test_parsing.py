"""What the DAG file makes of a folder of recipes."""

import json
import shutil
import subprocess
import sys

import pytest

from corpusops.airflow.embedded.home import Home
from corpusops.airflow.recipes import find_recipes
from corpusops.cli.starter import THIN_FILES, write_project
from corpusops.inputs.listing.sources import list_shards
from corpusops.recipe.loading import load_recipe
from tests.helpers import ROOT, doc_code, write_recipe

BAD_SCHEDULES = {
    "cron": ("every day", "airflow.schedule cannot be 'every day'"),
    "seconds": ("0 0 3 * * *", "Give five cron fields"),
    "never": ("0 0 31 2 *", "a date that never comes"),
    "listed": (["@daily"], "Write it with no list: `schedule: '@daily'`"),
    "listed_cron": (["web", "0 3 * * *"], "'0 3 * * *' is a time"),
}
# In a process of its own, as importing Airflow takes over logging.
PARSE = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization
touched = []
def audit(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") or "untouched" in repr(arguments[:1]):
        touched.append(event)
before = set(sys.modules)
sys.addaudithook(audit)
bag = DagBag(sys.argv[1])
report = {"errors": bag.import_errors, "touched": touched[:], "new": [*set(sys.modules) - before]}
report["dags"] = {name: DagSerialization.to_dict(dag)["dag"] for name, dag in bag.dags.items()}
json.dump(report, open(sys.argv[2], "w"), default=str)
"""


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsing")
    recipes = folder / "dags/recipes"
    far = {"output": "untouched/out", "sources": {"web": {"files": "untouched/in"}}}
    write_recipe(recipes, "plain.yml", name="plain", **far)
    write_recipe(recipes, "dots.yaml", name="v1..2", airflow={"pool": "big", "max_workers": 40})
    for name, (schedule, _) in BAD_SCHEDULES.items():
        write_recipe(recipes, f"{name}.yaml", name=name, airflow={"schedule": schedule})
    write_recipe(recipes, "leap.yaml", name="leap", airflow={"schedule": "0 0 29 2 *"})
    write_recipe(recipes, "huge.yaml", name="huge", airflow={"retry_delay": 1e300})
    curate = {"dedup": "near", "mix": {"shares": {"web": 1}}}
    write_recipe(recipes, "curated.yaml", name="curated", curate=curate, **far)
    write_recipe(recipes, "twin1.yaml", name="twin")
    write_recipe(recipes, "twin2.yaml", name="twin")
    write_recipe(recipes, ".hidden.yaml", name="hidden")
    (recipes / "not yaml.yaml").write_bytes(b"\xff\x00{")
    (recipes / "docs.yaml").write_text(doc_code("guides/airflow.md", "yaml")[0])
    shutil.copy(ROOT / THIN_FILES[0], recipes.parent)
    command = [sys.executable, "-c", PARSE, recipes.parent, folder / "report.json"]
    env = Home(folder).environment()
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "report.json").read_text())


@pytest.mark.xdist_group("airflow parsing")
class TestParsing:
    def test_bad_recipes_hide_no_others_and_each_shows_its_error(self, parsed):
        assert parsed["errors"] == {}
        dags = {name: dag for name, dag in parsed["dags"].items() if name != "corpus_curated"}
        broken = {name: dag for name, dag in dags.items() if "broken recipe" in dag["tags"]}
        assert set(dags) - set(broken) == {
            "corpus_plain",
            "corpus_v1_.2",
            "corpus_news",
            "corpus_leap",
        }
        for name, (_, message) in BAD_SCHEDULES.items():
            assert message in broken.pop(f"corpus_{name}")["description"]
        assert set(broken) == {"corpus_huge", "corpus_twin", "corpus_not_yaml"}
        assert all(f"twin{n}.yaml" in broken["corpus_twin"]["description"] for n in (1, 2))
        for dag in dags.values():
            assert "corpusops" in dag["tags"]
            names = [task["__var"]["task_id"] for task in dag["tasks"]]
            assert names == ["plan", "ingest", "account", "block", "publish"]
            tasks = [task["__var"] for task in dag["tasks"]]
            assert all(one.get("partial_kwargs", one)["doc_md"].endswith(".") for one in tasks)

    def test_parsing_touches_no_storage_and_imports_no_stage(self, parsed):
        assert parsed["touched"] == []
        assert "corpusops.airflow.dags" in parsed["new"]
        heavy = {
            "numpy",
            "pandas",
            "pyarrow",
            "tokenizers",
            "fsspec",
            "corpusops.stages.plan.freezing",
        }
        assert not heavy & set(parsed["new"])

    def test_the_tasks_of_dedup_and_a_mix_stand_in_one_line_of_groups(self, parsed):
        dag = parsed["dags"]["corpus_curated"]
        steps = "plan ingest account filters dedup select summarize block publish"
        assert set(dag["task_group"]["children"]) == set(steps.split())
        tasks = [task["__var"] for task in dag["tasks"]]
        assert [one["downstream_task_ids"] for one in tasks[:-1]] == [
            [one["task_id"]] for one in tasks[1:]
        ]

    def test_the_pool_and_the_cap_reach_ingest(self, parsed):
        ingest = parsed["dags"]["corpus_v1_.2"]["tasks"][1]["__var"]["partial_kwargs"]
        assert (ingest["pool"], ingest["max_active_tis_per_dag"]) == ("big", 40)


def test_a_dag_leads_to_its_recipe_wherever_that_lies(tmp_path, monkeypatch):
    own = write_recipe(tmp_path / "dags/recipes", "a.yaml", name="web")
    loose = write_recipe(tmp_path / "elsewhere", name="loose")
    home = Home(tmp_path)
    home.link(loose, "loose")
    monkeypatch.setenv("AIRFLOW_HOME", str(home.path))
    files = {dag_id: found.path for dag_id, found in find_recipes(tmp_path / "dags").items()}
    assert files == {"corpus_web": own, "corpus_loose": loose}
    write_recipe(tmp_path / "elsewhere", name="renamed")
    assert list(find_recipes(tmp_path / "dags")) == ["corpus_web"]


def test_init_writes_the_repositorys_own_files_and_the_shards_of_its_example(tmp_path):
    write_project(str(tmp_path / "demo"))
    for name in THIN_FILES:
        assert (tmp_path / "demo" / name).read_bytes() == (ROOT / name).read_bytes()
    shutil.copytree(ROOT / "dags", tmp_path / "dags")
    example = load_recipe(tmp_path / "dags/recipes/example.yaml")
    assert len(list_shards("stdlib", example.sources["stdlib"])) == 8
