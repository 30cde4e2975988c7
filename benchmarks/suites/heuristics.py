"""Gopher's and FineWeb's rules, against datatrove's three filters."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.builds import build, cold_build, write_recipe
from benchmarks.evaluations import datatrove_on_sample, sample
from benchmarks.harness import CORPUSOPS, Bench, Row, medians, timed

SAMPLE = 3 * 10**6
GROUPS = "gopher_repetition", "gopher_quality", "fineweb"


def _recipe(bench: Bench, corpus: Path) -> Path:
    where = "rules.gopher and rules.fineweb"
    web = {"files": str(corpus), "scores": {"rules": "heuristics"}, "where": where}
    return write_recipe(bench, [], sources={"web": web}, checks={"max_dropped": None})


def run(bench: Bench) -> Iterator[Row]:
    def cold() -> float:
        shutil.rmtree(bench.work / "out")
        return build(_recipe(bench, bench.corpus)).seconds

    # This also compiles the loops, which a machine does once, and which is not timed.
    build(recipe := _recipe(bench, sample(bench, bench.corpus, SAMPLE)[0]))
    query = f"select id, {', '.join(f'rules.{one} as {one}' for one in GROUPS)} from documents"
    ours = json.loads(timed(*CORPUSOPS, "sql", recipe, query, "--json").stdout)
    seconds = medians(
        bench.repeats,
        plain=lambda: cold_build(bench, bench.corpus).seconds,
        added=lambda: build(_recipe(bench, bench.corpus)).seconds,
        cold=cold,
    )
    detail = f"{seconds['cold']:.2f} s against {seconds['plain']:.2f} s"
    ratio = seconds["cold"] / seconds["plain"]
    yield Row("a cold build with the rules", ratio, "times a plain one", detail, ("<=", 2))
    for job, label in (("chain", "each on what the last kept"), ("verdicts", "each on all")):
        theirs, detail = datatrove_on_sample(bench, job, bench.corpus, SAMPLE)
        label = f"on a built corpus, against datatrove's filters, {label}"
        detail = f"{detail} against {seconds['added']:.2f} s"
        yield Row(label, theirs / seconds["added"], "times as fast", detail, (">=", 200))
    lines = (one for path in bench.work.glob("datatrove/v/*") for one in path.open())
    verdicts = {record["id"]: record["metadata"] for record in map(json.loads, lines)}
    for group in GROUPS:
        same = sum(row[group] == verdicts[row["id"]][group] for row in ours)
        detail = f"{same:,} of {len(ours):,} documents"
        yield Row(f"`{group}` agrees", 100 * same / len(ours), "%", detail)
