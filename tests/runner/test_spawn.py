"""Workers and limited children that start afresh, as they do on macOS."""

import os
import pickle
import subprocess
import sys

import pytest

import corpusops
from corpusops import limits
from corpusops.errors import RecipeError, TransientError
from corpusops.runner.pool import run_workers
from corpusops.stages.pipeline import STAGES
from tests.helpers import ROOT, edit_recipe, run_cli

SCRIPT = """
import os, sys, corpusops
del os.fork
print(corpusops.build(sys.argv[1], workers=2).version)
"""


@pytest.fixture(autouse=True)
def spawning(monkeypatch):
    monkeypatch.setenv("CORPUSOPS_SPAWN", "1")


def run_script(recipe):
    """It has no `__main__` guard, and would print again in a worker that ran it."""
    (script := recipe.parent / "script.py").write_text(SCRIPT)
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, script, recipe], capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def forked_version(recipe, monkeypatch):
    monkeypatch.delenv("CORPUSOPS_SPAWN")
    return corpusops.build(edit_recipe(recipe, output="forked", exports={}), workers=1).version


def test_every_stage_can_be_sent_to_a_worker():
    assert pickle.loads(pickle.dumps(STAGES)) == STAGES


def test_a_plain_script_builds_the_same_version(project, monkeypatch):
    assert run_script(project) == f"{forked_version(project, monkeypatch)}\n"


@pytest.mark.ci
def test_so_do_code_sql_dedup_and_exports(project, monkeypatch):
    (project.parent / "mine.py").write_text("def size(texts): return list(map(len, texts))")
    web = {"files": "in", "scores": {"size": "mine.py:size"}, "where": "size > 30"}
    curate = {"dedup": {"mode": "near"}, "mix": {"tokens": 9000, "shares": {"web": 1}}}
    edit_recipe(project, sources={"web": web}, curate=curate, exports={"megatron": "for"})
    printed = run_script(project)
    to = project.parent / "to"
    done = run_cli("export", project, "--format", "olmo", "--to", to, "--workers", 2, "--json")
    assert done.returncode == 0, done.stderr
    assert printed == f"{forked_version(project, monkeypatch)}\n"
    assert printed.strip() in done.stdout


def die(worker, report):
    os._exit(3)


def test_a_death_is_told():
    with pytest.raises(TransientError, match="exit code 3"):
        run_workers(die, 1, print, apart=True)


def test_a_runaway_call_is_stopped_and_the_next_one_runs(monkeypatch):
    monkeypatch.setattr(limits, "_child", limits._Child)
    monkeypatch.setattr(limits, "SECONDS", 0.1)
    with pytest.raises(RecipeError, match="It was stopped"):
        limits.limited("It", pow, 10, 10**8)
    assert limits.limited("It", pow, 10, 2) == 100
