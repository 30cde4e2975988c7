"""Reading curated versions, mixtures of hundreds of datasets, and tables of many documents.

The Loader's figures are CPU time on one core with the files in the page cache.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pyzstd

import corpusops
from benchmarks.builds import build, write_recipe
from benchmarks.harness import Bench, Row, medians, timed
from benchmarks.suites.reading import loader_seconds

SHARDS = 4
"""How many of the corpus's shards the Loader reads."""
DATASETS = 500
MILLIONS = 30

TABLE = "import sys, corpusops; print(len(corpusops.load(sys.argv[1]).documents(sys.argv[2])))"


def run(bench: Bench) -> Iterator[Row]:
    # First, as a child's peak memory starts from its parent's.
    yield from _table(bench)
    whole = _numbered(bench, "whole", None)
    yield _halved(bench, whole, "the corpus's documents", 0.8)
    yield _halved(bench, _numbered(bench, "short", 600), "documents of 600 characters", None)
    for mode in ("none", "best_fit"):
        yield _mixture(bench, _built(bench, whole, blocks={"mode": mode}), mode)


def _built(bench: Bench, shards: Path, **settings: object) -> str:
    output = bench.work / f"{shards.stem}-out"
    recipe = write_recipe(bench, shards, output=str(output), splits={"train": 1}, **settings)
    return f"{output}@{json.loads(build(recipe).stdout)['version']}"


def _numbered(bench: Bench, name: str, characters: int | None) -> Path:
    """The first shards' texts, whole or in pieces, each with its number."""
    shards = sorted(bench.corpus.rglob("*.jsonl.zst"))[:SHARDS]
    lines = (line for one in shards for line in pyzstd.decompress(one.read_bytes()).splitlines())
    texts = (json.loads(line)["text"] for line in lines)
    if characters:
        texts = (
            one[at : at + characters] for one in texts for at in range(0, len(one), characters)
        )
    path = bench.work / f"{name}.jsonl"
    with path.open("w") as file:
        file.writelines(json.dumps({"text": text, "n": n}) + "\n" for n, text in enumerate(texts))
    return path


def _halved(bench: Bench, shards: Path, what: str, target: float | None) -> Row:
    source = {"files": str(shards), "where": "n % 2 = 0"}
    versions = {
        "all": _built(bench, shards),
        "half": _built(bench, shards, sources={"web": source}),
    }
    loaders = {name: loader_seconds(corpusops.load(one), 32) for name, one in versions.items()}
    times = medians(2 * bench.repeats + 1, **loaders)
    measure = f"The Loader's rate with every other one dropped, of {what}"
    return Row(
        measure, times["all"] / times["half"], "times", _rates(times), target and (">=", target)
    )


def _mixture(bench: Bench, address: str, mode: str) -> Row:
    """Each dataset is opened apart, so it shares no map and no index with the others."""
    size = len(corpusops.load(address)["train"]) // DATASETS
    pairs = [
        (corpusops.load(address)[f"train[{at * size}:{(at + 1) * size}]"], 1 + at % 3)
        for at in range(DATASETS)
    ]
    loaders = {
        "one": loader_seconds(corpusops.load(address), 32),
        "many": loader_seconds(pairs, 32),
    }
    times = medians(2 * bench.repeats + 1, **loaders)
    measure = f"The Loader's time over {DATASETS} datasets, against one, in mode {mode}"
    return Row(measure, times["many"] / times["one"], "times", _rates(times), ("<=", 5))


def _table(bench: Bench) -> Iterator[Row]:
    folder = bench.work / "many"
    folder.mkdir()
    records = "".join(f'{{"id": "doc-{n:016}", "text": "a"}}\n' for n in range(10**6))
    first = folder / "documents-00000.jsonl.zst"
    first.write_bytes(pyzstd.compress(records.encode()))
    del records
    for number in range(1, MILLIONS):
        shutil.copy(first, folder / f"documents-{number:05}.jsonl.zst")
    address = _built(bench, folder)
    for split in ("train", "train[1:]"):
        done = timed(sys.executable, "-c", TABLE, address, split)
        measure = f"Memory of `documents({split!r})`, for {int(done.stdout):,} documents"
        detail = f"{done.seconds:.1f} s; ids of 20 characters"
        yield Row(measure, done.peak_mb, "MB", detail, ("<=", 2000))


def _rates(times: dict[str, float]) -> str:
    return "blocks/s: " + ", ".join(f"{name} {1 / seconds:,.0f}" for name, seconds in times.items())
