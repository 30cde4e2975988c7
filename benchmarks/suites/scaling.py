"""Ten times the input, and the second core."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median_low

from benchmarks.builds import cold_build
from benchmarks.harness import HERE, Bench, Row, Run, peer_python, timed

TIMES = 10


def run(bench: Bench) -> Iterator[Row]:
    shards = sorted(bench.corpus.rglob("*.zst"))
    many = bench.work / "many"
    for copy in range(TIMES):
        shutil.copytree(bench.corpus, many / str(copy))
    small, large = _joined(bench, "small", shards), _joined(bench, "large", shards * TIMES)
    cases = {
        "small": (bench.corpus, 2),
        "large": (many, 2),
        "large, one worker": (many, 1),
        "small shard": (small, 2),
        "large shard": (large, 2),
        "large shard, one worker": (large, 1),
    }
    rounds = [
        {"alone": _tokenizer_alone(bench)} | {n: cold_build(bench, *c) for n, c in cases.items()}
        for _ in range(bench.repeats)
    ]
    runs = {name: median_low(one[name] for one in rounds) for name in rounds[0]}

    def speed(measure: str, above: str, below: str, *target: object) -> Row:
        a, b = runs[above].seconds, runs[below].seconds
        return Row(measure, a / b, "times", f"{a:.1f} s against {b:.1f} s", target)

    def memory(measure: str, above: str, below: str) -> Row:
        a, b = runs[above].peak_mb, runs[below].peak_mb
        return Row(measure, a / b, "times", f"{a:.0f} MB against {b:.0f} MB", ("<=", 1.2))

    yield speed(
        "speed, against tokenizers 1.x alone on text in memory", "alone", "large", ">=", 0.65
    )
    yield speed("speed of two workers against one", "large, one worker", "large", ">=", 1.8)
    yield speed("the same, on a single shard", "large shard, one worker", "large shard", ">=", 1.6)
    yield speed("time for ten times the input", "large", "small", "<=", 10.5)
    yield memory("memory for ten times the input", "large", "small")
    yield memory("the same, on a single shard", "large shard", "small shard")
    yield Row("largest process, on that shard", runs["large shard"].peak_mb, "MB", "", ("<=", 500))


def _joined(bench: Bench, name: str, shards: list[Path]) -> Path:
    path = bench.work / f"{name}.jsonl.zst"
    with open(path, "wb") as file:
        for shard in shards:
            file.write(shard.read_bytes())
    return path


def _tokenizer_alone(bench: Bench) -> Run:
    script, tokenizer = HERE / "peers" / "tokenizer_alone.py", bench.tokenizer / "tokenizer.json"
    run = timed(peer_python("datasets"), script, bench.corpus, tokenizer, TIMES)
    return run._replace(seconds=float(run.stdout))
