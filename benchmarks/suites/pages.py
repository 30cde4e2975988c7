"""The Corpus tab's pages, as a real Airflow serves them: of many shards, and of many versions."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx2

import corpusops
from benchmarks.builds import write_recipe
from benchmarks.harness import CORPUSOPS, Bench, Row, timed
from corpusops.airflow.embedded.client import Client
from corpusops.airflow.embedded.home import USER, Home
from corpusops.airflow.embedded.server import serving
from corpusops.airflow.recipes import dag_id_of

SHARDS = 10_000
VERSIONS = 300
TARGET = ("<=", 1)


def run(bench: Bench) -> Iterator[Row]:
    home = Home(bench.work)
    wide = _dataset(bench, home, "wide", SHARDS)
    old = _dataset(bench, home, "old", 1)
    for size in range(1, VERSIONS + 1):
        old.write_text(json.dumps(json.loads(old.read_text()) | {"blocks": {"size": size}}))
        corpusops.build(old, workers=1)

    with serving(home) as server, httpx2.Client(timeout=60, trust_env=False) as http:
        url, login = server.client.url, {"username": USER, "password": home.password}
        token = http.post(f"{url}/auth/token", json=login).json()["access_token"]
        http.headers["Authorization"] = f"Bearer {token}"

        def seconds(name: str, page: str) -> float:
            start = time.perf_counter()
            http.get(f"{url}/corpusops/{dag_id_of(name)}/{page}").raise_for_status()
            return time.perf_counter() - start

        def row(label: str, name: str, page: str) -> Row:
            first, *later = (seconds(name, page) for _ in range(1 + bench.repeats))
            return Row(f"{label}, first visit", first, "s", f"then {min(later):.2f} s", TARGET)

        watched = sorted(_watch(server.client, lambda: seconds("wide", "build")))
        detail = f"{len(watched)} refreshes, median {watched[len(watched) // 2]:.2f} s"
        yield Row(
            f"build of {SHARDS:,} shards as it runs, slowest", watched[-1], "s", detail, TARGET
        )
        _write_shard(bench.work / "wide", SHARDS)
        corpusops.build(wide, workers=1)
        for page in ("version", "history", "block", "report"):
            yield row(f"{page} of {SHARDS:,} shards", "wide", page)
        for page in ("version", "history"):
            yield row(f"{page} among {VERSIONS} versions", "old", page)
    report = timed(*CORPUSOPS, "report", wide, "-o", bench.work / "report.html")
    yield Row(f"`corpusops report`, {SHARDS:,} shards", report.seconds, "s")


def _dataset(bench: Bench, home: Home, name: str, shards: int) -> Path:
    (folder := bench.work / name).mkdir()
    for number in range(shards):
        _write_shard(folder, number)
    settings = {"name": name, "output": f"{name}-out", "max_rejected": 1, "airflow": {"workers": 2}}
    recipe = write_recipe(bench, folder, **settings).rename(bench.work / f"{name}.yaml")
    home.link(recipe, name)
    return recipe


def _write_shard(folder: Path, number: int) -> None:
    """Some have a reject, as a version's page then reads the whole list of shards."""
    record = json.dumps({"id": number, "text": f"Document {number}. " * 10})
    (folder / f"{number}.jsonl").write_text(f"{record}\n" + "{bad\n" * (number % 100 == 99))


def _watch(client: Client, refresh: Callable[[], float]) -> Iterator[float]:
    """The seconds of each refresh during a run of the DAG, at the page's own pace."""
    while not client.parsed_dag(dag_id := dag_id_of("wide")):
        time.sleep(0.5)
    run = client.trigger(dag_id)
    while (state := run.state()) not in ("success", "failed"):
        yield refresh()
        time.sleep(2)
    if state == "failed":
        raise RuntimeError(f"The run failed: {run.tasks(state='failed')}")
