"""Memory with five million rejected records."""

from collections.abc import Iterator

from benchmarks.builds import build, write_recipe
from benchmarks.harness import CORPUSOPS, Bench, Row, timed

REJECTS = 5_000_000


def run(bench: Bench) -> Iterator[Row]:
    shard = bench.work / "rejects.jsonl"
    with shard.open("wb") as file:
        file.write(b'{"text": "A good record."}\n' * 1000)
        for _ in range(REJECTS // 1000):
            file.write(b'{"text": 5}\nnot JSON\n' * 500)
    recipe = write_recipe(bench, shard, max_rejected=1)
    runs = {
        "build": build(recipe),
        "show": timed(*CORPUSOPS, "show", recipe),
        "report": timed(*CORPUSOPS, "report", recipe, "-o", bench.work / "report.html"),
    }
    for command, done in runs.items():
        yield Row(
            f"`corpusops {command}`", done.peak_mb, "MB", f"{done.seconds:.1f} s", ("<=", 300)
        )
