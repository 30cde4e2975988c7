"""A filter with a mix, and `sql`, on 3 and on 30 million short documents."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import pyzstd

from benchmarks.builds import build, write_recipe
from benchmarks.harness import CORPUSOPS, Bench, Row, Run, timed

SHARD_DOCUMENTS, SHARDS = 500_000, (6, 60)
QUERY = "select lang, dropped, sum(num_tokens) from documents group by all"


def run(bench: Bench) -> Iterator[Row]:
    line = b'{"id":"%d","text":"Page %d","quality":%d,"lang":"l%d"}\n'
    shards = [bench.work / f"{number:02}.jsonl.zst" for number in range(max(SHARDS))]
    for number, shard in enumerate(shards):
        numbers = range(number * SHARD_DOCUMENTS, (number + 1) * SHARD_DOCUMENTS)
        lines = (line % (n, n, n * 7919 % 1000, n % 30) for n in numbers)
        shard.write_bytes(pyzstd.compress(b"".join(lines), 1))
    small, large = (_measure(bench, shards[:count]) for count in SHARDS)
    for name in small:
        for field, unit, limit in (("seconds", "s", 11), ("peak_mb", "MB", 1.3)):
            before, after = (median(getattr(r, field) for r in one[name]) for one in (small, large))
            what = f"{name}, {'time' if unit == 's' else 'memory'} at ten times the documents"
            detail = f"{after:,.1f} {unit} against {before:,.1f} {unit}"
            yield Row(what, after / before, "times", detail, ("<=", limit))


def _measure(bench: Bench, shards: list[Path]) -> dict[str, list[Run]]:
    thresholds = itertools.count(300)

    def curated() -> Run:
        where = f"quality > {next(thresholds)}"
        sources = {"web": {"files": list(map(str, shards)), "columns": ["lang"], "where": where}}
        mix = {"tokens": len(shards) * SHARD_DOCUMENTS * 2, "shares": {"web": 1}}
        return build(write_recipe(bench, [], sources=sources, curate={"mix": mix}))

    shutil.rmtree(bench.work / "out", ignore_errors=True)
    curated()
    repeats = range(bench.repeats)
    return {
        "a new threshold and mix": [curated() for _ in repeats],
        "`sql`": [timed(*CORPUSOPS, "sql", bench.work / "out", QUERY) for _ in repeats],
    }
