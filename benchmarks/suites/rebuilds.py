"""Rebuilds, and looking after an output."""

import json
import shutil
from collections.abc import Iterator
from statistics import median

import pyzstd

from benchmarks.builds import build, cold_build, write_recipe
from benchmarks.harness import CORPUSOPS, Bench, Row, timed

SMALL_SHARDS = 10_000


def run(bench: Bench) -> Iterator[Row]:
    extra = bench.work / "extra.jsonl.zst"
    lines = list(pyzstd.open(min(bench.corpus.rglob("*.zst"))))
    extra.write_bytes(pyzstd.compress(b"".join(reversed(lines))))
    rounds = [_round(bench, extra) for _ in range(bench.repeats)]
    seconds = {name: median(one[name] for one in rounds) for name in rounds[0]}
    cold = seconds.pop("cold")
    targets = {"no change": 15, "a new block size": 20, "one new shard": 30}
    for name, own in seconds.items():
        target = ("<=", targets[name]) if name in targets else None
        yield Row(
            name, 100 * own / cold, "% of a cold build", f"{own:.2f} s of {cold:.2f} s", target
        )
    yield Row("no change", seconds["no change"], "s", "", ("<=", 1))
    help_seconds = median(timed(*CORPUSOPS, "--help").seconds for _ in range(5))
    yield Row("`corpusops --help`", help_seconds, "s", "", ("<=", 0.3))

    small = bench.work / "small"
    small.mkdir()
    for number in range(SMALL_SHARDS):
        (small / f"{number}.jsonl").write_text(json.dumps({"text": f"Document {number}."}))
    cold_build(bench, small)
    again = median(build(write_recipe(bench, small)).seconds for _ in range(bench.repeats))
    yield Row(f"no change, {SMALL_SHARDS:,} shards", again, "s", "", ("<=", 10))
    shutil.rmtree(small)


def _round(bench, extra) -> dict[str, float]:
    seconds = {"cold": cold_build(bench, bench.corpus).seconds}
    recipe = write_recipe(bench, bench.corpus)
    seconds["no change"] = build(recipe).seconds
    for command in (["plan"], ["show"], ["verify"], ["gc", "--keep", "1"]):
        seconds[f"`corpusops {command[0]}`"] = timed(*CORPUSOPS, *command, recipe).seconds
    for name, blocks in (("block size", {"size": 4096}), ("mode, best_fit", {"mode": "best_fit"})):
        seconds[f"a new {name}"] = build(write_recipe(bench, bench.corpus, blocks=blocks)).seconds
    seconds["one new shard"] = build(write_recipe(bench, [bench.corpus, extra])).seconds
    return seconds
