"""`corpusops airflow run` and `up`, each starting an Airflow of its own."""

import datetime
import json
import os
import shutil
import signal
import socket
import sys
from contextlib import closing, suppress

import psutil
import pytest

import corpusops
from corpusops.airflow.embedded.client import AirflowError, Client
from corpusops.airflow.embedded.home import Home
from corpusops.airflow.embedded.processes import members
from corpusops.cli.commands import airflow as command
from corpusops.errors import RecipeError, UsageError
from tests.airflow.harness import PATIENCE, Dataset, Project, barrier, started_cli, succeeded, until
from tests.helpers import ROOT, run_cli


def session_of(process):
    """Of the Airflow that the command started."""
    return until(psutil.Process(process.pid).children, "Airflow to start")[0].pid


@pytest.mark.ci
def test_run_builds_a_recipe_from_anywhere_whatever_the_users_own_settings(tmp_path):
    folder = tmp_path / "my 100% données"
    dataset = Dataset.write("loose", folder, folder, airflow={"schedule": "@hourly"})
    theirs = {
        "AIRFLOW_HOME": str(tmp_path / "theirs"),
        "AIRFLOW__CORE__EXECUTOR": "NoSuchExecutor",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/theirs.db",
    }
    arguments = "airflow", "run", "loose.yaml", "--workers", 2, "--json"
    with started_cli(*arguments, cwd=folder, env=os.environ | theirs) as process:
        session = session_of(process)
        out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, err
    assert members(session) == []
    result = json.loads(out)
    assert (result["documents"], result["published"], result["date"]) == (300, True, None)
    assert corpusops.load(dataset.out).version == result["version"]
    assert list(tmp_path.iterdir()) == [folder]
    home = folder / ".airflow"
    assert len(list(home.glob("logs/dag_id=corpus_loose/*"))) == 1
    for secret in (home, home / "airflow.cfg", home / "secrets.json", *home.glob("*passwords*")):
        assert secret.stat().st_mode & 0o077 == 0
    assert Home(folder).password not in (home / "services.log").read_text()


@pytest.mark.ci
def test_run_retries_soon_ctrl_c_leaves_no_process_and_up_starts_no_past_tick(tmp_path):
    day = datetime.date(2025, 12, 2)
    sources = {"web": {"files": "in/{date}/*.jsonl.gz", "ready": "_SUCCESS"}}
    patient = {"schedule": "@daily", "retries": 9, "retry_delay": 3600}
    dataset = Dataset.write("nightly", tmp_path, tmp_path, 0, sources=sources, airflow=patient)
    (ready := dataset.write_day(day).with_name("_SUCCESS")).touch()
    before, held = (dataset.checkpoint(segment, day) for segment in (4, 5))
    ready.unlink()
    arguments = "airflow", "run", dataset.recipe, "--date", day
    with barrier(held), started_cli(*arguments) as process:
        session = session_of(process)
        told = next(line for line in process.stderr if "is retried" in line)
        assert "(try 2 of 10): " in told and f"not ready for {day}" in told
        ready.touch()
        until(before.exists, "ingest to reach the barrier")
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=PATIENCE)
        assert members(session) == []
    assert process.returncode == 130 and "Traceback" not in err
    assert not dataset.live_marks

    with started_cli("airflow", "up", tmp_path, "--json") as process:
        session = session_of(process)
        login = json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")
        sockets = [one for member in members(session) for one in listening(member)]
        assert sockets and {one.laddr.ip for one in sockets} == {"127.0.0.1"}
        mistyped = Client(login["url"], login["user"], "wrong")
        with closing(mistyped), pytest.raises(AirflowError, match="401"):
            mistyped.call("GET", "/dags")
        assert login["url"] in run_cli("airflow", "up", tmp_path).stderr

        done = run_cli(*arguments)
        assert f"Resumed web/{day}/a.jsonl.gz at offset" in done.stderr
        assert "Published nightly version" in done.stdout and " 5 reused" in done.stdout
        with closing(Client(login["url"], login["user"], login["password"])) as client:
            until(lambda: client.call("GET", f"/dags/{dataset.dag_id}")["is_paused"])
            runs = Project(tmp_path, client).runs(dataset.dag_id)
            assert [run.state() for run in runs] == ["failed", "success"]
        process.terminate()
        process.wait(PATIENCE)
        assert members(session) == []


