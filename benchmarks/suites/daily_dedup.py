"""What a new day costs a daily recipe with near dedup, on its tenth day and its hundredth.

A day has 20,000 documents of 150 words, and a fifth are near copies of earlier ones.
"""

import datetime
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.builds import write_recipe
from benchmarks.evaluations import english_words
from benchmarks.harness import CORPUSOPS, Bench, Row, timed

DOCUMENTS, COPIES, WORDS = 20_000, 4_000, 150
DAYS = [datetime.date(2025, 1, 1) + datetime.timedelta(number) for number in range(100)]


def run(bench: Bench) -> Iterator[Row]:
    _write_days(bench)
    source = {"files": str(bench.work / "in/{date}.txt"), "since": str(DAYS[0]), "document": "line"}
    recipe = write_recipe(bench, [], sources={"web": source}, curate={"dedup": "near"})
    out, before = bench.work / "out", bench.work / "before"

    def build(day: datetime.date) -> float:
        return timed(*CORPUSOPS, "build", recipe, "--workers", 2, "--date", day).seconds

    def cost(number: int) -> tuple[float, int, int]:
        """The days before it are built in one run, which stores the same as one run for each."""
        build(DAYS[number - 2])
        out.rename(before)
        seconds = []
        for _ in range(bench.repeats):
            shutil.rmtree(out, ignore_errors=True)
            timed("cp", "-al", before, out)
            seconds.append(build(DAYS[number - 1]))
        grown = (_size(out / part) - _size(before / part) for part in (".", "work"))
        found = (median(seconds), *grown)
        shutil.rmtree(before)
        return found

    tenth, hundredth = cost(10), cost(100)
    measures = [("time", "s", 1, 2.5), ("stored bytes", "MB", 1e6, 2), ("work/", "kB", 1e3, 2)]
    for (name, unit, scale, target), few, many in zip(measures, tenth, hundredth, strict=True):
        detail = f"{many / scale:.1f} {unit} against {few / scale:.1f} {unit}"
        yield Row(
            f"day 100's {name}, against day 10's", many / few, "times", detail, ("<=", target)
        )


def _write_days(bench: Bench) -> None:
    words, rng = np.array(english_words(bench.corpus), object), np.random.default_rng(0)
    drawn = rng.integers(len(words), size=(len(DAYS), DOCUMENTS, WORDS), dtype=np.int32)
    (bench.work / "in").mkdir()
    for number, day in enumerate(DAYS):
        if number:
            earlier = rng.integers(number, size=COPIES), rng.integers(COPIES, DOCUMENTS, COPIES)
            drawn[number, :COPIES, :-2] = drawn[earlier][:, :-2]
        lines = map(" ".join, words[drawn[number]].tolist())
        (bench.work / f"in/{day}.txt").write_text("\n".join(lines))


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
