"""Shuffled exports of 30 million short documents, against unshuffled, with one worker.

SHUFFLED_DOCUMENTS sets another number.
"""

import os
import shutil
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.builds import build, write_recipe
from benchmarks.harness import CORPUSOPS, Bench, Row, Run, medians, timed

SHARDS = 10


def run(bench: Bench) -> Iterator[Row]:
    count = int(os.environ.get("SHUFFLED_DOCUMENTS", 30_000_000))
    (corpus := bench.work / "lines").mkdir()
    for shard in range(SHARDS):
        (corpus / f"{shard}.txt").write_bytes(_lines(count // SHARDS, shard))
    recipe = write_recipe(
        bench, corpus, sources={"lines": {"files": str(corpus), "document": "line"}}
    )
    build(recipe)
    runs: list[Run] = []

    def export(format: str, *options: object) -> float:
        to = bench.work / "exports"
        arguments = ["--format", format, "--to", to, "--workers", 1, *options]
        runs.append(timed(*CORPUSOPS, "export", recipe, *arguments))
        shutil.rmtree(to)
        return runs[-1].seconds

    for format in ("megatron", "olmo"):
        plain = partial(export, format)
        took = medians(bench.repeats, plain=plain, shuffled=partial(plain, "--shuffle", 1))
        detail = (
            f"{count:,} documents: {took['shuffled']:.1f} s against {took['plain']:.1f}; "
            f"{runs[-1].peak_mb:,.0f} MB with the mapped scratch files"
        )
        ratio = took["shuffled"] / took["plain"]
        yield Row(
            f"a shuffled {format} export, against unshuffled", ratio, "times", detail, ("<=", 4)
        )


def _lines(count: int, seed: int) -> bytes:
    """Each has 4 to 23 words of one letter, which is about as many tokens."""
    rng = np.random.default_rng(seed)
    ends = rng.integers(4, 24, count).cumsum()
    words = np.full((ends[-1], 2), ord(" "), np.uint8)
    words[:, 0] = rng.integers(ord("a"), ord("z") + 1, ends[-1], np.uint8)
    words[ends - 1, 1] = ord("\n")
    return words.tobytes()