def listening(process):
    try:
        return [one for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        return []


@pytest.mark.ci
def test_up_takes_up_a_killed_commands_run_and_starts_services_again_until_they_keep_dying(
    tmp_path,
):
    dataset, home = Dataset.write("revived", tmp_path, tmp_path), Home(tmp_path)
    with dataset.held_at(5) as reached, started_cli("airflow", "run", dataset.recipe) as process:
        session = session_of(process)
        reached()
        process.kill()
        until(lambda: not members(session), "Airflow to end")
    with started_cli("airflow", "up", tmp_path, "--json") as process:
        supervisor = psutil.Process(session_of(process))
        login = json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")

        def kill_services():
            with suppress(psutil.NoSuchProcess):
                for service in supervisor.children():
                    service.kill()
            return process.poll()

        with closing(Client(login["url"], login["user"], login["password"])) as client:
            project = Project(tmp_path, client)
            (orphan,) = project.runs(dataset.dag_id)
            succeeded(orphan)
            assert orphan.xcom("ingest", "checkpoints", 0)["segments_reused"] == 5
            shutil.rmtree(dataset.out)
            with dataset.held_at(5) as reached:
                run = project.trigger(dataset)
                reached()
                before = set(members(supervisor.pid)) - {supervisor}
                kill_services()
                until(lambda: len(home.deaths) == 4, "all four to be started again")
                until(lambda: not before & set(members(supervisor.pid)), "their children to end")
            succeeded(run)
            assert run.xcom("ingest", "checkpoints", 0)["segments_reused"] == 5
        assert until(kill_services, "Airflow to give up") == 1
        err = process.stderr.read()
    assert "Airflow's scheduler died (Killed), and was started again." in err
    assert "(Killed), and keeps dying" in err[err.index("Error: ") :] and "services.log" in err
    assert members(supervisor.pid) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere.yaml"], "Cannot read the recipe"),
        (["run", "good.yaml", "--date", "tomorrow"], "not a date"),
        (["run", "good.yaml", "--date", "9999-01-01"], "in the future"),
        (["run", "good.yaml", "--workers", "2000"], "from 1 to 1024"),
        (["up"], "corpusops init"),
    ],
)
@pytest.mark.ci
def test_a_mistake_is_refused_before_airflow_starts(tmp_path, arguments, message):
    Dataset.write("good", tmp_path, tmp_path, shards=0)
    done = run_cli("airflow", *arguments, cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / ".airflow").exists()


def test_a_port_that_is_taken_is_one_clear_error(tmp_path):
    (tmp_path / ".airflow").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_cli("airflow", "up", tmp_path, "--port", taken.getsockname()[1])
    assert done.returncode == 1 and "Cannot listen on port" in done.stderr


def test_without_airflow_the_commands_say_what_to_install(monkeypatch):
    for arguments in (["run", "any.yaml"], ["up"]):
        with monkeypatch.context() as patch, pytest.raises(UsageError, match=r"\.\[airflow"):
            patch.setattr(sys, "path", [])
            command.airflow(arguments)


def test_a_recipe_uses_its_projects_home_and_may_not_take_anothers_name(tmp_path):
    recipes = tmp_path / "dags/recipes"
    inside = Dataset.write("web", tmp_path, recipes, shards=0).recipe
    assert Home.of_recipe(inside) == Home(recipes)
    (tmp_path / "dags/corpusops_dags.py").write_text((ROOT / "dags/corpusops_dags.py").read_text())
    assert Home.of_recipe(inside) == Home(tmp_path)
    outside = Dataset.write("web", tmp_path, tmp_path, shards=0).recipe
    with pytest.raises(RecipeError, match="has the name web too"):
        Home.of_recipe(outside).link(outside, "web")
