"""The DAG on a running scheduler, against `corpusops build`."""

import json
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyzstd

from benchmarks.harness import CORPUSOPS, Bench, Row, medians, timed
from corpusops.airflow.embedded.client import Client
from corpusops.airflow.embedded.home import Home
from corpusops.airflow.embedded.server import serving
from corpusops.airflow.recipes import dag_id_of

WORKERS = 2
SMALL_BYTES = 2**19
CURATE = {"dedup": "near", "mix": {"shares": {"web": 1}}}


def run(bench: Bench) -> Iterator[Row]:
    home = Home(bench.work)
    small = _small_input(bench)
    cases = {
        "small": ("a small input", small, {}),
        "corpus": ("the corpus", bench.corpus, {}),
        "curated": ("the corpus, deduplicated and mixed", bench.corpus, CURATE),
    }
    recipes = {name: _recipe(bench, name, *case[1:]) for name, case in cases.items()}
    for name, recipe in recipes.items():
        home.link(recipe, name)
    with serving(home) as server:
        while not all(server.client.parsed_dag(dag_id_of(name)) for name in recipes):
            time.sleep(0.2)
        # A scheduler's very first run loads code that every later one finds loaded.
        _dag(server.client, recipes["small"])
        for name, recipe in recipes.items():
            times = medians(
                bench.repeats,
                dag=partial(_dag, server.client, recipe),
                build=partial(_command, "build", recipe),
            )
            yield Row(
                f"What the DAG adds, on {cases[name][0]}",
                times["dag"] - times["build"],
                "s",
                f"DAG {times['dag']:.1f} s from trigger to success, build {times['build']:.1f} s",
                None if name == "curated" else ("<=", 6),
            )
    shutil.rmtree(home.path)
    seconds = _command("airflow run", recipes["small"])
    yield Row("`airflow run` on the small input", seconds, "s", "with a new Airflow's start-up")


def _small_input(bench: Bench) -> Path:
    (folder := bench.work / "small").mkdir()
    for number, shard in enumerate(sorted(bench.corpus.rglob("*.jsonl.zst"))[:WORKERS]):
        with pyzstd.open(shard) as file:
            (folder / f"{number}.jsonl").write_bytes(b"".join(file.readlines(SMALL_BYTES)))
    return folder


def _recipe(bench: Bench, name: str, files: Path, curate: dict[str, object]) -> Path:
    recipe = {
        "name": name,
        "output": "out",
        "sources": {"web": {"files": f"{files}/**/*.jsonl*"}},
        "curate": curate,
        "tokenizer": str(bench.tokenizer),
        "airflow": {"workers": WORKERS, "retries": 0},
    }
    (path := bench.work / f"{name}.yaml").write_text(json.dumps(recipe))
    return path


def _command(command: str, recipe: Path) -> float:
    shutil.rmtree(recipe.parent / "out", ignore_errors=True)
    return timed(*CORPUSOPS, *command.split(), recipe, "--workers", WORKERS).seconds


def _dag(client: Client, recipe: Path) -> float:
    shutil.rmtree(recipe.parent / "out", ignore_errors=True)
    start = time.perf_counter()
    dag_run = client.trigger(dag_id_of(recipe.stem))
    while (state := dag_run.state()) != "success":
        if state == "failed":
            raise RuntimeError([task["state_reason"] for task in dag_run.tasks(state="failed")])
        time.sleep(0.25)
    return time.perf_counter() - start
