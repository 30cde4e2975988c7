"""The tutorial, followed from top to bottom as a reader would."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import corpusops
from tests.airflow.harness import until
from tests.helpers import ROOT

pytestmark = pytest.mark.ci

PAGE = (ROOT / "docs/tutorial.md").read_text()
STEPS = re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)
"""Each code block: the prose that leads to it, its language and its text."""


class Terminal:
    """Runs commands one after another, and keeps their folder and variables as a shell does."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            # Several threads gain so small a model nothing, and crowd the tests beside this one.
            "OMP_NUM_THREADS": "1",
        }

    def start(self, script):
        options = {"cwd": self.folder, "env": self.variables, "text": True}
        return subprocess.Popen(["bash", "-aec", script], stdout=subprocess.PIPE, **options)

    def run(self, script):
        with self.start(script + r"printf '\0'; env -0") as process:
            output, *variables = process.communicate()[0].split("\0")
        assert process.returncode == 0, script + output
        self.variables = dict(one.split("=", 1) for one in variables if one)
        self.folder = Path(self.variables["PWD"])
        return output


def shapes(text):
    """The lines without their numbers and alignment, which depend on the Python."""
    return [" ".join(re.sub(r"\d[\d,.]*", "0", line).split()) for line in text.splitlines()]


def follow(terminal, running):
    """Does each step, and returns what the commands printed."""
    printed = []
    for lines, language, code in STEPS:
        prose = lines.replace("\n", " ")
        if language == "text":
            remaining = iter(shapes(printed[-1]))
            assert all(line in remaining for line in shapes(code) if line != "..."), printed[-1]
        elif language in ("yaml", "python"):
            (name,) = re.findall(r"(?:Save .*? as|to the end of) `(.*?)`", prose)
            with (terminal.folder / name).open("a") as file:
                file.write(code)
        elif "Ctrl-C" in prose:
            server = running.enter_context(terminal.start(f"exec {code}"))
            running.callback(server.terminate)
            assert any("http://127.0.0.1" in line for line in server.stdout)
        elif "dags unpause" in code:
            until(
                lambda code=code: "corpus_daily" in terminal.run(code), "Airflow to read the recipe"
            )
        elif language == "sh":
            if "When the run has succeeded" in prose:
                until((terminal.folder / "datasets/daily/latest.json").exists, "the scheduled run")
            printed.append(terminal.run(code))
    return printed


def test_the_tutorial_runs_as_it_is_written_and_what_it_says_is_so(tmp_path):
    terminal = Terminal(tmp_path)
    with ExitStack() as running:
        printed = follow(terminal, running)
    folder = terminal.folder

    losses = [dict(re.findall(r"(.*): loss (.*)", text)) for text in printed if ": loss " in text]
    mixed, code_only = ({name: float(loss) for name, loss in run.items()} for run in losses)
    assert mixed["step 200"] < mixed["step 0"] / 2
    assert mixed["val_prose"] < code_only["val_prose"] - 0.1
    assert len(list(folder.glob("model-*.pt"))) == 2

    mix = corpusops.load(folder / "datasets/mix")
    only_code = corpusops.load(folder / "datasets/mix@only_code")
    assert set(only_code.documents("train")["source"]) == {"code"}
    shares = mix.documents("train").groupby("source")["num_tokens"].sum() / 1e6
    assert shares.to_dict() == pytest.approx({"code": 0.7, "prose": 0.3}, abs=0.1)

    (run,) = folder.glob(".airflow/logs/dag_id=corpus_daily/*")
    assert run.name.startswith("run_id=scheduled__")
    daily = corpusops.load(folder / "datasets/daily")
    days = sorted({shard.split("/")[0] for shard in daily.documents("train")["shard"]})
    assert days[:2] == sorted(day.name for day in (folder / "crawl").iterdir())[:2]
    assert corpusops.load(folder / "datasets/daily", days[-1]).version == daily.version
