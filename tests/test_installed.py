"""corpusops as users install it: in new environments, away from the checkout.

INSTALL_PYTHON names another interpreter, and INSTALL_FROM=git installs the last commit by its URL
where the default is a wheel of the working tree.
"""

import ast
import json
import os
import subprocess
import sys

import pytest

import corpusops
from tests.airflow.visiting import Visitor
from tests.helpers import ROOT

pytestmark = [pytest.mark.ci, pytest.mark.xdist_group("installed")]

UV = [sys.executable, "-m", "uv"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if os.environ.get("INSTALL_FROM") == "git":
        return f"git+{ROOT.as_uri()}"
    folder = tmp_path_factory.mktemp("wheel")
    run(*UV, "build", "--wheel", "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl")).as_uri()


def install(folder, *requirements):
    if not (folder / "env").exists():
        python = os.environ.get("INSTALL_PYTHON", sys.executable)
        run(*UV, "venv", "--python", python, "env", cwd=folder)
    run(*UV, "pip", "install", "--python", "env/bin/python", *requirements, cwd=folder)
    return folder / "env/bin"


def test_a_plain_install_builds_and_the_extra_adds_airflow_and_the_tab(package, tmp_path):
    pinned = ("-c", ROOT / "constraints.txt")
    program = install(tmp_path, *pinned, f"corpusops @ {package}") / "corpusops"
    recipe = json.loads(run(program, "init", "project", "--json", cwd=tmp_path))["recipe"]
    built = json.loads(run(program, "build", recipe, "--json", cwd=tmp_path))
    refused = subprocess.run([program, "airflow", "run", recipe], cwd=tmp_path, capture_output=True)
    assert b"needs Airflow" in refused.stderr

    install(tmp_path, *pinned, f"corpusops[airflow] @ {package}")
    command = [program, "airflow", "up", "project", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = iter(server.stdout.readline, "}\n")
            login = json.loads("".join(line or pytest.fail("up ended") for line in lines) + "}")
            again = run(program, "airflow", "run", recipe, "--redo", "--json", cwd=tmp_path)
            visitor = Visitor(login["url"], login["user"], login["password"])
            page = visitor.http.get("/corpusops/corpus_demo/", follow_redirects=True)
        finally:
            server.terminate()
    assert json.loads(again)["version"] == built["version"]
    assert json.loads(again)["segments_built"] == built["segments_built"]
    assert f"{built['splits']['train']['num_tokens']:,}" in page.text


def test_beside_transformers_it_reads_and_says_what_building_needs(package, project):
    corpusops.build(project)
    folder = project.parent
    programs = install(folder, f"corpusops @ {package}", "transformers>=5")
    code = """
import corpusops, tokenizers, transformers
data = corpusops.load("out")
batch = next(iter(corpusops.Loader(data["train"], batch_size=4, shuffle=False)))
ids = batch["input_ids"]
print(ascii([tokenizers.__version__[0], ids.shape, data.decode(ids[0])]))
"""
    data = corpusops.load(project)
    major, *seen = ast.literal_eval(run(programs / "python", "-c", code, cwd=folder))
    assert seen == [(4, 64), data.decode(data["train"][0])]
    building = subprocess.run([programs / "corpusops", "build", project], capture_output=True)
    assert (b"--upgrade 'tokenizers>=1'" in building.stderr) == (major == "0")
