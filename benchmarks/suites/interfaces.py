"""Every feature through the DAG / the command line / Python, on a small input and the corpus.

A row's result is its slowest time on the corpus. A dash marks an interface that lacks the feature.
FEATURES=near,sql in the environment picks some, by their keys in benchmarks/features.py.
The key `released` sets the DAG of dedup and a mix beside that of an earlier commit.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyzstd

from benchmarks.builds import write_recipe
from benchmarks.features import BUILDS, COMMANDS, Build, Command, Input, Settings
from benchmarks.harness import CORPUSOPS, HERE, Bench, Row, medians, peer_python, timed
from benchmarks.suites.released import COMMIT, checkout
from corpusops.airflow.embedded.client import Client
from corpusops.airflow.embedded.home import Home
from corpusops.airflow.embedded.server import borrowed, serving
from corpusops.airflow.recipes import dag_id_of
from corpusops.housekeeping.history import versions
from corpusops.recipe.loading import load_recipe
from corpusops.stages.pipeline import stages_of, task_names
from corpusops.store.catalog import locate

WORKERS = 2
SMALL_BYTES = 1_500_000
DAG_ID = dag_id_of("bench")
AIRFLOW_RUN = "run"
"""The key of the row for `corpusops airflow run`."""
RELEASED = "released"

Times = dict[str, float]
"""Seconds, by interface."""
Shares = dict[str, int] | None


def run(bench: Bench) -> Iterator[Row]:
    known = [*BUILDS, *COMMANDS, AIRFLOW_RUN, RELEASED]
    wanted = os.environ["FEATURES"].split(",") if "FEATURES" in os.environ else known
    if unknown := set(wanted) - set(known):
        raise ValueError(f"FEATURES names {sorted(unknown)}, and may name {known}.")
    small = Output(bench, "small", _small_corpus(bench))
    outputs = small, Output(bench, "large", bench.corpus)
    # A machine compiles the word loops once, and that is not timed.
    _command_line(small.recipe(small.input.curated(dedup="near")))

    home = Home(bench.work)
    if builds := [key for key in BUILDS if key in wanted]:
        home.link(recipe := small.recipe({}), "bench")
        with serving(home) as server:
            # A scheduler's very first run loads code that every later one finds loaded.
            _await_dag(server.client, recipe)
            small.reset(None)
            _dag(server.client)
            for key in builds:
                times = [_time_build(one, BUILDS[key], server.client) for one in outputs]
                yield _row(BUILDS[key].label, *times)
                if key == "cold":
                    added = max(one["dag"] - one["command"] for one in times)
                    yield Row("What the DAG adds to it", added, "s", "at most", ("<=", 6))
    for key, command in COMMANDS.items():
        if key in wanted:
            yield _row(command.label, *(_time_command(one, command) for one in outputs))
    if AIRFLOW_RUN in wanted:
        shutil.rmtree(home.path, ignore_errors=True)
        small.reset(None)
        seconds = timed(*CORPUSOPS, "airflow", "run", small.recipe({})).seconds
        yield Row("`airflow run` on the small input", seconds, "s", "with a new Airflow's start-up")
    if RELEASED in wanted:
        yield from _beside_released(small)


class Output:
    """The one recipe and output, which the inputs take turns at, so that one DAG serves both."""

    def __init__(self, bench: Bench, name: str, corpus: Path) -> None:
        self.bench, self.path = bench, bench.work / "out"
        self.input = Input(replace(bench, corpus=corpus, work=bench.work / name))
        self.input.bench.work.mkdir()

    def recipe(self, settings: Settings) -> Path:
        airflow = {"workers": WORKERS, "retries": 0}
        return write_recipe(self.bench, self.input.bench.corpus, airflow=airflow, **settings)

    def reset(self, state: str | None) -> None:
        """Leave nothing of an earlier run. A state's first use also overwrites the recipe."""
        kept = state and self._kept(state)
        shutil.rmtree(self.path, ignore_errors=True)
        if kept:
            shutil.copytree(kept, self.path, copy_function=os.link)

    def versions(self) -> list[tuple[str, list[str]]]:
        """With their states, the newest first."""
        return [(one.version, one.states) for one in versions(locate(str(self.path))[0])]

    def _kept(self, state: str) -> Path:
        if not (folder := self.input.bench.work / state).exists():
            settings = {"built": Input.sources, "held": Input.held, "filtered": Input.filtered}
            self.reset(None if state == "built" else "built")
            _command_line(self.recipe(settings[state](self.input)), held=state == "held")
            self.path.rename(folder)
        return folder


def _time_build(output: Output, build: Build, client: Client) -> Times:
    output.reset(build.start)
    recipe = output.recipe(build.settings(output.input))
    _await_dag(client, recipe)
    # Or the disk would write a converted input back during the first run.
    os.sync()
    outcomes = []

    def afresh(interface: Callable[[bool, bool, Shares], float]) -> float:
        output.reset(build.start)
        seconds = interface(build.held, build.accept, build.shares)
        outcomes.append(output.versions())
        return seconds

    times = medians(
        output.bench.repeats,
        dag=partial(afresh, partial(_dag, client)),
        command=partial(afresh, partial(_command_line, recipe)),
        python=partial(afresh, partial(_python, recipe)),
    )
    expected = "held" if build.held else "trial" if build.shares else "latest"
    if any(one != outcomes[0] for one in outcomes) or expected not in outcomes[0][0][1]:
        raise RuntimeError(f"{build.label} should give one {expected} version: {outcomes}")
    return times


