"""Near dedup of ten times the documents, and of a million copies of one page.

Documents have 30 words, and a fifth are near copies. An index shard has 100,000 documents, so that
the smaller corpus has several too.
"""

import shutil
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import english_words
from benchmarks.harness import Bench, Row, Run

SHARD, WORDS = 50_000, 30


def run(bench: Bench) -> Iterator[Row]:
    words = np.array(english_words(bench.corpus), object)
    rng = np.random.default_rng(0)

    def texts(count: int) -> list[str]:
        return list(map(" ".join, rng.choice(words, (count, WORDS)).tolist()))

    originals, page = texts(SHARD), " ".join(texts(3))

    def varied(shard: int) -> list[str]:
        copies = [f"{one} {shard}" for one in rng.permutation(originals)[: SHARD // 5]]
        return texts(SHARD - len(copies)) + copies

    def dedup(shards: int, make: Callable[[int], list[str]]) -> Run:
        for folder in ("in", "out"):
            shutil.rmtree(bench.work / folder, ignore_errors=True)
        (corpus := bench.work / "in").mkdir()
        for shard in range(shards):
            (corpus / f"{shard:03}.txt").write_text("\n".join(make(shard)))
        sources = {"web": {"files": str(corpus), "document": "line"}}
        settings = {
            "sources": sources,
            "index_documents": 2 * SHARD,
            "checks": {"max_dropped": None},
        }
        build(write_recipe(bench, [], **settings))
        return build(write_recipe(bench, [], curate={"dedup": "near"}, **settings))

    # A machine compiles the loops once, and that is not timed.
    dedup(1, varied)
    for label, shards, make in (
        ("documents", 4, varied),
        ("copies of one page", 2, lambda _: [page] * SHARD),
        (
            "near copies of one page",
            2,
            lambda shard: [f"{page} {shard}x{at}" for at in range(SHARD)],
        ),
    ):
        few, many = dedup(shards, make), dedup(10 * shards, make)
        label = f"{10 * shards * SHARD:,} {label}, against a tenth"
        detail = f"{many.seconds:.1f} s against {few.seconds:.1f} s"
        yield Row(label, many.seconds / few.seconds, "times the time", detail, ("<=", 11))
        detail = f"{many.peak_mb:.0f} MB against {few.peak_mb:.0f} MB"
        target = ("<=", 1.3) if make is varied else None
        yield Row("its largest process", many.peak_mb / few.peak_mb, "times", detail, target)
