"""Airflow 3.3, which `make test-ci` installs apart, and versions that the plugin does not know."""

import json
import os
import sys

import pytest
from playwright.sync_api import expect

import corpusops
from corpusops.airflow.embedded.home import Home
from corpusops.airflow.embedded.server import serving
from tests.airflow.harness import Dataset, Project, succeeded
from tests.airflow.visiting import Visitor, in_airflow, routes_of
from tests.helpers import ROOT
from tests.report.browser import TIMEOUT_MS, browsing
from tests.report.datasets import write_curated

pytestmark = pytest.mark.ci

PYTHON_33 = os.environ.get("AIRFLOW33_PYTHON") or str(ROOT / ".venv-airflow33/bin/python")
AS_OTHER_VERSIONS = """
import json, logging, airflow
from corpusops.airflow.plugin import CorpusOpsPlugin
said = []
logging.getLogger("corpusops").addFilter(lambda record: said.append(record.getMessage()))
for airflow.__version__ in ("3.2.2", "3.5.0", "3.30.0"):
    plugin = CorpusOpsPlugin()
    assert plugin.fastapi_apps == plugin.external_views == plugin.react_apps == []
print(json.dumps(said))
"""


def test_the_dag_and_the_tab_work_on_airflow_3_3(tmp_path, monkeypatch):
    settings = write_curated(tmp_path) | {"shards": 0, "segment_bytes": 2**20}
    dataset, home = Dataset.write("older", tmp_path, tmp_path, **settings), Home(tmp_path)
    twin = Dataset.write("older", tmp_path / "twin", tmp_path / "twin", **settings)
    version = corpusops.build(twin.recipe, workers=1, date="2025-12-01").version
    home.link(dataset.recipe, dataset.name)
    routes = routes_of()
    monkeypatch.setattr(sys, "executable", PYTHON_33)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    with serving(home) as server, browsing(viewport={"width": 2200, "height": 1200}) as page:
        project, url = Project(tmp_path, server.client), server.client.url
        assert project.client.call("GET", "/version")["version"].startswith("3.3.")
        project.parsed(dataset.dag_id)
        run = project.trigger(dataset, date="2025-12-01")
        assert succeeded(run)["version"] == version
        project.clear(run, "publish")
        succeeded(run)
        assert [event["version"] for event in project.events(dataset)] == [version]

        admin = Visitor.admin(project)
        assert set(admin.statuses(routes, dataset.dag_id, run=run.run_id).values()) == {200}
        assert set(Visitor(url).statuses(routes, dataset.dag_id).values()) == {401}
        admin.lend_login(page)
        page.goto(f"{url}/dags/{dataset.dag_id}/runs/{run.run_id}")
        page.locator("a[href$='/plugin/corpus-build']").click()
        tab = page.frame_locator("iframe")
        tab.locator("#workers").get_by_text("3 of 3").wait_for()
        tab.locator("#published").click()
        expect(tab.locator("#version")).to_have_text(version, timeout=TIMEOUT_MS)
        assert home.deaths == []
        # A managed service may keep the DAGs' folder from its API server.
        dataset.recipe.unlink()
        assert admin.page(dataset.dag_id).text("version") == version


def test_on_any_other_version_the_plugin_switches_itself_off_and_says_so(tmp_path):
    said = json.loads(in_airflow(Home(tmp_path), AS_OTHER_VERSIONS))
    assert len(said) == 3
    assert said[1].endswith("switched off: it needs Airflow 3.3 or 3.4, and this is 3.5.0.")
