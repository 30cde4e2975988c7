"""The Corpus tab's pages, as a real Airflow serves them: of many shards, and of many versions."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final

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
TARGET: Final = ("<=", 1)
CURATED = {
    "curation": "curation",
    "filtered examples": "examples?verdict=filtered",
    "near duplicates and their twins": "examples?verdict=near_duplicate",
    "a document and its duplicates": "document?number=2",
    "search for a common phrase": "search?q=the+same+words",
    "search for an absent phrase": "search?q=no+such+phrase",
    "search for an absent id": "search?q=absent&by=id",
    "version": "version",
    "history": "history",
    "report": "report",
}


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
        for page in (
            "version",
            "history",
            "block",
            "report",
            "rejects?version=latest&reason=not+valid+JSON",
        ):
            yield row(f"{page.partition('?')[0]} of {SHARDS:,} shards", "wide", page)
        _curate(wide)
        for label, page in CURATED.items():
            yield row(f"{label} of {SHARDS:,} curated shards", "wide", page)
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


def _curate(recipe: Path) -> None:
    settings = json.loads(recipe.read_text())
    settings["sources"]["web"]["where"] = "id not like '%7'"
    recipe.write_text(json.dumps(settings | {"curate": {"dedup": "near"}}))
    corpusops.build(recipe, workers=2, accept=True)


def _write_shard(folder: Path, number: int) -> None:
    """Some have a reject, as a version's page then reads the whole list of shards."""
    words = " ".join(f"w{number % 1000}x{at}" for at in range(60))
    record = json.dumps({"id": number, "text": f"Document {number}: the same words. {words}"})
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
