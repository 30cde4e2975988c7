"""Near dedup of ten times the documents, and of a million copies of one page.

Documents have 30 words, and a fifth are near copies. An index shard has 50,000 documents, so that
the smaller corpus has several too.
"""

import multiprocessing
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import english_words
from benchmarks.harness import Bench, Row, Run

SHARD, WORDS = 25_000, 30

Make = Callable[[list[str], int], list[str]]


def varied(words: list[str], shard: int) -> list[str]:
    copies = [f"{one} {shard}" for one in _texts(words, -1, SHARD // 5)]
    return _texts(words, shard, SHARD - len(copies)) + copies


def equal(words: list[str], shard: int) -> list[str]:
    """One line differs, as equal shards would be signed only once."""
    return [str(shard)] + [" ".join(_texts(words, 0, 3))] * (SHARD - 1)


def alike(words: list[str], shard: int) -> list[str]:
    page = " ".join(_texts(words, 0, 3))
    return [f"{page} {shard}x{at}" for at in range(SHARD)]


def _texts(words: list[str], seed: int, count: int) -> list[str]:
    rng = random.Random(str(seed))
    return [" ".join(rng.choices(words, k=WORDS)) for _ in range(count)]


def _write(corpus: Path, folder: Path, shards: int, make: Make) -> None:
    words = english_words(corpus)
    for shard in range(shards):
        (folder / f"{shard:03}.txt").write_text("\n".join(make(words, shard)))


def run(bench: Bench) -> Iterator[Row]:
    def dedup(shards: int, make: Make) -> Run:
        for folder in ("in", "out"):
            shutil.rmtree(bench.work / folder, ignore_errors=True)
        (corpus := bench.work / "in").mkdir()
        # In a process of its own, since a build's peak memory starts from this one's.
        writer = multiprocessing.Process(target=_write, args=(bench.corpus, corpus, shards, make))
        writer.start()
        writer.join()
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
    cases = {"documents": varied, "copies of one page": equal, "near copies of one page": alike}
    for label, make in cases.items():
        few, many = dedup(4, make), dedup(40, make)
        label = f"{40 * SHARD:,} {label}, against a tenth"
        detail = f"{many.seconds:.1f} s against {few.seconds:.1f} s"
        yield Row(label, many.seconds / few.seconds, "times the time", detail, ("<=", 11))
        detail = f"{many.peak_mb:.0f} MB against {few.peak_mb:.0f} MB"
        target = ("<=", 1.3) if make is varied else None
        yield Row("its largest process", many.peak_mb / few.peak_mb, "times", detail, target)
