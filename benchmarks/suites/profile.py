"""Where a cold build's time goes.

Timers stand around a few functions of a real `corpusops build`. A part's time is the mean of the
two workers', without that of the parts inside it. The build runs in this environment, and then in
one with transformers.
"""

import json
import sys
from collections.abc import Iterator
from statistics import mean, median

from benchmarks.builds import cold_recipe
from benchmarks.harness import HERE, Bench, Row, peer_python, timed

OUTSIDE = "Starting, planning, publishing, and waiting for the slower worker"


def run(bench: Bench) -> Iterator[Row]:
    for name, python in ("alone", sys.executable), ("transformers", peer_python("transformers")):
        runs = [_profile(bench, str(python)) for _ in range(bench.repeats)]
        seconds = {part: median(one[part] for one in runs) for part in runs[0]}
        for part, own in seconds.items():
            yield Row(f"{name}: {part}", own, "s", f"{own / sum(seconds.values()):.0%}")


def _profile(bench: Bench, python: str) -> dict[str, float]:
    command = python, "-m", "benchmarks.timed_build", cold_recipe(bench, bench.corpus)
    run = timed(*command, env={"PYTHONPATH": str(HERE.parent)})
    workers = [json.loads(line) for line in run.stdout.splitlines() if line.startswith('{"')]
    parts = {part: mean(one[part] for one in workers) for part in workers[0]}
    return parts | {OUTSIDE: run.seconds - sum(parts.values())}
