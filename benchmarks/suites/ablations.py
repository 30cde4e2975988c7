"""A trial, reading a few texts, and the text export.

The queries run on 30 million documents of six words, or on fewer for a corpus under 120 MB.
"""

import random
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.builds import build, cold_build, write_recipe
from benchmarks.evaluations import english_words
from benchmarks.harness import CORPUSOPS, Bench, Row, Run, medians, timed
from benchmarks.scored import scored_corpus

QUERIES = {
    "the first that pass": "where line % 1000 = 7 limit 20",
    "the first of a sort": "order by hash(id, shard, line) limit 20",
}


def run(bench: Bench) -> Iterator[Row]:
    yield from _export(bench)
    yield from _trial(bench)
    yield from _queries(bench)


def _export(bench: Bench) -> Iterator[Row]:
    def export() -> Run:
        shutil.rmtree(to := bench.work / "text", ignore_errors=True)
        options = "--format", "jsonl", "--to", to, "--workers", 2
        return timed(*CORPUSOPS, "export", bench.work / "out", *options)

    seconds = medians(
        bench.repeats,
        cold=lambda: cold_build(bench, bench.corpus).seconds,
        export=lambda: export().seconds,
    )
    detail = f"{seconds['export']:.2f} s against {seconds['cold']:.2f} s"
    speed = seconds["cold"] / seconds["export"]
    yield Row("`export --format jsonl`", speed, "times a cold build's speed", detail, (">=", 0.5))
    whole, shards = export().peak_mb, sorted(bench.corpus.rglob("*.zst"))
    cold_build(bench, shards[: len(shards) // 4 or 1])
    detail = f"{whole:.0f} MB against {(quarter := export().peak_mb):.0f} MB"
    yield Row(
        "its largest process, against a quarter", whole / quarter, "times", detail, ("<=", 1.5)
    )


def _trial(bench: Bench) -> Iterator[Row]:
    files = str(scored_corpus(bench.corpus, bench.work / "scored"))
    web = {"files": files, "where": "metadata.quality > 0.2"}
    recipe, steps = write_recipe(bench, [], sources={"web": web}), count(30)

    def cold() -> float:
        shutil.rmtree(bench.work / "out")
        return build(recipe).seconds

    def trial() -> float:
        setting = f"sources.web.where=metadata.quality > 0.{next(steps)}"
        return timed(*CORPUSOPS, "build", recipe, "--set", setting, "--workers", 2).seconds

    seconds = medians(bench.repeats, cold=cold, trial=trial)
    detail = f"{seconds['trial']:.2f} s against {seconds['cold']:.2f} s"
    share = 100 * seconds["trial"] / seconds["cold"]
    yield Row("a trial of another threshold", share, "% of a cold build", detail, ("<=", 15))


def _queries(bench: Bench) -> Iterator[Row]:
    total = min(30 * 10**6, sum(one.stat().st_size for one in bench.corpus.rglob("*.zst")) // 4)
    words, rng = english_words(bench.corpus), random.Random(0)
    lines = [" ".join(rng.choices(words, k=5)) for _ in range(total // 30)]
    (folder := bench.work / "short").mkdir()
    for shard in range(30):
        (folder / f"{shard:02}.txt").write_text("".join(f"{shard} {one}\n" for one in lines))
    shutil.rmtree(bench.work / "out")
    sources = {"web": {"files": str(folder), "document": "line"}}
    build(recipe := write_recipe(bench, [], sources=sources))
    for label, ending in QUERIES.items():
        ask = partial(_ask, recipe, ending)
        seconds = medians(bench.repeats, text=partial(ask, "line, text"), bare=partial(ask, "line"))
        detail = f"{seconds['text']:.2f} s against {seconds['bare']:.2f} s"
        measure = f"20 texts among {30 * len(lines):,} documents, {label}"
        ratio = seconds["text"] / seconds["bare"]
        yield Row(measure, ratio, "times the query without `text`", detail, ("<=", 2))


def _ask(recipe: Path, ending: str, columns: str) -> float:
    return timed(*CORPUSOPS, "sql", recipe, f"select {columns} from documents {ending}").seconds
