"""What can be told from the cluster's files without starting anything."""

import base64
import os
import re
import stat
import subprocess
import sys

import pytest
import yaml

from corpusops.recipe.loading import load_recipe
from tests.cluster.compose import copy_project, each_text, prepare, services_of, variables_of
from tests.helpers import ROOT, doc_code

pytestmark = pytest.mark.xdist_group("cluster")

SECRETS = ["ADMIN_PASSWORD", "POSTGRES_PASSWORD", "REDIS_PASSWORD"]
SECRETS += ["FERNET_KEY", "API_SECRET_KEY", "JWT_SECRET"]


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path)


def config(project):
    """`docker-compose config`, which needs no engine and is given none."""
    env = {"PATH": os.environ["PATH"], "DOCKER_HOST": f"unix://{project}/absent.sock"}
    command = ["docker-compose", "config"]
    return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)


def test_secrets_are_made_once_and_for_their_owner_alone(project, tmp_path_factory):
    first = prepare(project)
    assert stat.S_IMODE((project / ".env").stat().st_mode) == 0o600
    assert len(base64.urlsafe_b64decode(first["FERNET_KEY"])) == 32
    assert prepare(project) == first
    other = prepare(copy_project(tmp_path_factory.mktemp("other")))
    assert len({one[name] for one in (first, other) for name in SECRETS}) == 2 * len(SECRETS)
    assert ".env" in (ROOT / ".gitignore").read_text().split()


def test_a_file_that_the_user_began_is_completed_and_closed_to_others(project):
    (project / ".env").write_text("ADMIN_PASSWORD=mine\nJWT_SECRET=\nHF_TOKEN=token")
    (project / ".env").chmod(0o644)
    variables = prepare(project)
    assert (variables["ADMIN_PASSWORD"], variables["HF_TOKEN"]) == ("mine", "token")
    assert all(variables[name] for name in SECRETS)
    assert stat.S_IMODE((project / ".env").stat().st_mode) == 0o600


def test_make_cluster_prepares_all_that_is_mounted_and_shows_no_secret(project):
    command = ["make", "cluster", f"PYTHON={sys.executable}", "COMPOSE=test -s .env && echo"]
    shown = subprocess.check_output(command, cwd=project, text=True)
    assert "\nup --build --wait\n" in shown
    assert not [name for name in SECRETS if variables_of(project)[name] in shown]
    worker = services_of(project)["worker"]
    folders = [project / one.split(":")[0] for one in worker["volumes"] if one.startswith(".")]
    assert {f"{one.stat().st_uid}:{one.stat().st_gid}" for one in folders} == {worker["user"]}


def test_only_the_ui_is_published_and_only_on_loopback(project):
    prepare(project)
    ports = {name: one["ports"] for name, one in services_of(project).items() if "ports" in one}
    assert ports == {"api-server": ["127.0.0.1:8080:8080"]}


def test_a_worker_has_no_secret_but_that_of_redis(project):
    variables = prepare(project)
    worker = str(services_of(project)["worker"])
    assert [name for name in SECRETS if variables[name] in worker] == ["REDIS_PASSWORD"]


def test_the_image_is_given_all_that_it_copies_and_nothing_else():
    copies = re.findall(r"^COPY (.+) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    admitted = {rule[1:] for rule in rules if rule.startswith("!")}
    assert rules[0] == "*"
    assert admitted == set(" ".join(copies).split())
    assert all((ROOT / name).exists() for name in admitted)


def test_the_manual_has_every_variable_and_a_valid_recipe(tmp_path):
    used = re.findall(r"\$\{(CLUSTER_\w+)", (ROOT / "docker-compose.yaml").read_text())
    assert set(re.findall(r"CLUSTER_\w+", (ROOT / "docs/cluster.md").read_text())) == set(used)
    (recipe,) = doc_code("cluster.md", "yaml")
    (tmp_path / "recipe.yaml").write_text(recipe)
    assert load_recipe(tmp_path / "recipe.yaml").airflow.pool == "tokenizing"


@pytest.mark.ci
def test_compose_reads_the_file_as_the_native_cluster_does(project):
    prepare(project, CLUSTER_WORKERS=5, HF_TOKEN="dummy")
    done = config(project)
    assert (done.returncode, done.stderr) == (0, "")
    theirs = each_text(yaml.safe_load(done.stdout)["services"], lambda t: t.replace("$$", "$"))
    ours = services_of(project)
    assert theirs.keys() == ours.keys()
    assert theirs["worker"]["deploy"]["replicas"] == 5
    for name, service in theirs.items():
        given = {key: value for key, value in service["environment"].items() if value is not None}
        assert given == ours[name]["environment"]
        if name != "init":
            assert service["healthcheck"]["test"] == ours[name]["healthcheck"]["test"]


@pytest.mark.ci
@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(project, missing):
    kept = [f"{name}={value}\n" for name, value in prepare(project).items() if name != missing]
    (project / ".env").write_text("".join(kept))
    done = config(project)
    assert done.returncode
    assert "run make cluster" in done.stderr
