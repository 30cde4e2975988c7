"""One DAG's readers and credentials against another's, on an Airflow with the FAB auth manager."""

import json
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from playwright.sync_api import expect

import corpusops
from corpusops.airflow.embedded.home import USER, Home
from corpusops.airflow.embedded.server import serving
from tests.airflow.harness import Dataset, Project, succeeded
from tests.airflow.visiting import Visitor, in_airflow, routes_of
from tests.report.browser import TIMEOUT_MS, browsing, log_in
from tests.report.datasets import write_curated
from tests.storage import web_server
from tests.storage.bucket import Bucket

pytestmark = [pytest.mark.xdist_group("fab"), pytest.mark.ci]

MANAGER = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
FAB = {"AIRFLOW__CORE__AUTH_MANAGER": MANAGER}
ADD_USERS = """
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.utils.db import upgradedb

upgradedb()
with get_application_builder() as builder:
    users, roles = builder.sm, {roles!r}
    users.sync_roles()
    for role, resources in roles.items():
        users.bulk_sync_roles([dict(role=role, perms=[("can_read", one) for one in resources])])
    for name, role in [({admin!r}, "Admin"), *zip(roles, roles)]:
        users.add_user(name, name, name, name + "@example.com", users.find_role(role), {password!r})
"""
OF_RUNS = ["DAG Runs", "Task Instances", "XComs"]
ROLES = {
    # Without "Plugins", Airflow's UI draws no plugin's tab.
    "reader": ["DAG:corpus_mine", "Plugins", *OF_RUNS],
    "glancer": ["DAG:corpus_mine"],
    "stranger": ["DAG:corpus_theirs", *OF_RUNS],
}


@pytest.fixture(scope="module")
def bucket():
    with closing(Bucket()) as server:
        yield server


@pytest.fixture(scope="module")
def connections():
    """Two dummy keys. A service on loopback grants each a token that is its connection's name."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = rsa.generate_private_key(65537, 2048).private_bytes(*form, serialization.NoEncryption())

    def grant(request):
        return 200, {}, json.dumps({"access_token": request.path[1:], "expires_in": 3600}).encode()

    def connection(token_uri):
        key = {"private_key": pem.decode(), "client_email": "a@example.com", "token_uri": token_uri}
        return json.dumps({"conn_type": "generic", "extra": {"keyfile_dict": key}})

    with web_server.serving(grant) as address:
        yield {f"AIRFLOW_CONN_{one.upper()}": connection(f"{address}/{one}") for one in "ab"}


@pytest.fixture(scope="module")
def fab(tmp_path_factory, bucket, connections):
    folder = tmp_path_factory.mktemp("fab")
    home = Home(folder)
    for name in ("mine", "theirs"):
        settings = write_curated(folder / name) if name == "theirs" else {"records": 20}
        home.link((dataset := Dataset.write(name, folder / name, folder, **settings)).recipe, name)
    corpusops.build(dataset.recipe, workers=1)
    for name in ("a", "b", "absent"):
        output = bucket.put_folder(dataset.out, name)
        one = Dataset.write(
            name, folder / name, folder, output=output, airflow={"gcs_conn_id": name}
        )
        home.link(one.recipe, name)
    home.configure(0, 0, 0)
    in_airflow(home, ADD_USERS.format(admin=USER, password=home.password, roles=ROLES), FAB)
    env = FAB | connections | {"API_ENDPOINT_OVERRIDE": bucket.endpoint}
    with serving(home, env=env) as server:
        project = Project(folder, server.client, server.session)
        project.parsed("corpus_mine")
        yield project


def test_a_dags_pages_are_for_those_who_may_read_that_dag(fab):
    home, url = Home(fab.folder), fab.client.url
    version = succeeded(run := fab.client.trigger("corpus_mine"))["version"]
    reader, glancer, stranger = (Visitor(url, name, home.password) for name in ROLES)

    def answers(visitor, dag_id, **query):
        return set(visitor.statuses(routes_of(), dag_id, run=run.run_id, **query).values())

    assert answers(Visitor(url), "corpus_mine") == {401}
    assert answers(reader, "corpus_mine") == answers(glancer, "corpus_mine") == {200}
    assert answers(stranger, "corpus_mine") == answers(reader, "corpus_theirs") == {403}
    assert stranger.page("corpus_theirs").text("version")
    asking = stranger.http.get("/corpusops/corpus_mine/version?dag_id=corpus_theirs")
    assert asking.status_code == 403

    assert reader.page("corpus_mine", "build").text("published") == version
    assert glancer.page("corpus_mine").text("version") == version
    for view in ("build", "published"):
        assert glancer.page("corpus_mine", view, run=run.run_id).texts("h1") == ["Runs are hidden"]

    with browsing(viewport={"width": 2200, "height": 1200}) as page:
        log_in(page, f"{url}/corpusops/corpus_mine/version", "reader", home.password)
        page.goto(f"{url}/dags/corpus_mine/plugin/corpus")
        tab = page.frame_locator("iframe")
        expect(tab.locator("#version")).to_have_text(version, timeout=TIMEOUT_MS)
        tab.locator("#to-block").click()
        expect(tab.locator(".id").first).to_have_text("0-0", timeout=TIMEOUT_MS)
        assert page.goto(f"{url}/corpusops/corpus_theirs/block").status == 403
        assert "may read this DAG" in page.inner_text("main")


def test_every_page_of_a_bucket_says_what_it_says_of_the_same_files_on_a_disk(fab, bucket):
    admin, disk = Visitor.admin(fab), str(fab.folder / "theirs/out")
    views = [(path.rpartition("/")[2], {}) for _, path in routes_of()]
    views = [one for one in views if one[0] not in ("published", "runs")]
    views += [("examples", {"verdict": one}) for one in ("near_duplicate", "contaminated")]
    views += [("search", {"q": "poor"}), ("block", {"split": "validation", "block": 1})]
    for view, query in views:
        there, here = (
            admin.page(f"corpus_{one}", view, longer=1, **query) for one in ("a", "theirs")
        )
        assert there.text().replace(f"{bucket.url}/a", disk) == here.text(), view


def test_a_bucket_is_read_with_the_connection_of_its_own_recipe(fab, bucket):
    admin = Visitor.admin(fab)
    for name in "aba":
        bucket.configure(log=[])
        assert admin.page(f"corpus_{name}").rows("splits")
        found = admin.page(f"corpus_{name}", "search", q="good-7", by="id")
        assert found.texts("dd[@class='place']") == ["web/a.jsonl:8"]
        assert {one["token"] for one in bucket.requests()} == {f"Bearer {name}"}
    bucket.configure(log=[])
    assert "Airflow has no connection absent" in admin.page("corpus_absent", status=503).text()
    assert not bucket.requests()