def _beside_released(small: Output) -> Iterator[Row]:
    """Each tree has an Airflow of its own, as its `airflow up` sets it up."""
    bench, mix = small.bench, {"shares": {"a": 2, "b": 1}, "tokens": 100_000}
    recipe = small.recipe(small.input.curated(dedup="near", mix=mix))

    def run_dag(client: Client, cold: bool) -> float:
        if cold:
            small.reset(None)
        return _dag(client)

    with (
        _up(HERE.parent, Home(bench.work / "ours"), recipe) as ours,
        _up(checkout(bench), Home(bench.work / "theirs"), recipe) as theirs,
    ):
        for label, cold in [("cold", True), ("with no change", False)]:
            runs = {"ours": partial(run_dag, ours, cold), "theirs": partial(run_dag, theirs, cold)}
            medians(1, **runs)  # Not timed, as it fills the caches.
            ours_took, theirs_took = medians(bench.repeats, **runs).values()
            detail = f"{ours_took:.2f} s against {theirs_took:.2f} s at {COMMIT}"
            measure = f"The DAG of dedup and a mix, {label}"
            yield Row(measure, ours_took / theirs_took, "times the time", detail, ("<=", 1))


@contextmanager
def _up(tree: Path, home: Home, recipe: Path) -> Iterator[Client]:
    home.project.mkdir()
    home.link(recipe, "bench")
    command = [sys.executable, "-P", "-m", "corpusops", "airflow", "up", home.project]
    env = os.environ | {"PYTHONPATH": str(tree)}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            while not (home.path / "address").exists():
                if process.poll() is not None:
                    raise RuntimeError(f"The Airflow of {tree} did not start.")
                time.sleep(0.5)
            with borrowed(home, {}, lambda _: None) as server:
                while not server.client.parsed_dag(DAG_ID):
                    time.sleep(0.5)
                yield server.client
        finally:
            process.terminate()


def _time_command(output: Output, command: Command) -> Times:
    def afresh(*process: object) -> float:
        output.reset("filtered")
        return timed(*process, env={"PYTHONPATH": str(HERE.parent)}).seconds

    output.reset("filtered")
    names = {"out": output.path, "first": output.versions()[-1][0]}
    contenders = {}
    if command.arguments:
        arguments = (one.format(**names) for one in command.arguments)
        contenders["command"] = partial(afresh, *CORPUSOPS, *arguments)
    if command.python:
        code = (
            "import corpusops, sys; data = corpusops.load(sys.argv[1])\n"
            "def loader(): return corpusops.Loader(data['train'], batch_size=8, epochs=1)\n"
        )
        python = peer_python(command.environment) if command.environment else sys.executable
        contenders["python"] = partial(afresh, python, "-c", code + command.python, output.path)
    return medians(output.bench.repeats, **contenders)


def _row(label: str, small: Times, large: Times) -> Row:
    def cells(times: Times) -> str:
        names = "dag", "command", "python"
        return " / ".join(f"{times[name]:.2f}" if name in times else "-" for name in names)

    return Row(label, max(large.values()), "s", f"small {cells(small)}; corpus {cells(large)}")


def _small_corpus(bench: Bench) -> Path:
    (folder := bench.work / "start").mkdir()
    for number, shard in enumerate(sorted(bench.corpus.rglob("*.jsonl.zst"))[:WORKERS]):
        with pyzstd.open(shard) as file:
            lines = file.readlines(SMALL_BYTES // WORKERS)
        # The line that passed the limit may be megabytes long.
        (folder / f"{number}.jsonl.zst").write_bytes(pyzstd.compress(b"".join(lines[:-1])))
    return folder


def _command_line(
    recipe: Path, held: bool = False, accept: bool = False, shares: Shares = None
) -> float:
    arguments = ["--workers", WORKERS, *["--accept"] * accept]
    arguments += ["--set", f"curate.mix.shares={json.dumps(shares)}"] if shares else []
    return timed(*CORPUSOPS, "build", recipe, *arguments, exit_code=int(held)).seconds


def _python(recipe: Path, held: bool, accept: bool, shares: Shares) -> float:
    options = f"accept={accept}, overrides={shares and {'curate.mix.shares': shares}}"
    code = f"import corpusops, sys; corpusops.build(sys.argv[1], {WORKERS}, {options})"
    return timed(sys.executable, "-c", code, recipe, exit_code=int(held)).seconds


def _dag(client: Client, held: bool = False, accept: bool = False, shares: Shares = None) -> float:
    start = time.perf_counter()
    dag_run = client.trigger(DAG_ID, {"accept": accept} | ({"shares": shares} if shares else {}))
    while (state := dag_run.state()) not in ("success", "failed"):
        time.sleep(0.1)
    seconds = time.perf_counter() - start
    if (state == "failed") != held:
        raise RuntimeError([state, *(one["state_reason"] for one in dag_run.tasks(state="failed"))])
    return seconds


def _await_dag(client: Client, recipe: Path) -> None:
    """Until the DAG has exactly this recipe's tasks."""
    wanted, deadline = set(task_names(stages_of(load_recipe(recipe)))), time.monotonic() + 120
    while time.monotonic() < deadline:
        found = client.find(f"/dags/{DAG_ID}/tasks")
        if found and {one["task_id"] for one in found["tasks"]} == wanted:
            return
        client.parse_again()
        time.sleep(1)
    raise RuntimeError(f"Airflow has not given {DAG_ID} the tasks {sorted(wanted)}.")
