"""Near dedup of ten times the documents, and of a million copies of one page.

Documents have 30 words, and a fifth are near copies. The settings are the defaults, so up to two
million are one index shard. The time is that of a build that adds dedup to a built corpus. Ten
million documents need 20 GB of disk.
"""

import multiprocessing
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import english_words
from benchmarks.harness import Bench, Row, Run

SHARD, WORDS = 25_000, 30

Make = Callable[[list[str], int], list[str]]


def varied(words: list[str], shard: int) -> list[str]:
    copies = [f"{one} {shard}" for one in _texts(words, -1, SHARD // 5)]
    return _texts(words, shard, SHARD - len(copies)) + copies


def alike(words: list[str], shard: int) -> list[str]:
    page = " ".join(_texts(words, 0, 3))
    return [f"{page} {shard}x{at}" for at in range(SHARD)]


def templated(words: list[str], shard: int) -> list[str]:
    """Their similarity is 0.72, so all stay."""
    page = " ".join(_texts(words, 0, 5))
    return [f"{page} {one}" for one in _texts(words, shard + 1, SHARD)]


def _texts(words: list[str], seed: int, count: int) -> list[str]:
    rng = random.Random(str(seed))
    return [" ".join(rng.choices(words, k=WORDS)) for _ in range(count)]


def _write(corpus: Path, folder: Path, make: Make, shards: int) -> None:
    words = english_words(corpus)
    for shard in range(shards):
        (folder / f"{shard:03}.txt").write_text("\n".join(make(words, shard)))


def _dedup(bench: Bench, shards: list[Path]) -> Run:
    shutil.rmtree(bench.work / "out", ignore_errors=True)
    sources = {"web": {"files": list(map(str, shards)), "document": "line"}}
    settings = {"sources": sources, "checks": {"max_dropped": None}}
    build(write_recipe(bench, [], **settings))
    return build(write_recipe(bench, [], curate={"dedup": "near"}, **settings))


def _median(runs: tuple[Run, ...]) -> Run:
    return Run(median(one.seconds for one in runs), median(one.peak_mb for one in runs), "")


def run(bench: Bench) -> Iterator[Row]:
    cases = [
        ("documents", varied, 40),
        ("near copies of one page", alike, 40),
        ("pages of one template", templated, 40),
        ("documents", varied, 400),
    ]
    (folder := bench.work / "in").mkdir()
    for label, make, count in cases:
        # In a process of its own, since a build's peak memory starts from this one's.
        writer = multiprocessing.Process(target=_write, args=(bench.corpus, folder, make, count))
        writer.start()
        writer.join()
        shards = sorted(folder.iterdir())
        # A machine compiles the loops once, and that is not timed.
        _dedup(bench, shards[:1])
        sizes = shards[: count // 10], shards
        rounds = [[_dedup(bench, own) for own in sizes] for _ in range(bench.repeats)]
        few, many = map(_median, zip(*rounds, strict=True))
        label = f"{count * SHARD:,} {label}, against a tenth"
        detail = f"{many.seconds:.1f} s against {few.seconds:.1f} s"
        yield Row(label, many.seconds / few.seconds, "times the time", detail, ("<=", 12))
        detail = f"{many.peak_mb:.0f} MB against {few.peak_mb:.0f} MB"
        yield Row("its largest process", many.peak_mb / few.peak_mb, "times", detail, ("<=", 1.5))
