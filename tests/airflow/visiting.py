"""Asking a running Airflow for the pages of the Corpus tab."""

import json
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import httpx2

from corpusops.airflow.embedded.home import USER, Home
from tests.report.pages import Page

_LIST_ROUTES = """
import json
from corpusops.airflow.plugin import CorpusOpsPlugin
print(json.dumps([
    (method, mount["url_prefix"] + route.path)
    for mount in CorpusOpsPlugin().fastapi_apps
    for route in mount["app"].routes
    for method in route.methods
]))
"""


class Visitor:
    def __init__(self, url, user=None, password=None):
        self.http = httpx2.Client(base_url=url, timeout=120, trust_env=False)
        if user:
            granted = self.http.post("/auth/token", json={"username": user, "password": password})
            self.http.cookies.clear()
            self.http.headers["Authorization"] = f"Bearer {granted.json()['access_token']}"

    @classmethod
    def admin(cls, project):
        return cls(project.client.url, USER, Home(project.folder).password)

    def lend_login(self, page):
        """The login form would lead to Airflow's first page, which takes seconds to load."""
        token = self.http.headers["Authorization"].removeprefix("Bearer ")
        page.context.add_cookies(
            [{"name": "_token", "value": token, "url": str(self.http.base_url)}]
        )

    def get(self, dag_id, view="", **query):
        return self.http.get(f"/corpusops/{dag_id}/{view}", params=query)

    def page(self, dag_id, view="", status=200, **query):
        response = self.get(dag_id, view, **query)
        assert response.status_code == status, response.text[-1000:]
        return Page(response.text)

    def statuses(self, routes, dag_id, **query):
        """What each route answers for that DAG."""
        return {
            path: self.http.request(method, path.format(dag_id=dag_id), params=query).status_code
            for method, path in routes
        }


def in_airflow(home, code, env=None):
    """The last line that some Python prints, run with that home's settings."""
    command = [sys.executable, "-c", code]
    env = home.environment() | (env or {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.rstrip().rpartition("\n")[2]


@cache
def routes_of():
    """The method and path of every route, as the plugin's own app lists them."""
    with tempfile.TemporaryDirectory() as folder:
        routes = json.loads(in_airflow(Home(Path(folder)), _LIST_ROUTES))
    assert ["GET", "/corpusops/{dag_id}/block"] in routes
    return routes
