"""Exports of the whole corpus, beside copying its token files. All read from the page cache."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import corpusops
from benchmarks.builds import build, write_recipe
from benchmarks.harness import CORPUSOPS, Bench, Row, medians, timed
from corpusops.stages.export.steps import finish_export, plan_export, write_export

# The peak that the system reports for a child is never below that of the process that started it.
WITH_PEAK = """
import atexit, corpusops.cli.app
atexit.register(lambda: print(open("/proc/self/status").read()))
corpusops.cli.app.main()
"""


def run(bench: Bench) -> Iterator[Row]:
    recipe, to = write_recipe(bench, bench.corpus), bench.work / "exports"
    build(recipe)
    data = corpusops.load(recipe)
    arrays = [place.segment.tokens for place in data.segments if place.segment.tokens]
    size = sum(file.size for file in arrays) / 1e6

    def copy(sync: bool) -> None:
        to.mkdir()
        for number, file in enumerate(arrays):
            copied = shutil.copyfile(data.store.location(file.path), to / str(number))
            if sync:
                with open(copied, "rb") as written:
                    os.fsync(written.fileno())

    def export(format: str, shuffle: int | None = None) -> None:
        planned = plan_export(data.address, format, to, shuffle=shuffle)
        write_export(planned.dataset, planned.location)
        finish_export(planned.dataset, planned.location)

    def rates(**steps: Callable[[], None]) -> dict[str, float]:
        rounds = {name: partial(_seconds, step, to) for name, step in steps.items()}
        return {name: size / took for name, took in medians(bench.repeats, **rounds).items()}

    rate = rates(
        ours=partial(export, "megatron"), synced=partial(copy, True), cached=partial(copy, False)
    )
    for name, measure, target in (
        ("synced", "Megatron export, against copying the token files to the disk", (">=", 0.5)),
        ("cached", "the same, against a copy that is not synced to the disk", None),
    ):
        detail = f"MB/s in one process: export {rate['ours']:,.0f}, copy {rate[name]:,.0f}"
        yield Row(measure, rate["ours"] / rate[name], detail=detail, target=target)

    others = {f"{name} export": partial(export, name) for name in ("datatrove", "olmo", "parquet")}
    others["Megatron export, shuffled"] = partial(export, "megatron", 0)
    for name, speed in rates(**others).items():
        yield Row(name, speed, "MB/s", "of stored tokens, one worker")

    arguments = ["export", data.address, "--format", "megatron", "--to", to, "--workers", 1]
    first = timed(sys.executable, "-c", WITH_PEAK, *arguments)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", first.stdout)[0]) / 1024
    detail = f"{size:,.0f} MB of tokens; the whole command took {first.seconds:.2f} s"
    yield Row("peak memory of `corpusops export` for Megatron", peak, "MB", detail)
    again = timed(*CORPUSOPS, *arguments)
    yield Row("finding that export complete", again.seconds, "s", "whole process")


def _seconds(step: Callable[[], None], folder: Path) -> float:
    start = time.perf_counter()
    step()
    took = time.perf_counter() - start
    shutil.rmtree(folder)
    return took
