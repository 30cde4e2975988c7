"""What columns add to a cold build, and what a new threshold or mix costs."""

import itertools
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.builds import build, write_recipe
from benchmarks.harness import CORPUSOPS, HERE, Bench, Row, medians, peer_python, timed
from benchmarks.scored import scored_corpus

COLUMNS = ["url", "metadata.quality", "metadata.language"]
THRESHOLD = 0.3


def run(bench: Bench) -> Iterator[Row]:
    corpus = scored_corpus(bench.corpus, bench.work / "scored")
    steps = itertools.count(1)

    def recipe(source: dict[str, object], **settings: object) -> Path:
        sources = {name: {"files": str(corpus / name)} | source for name in "ab"}
        return write_recipe(bench, [], sources=sources, **settings)

    def cold(**source: object) -> float:
        shutil.rmtree(bench.work / "out", ignore_errors=True)
        return build(recipe(source)).seconds

    def filtered() -> Path:
        return recipe({"where": f"metadata.quality > {THRESHOLD + next(steps) / 10_000}"})

    def mixed() -> float:
        mix = {"tokens": 10**7 + next(steps) * 10**5, "shares": {"a": 2, "b": 1}}
        return build(recipe({}, curate={"mix": mix})).seconds

    python = [sys.executable, "-c", "import corpusops, sys; corpusops.build(sys.argv[1], 2)"]
    query = "select metadata.language, sum(num_tokens) from documents group by all"
    seconds = medians(
        bench.repeats,
        plain=cold,
        columns=lambda: cold(columns=COLUMNS),
        sql=lambda: timed(*CORPUSOPS, "sql", bench.work / "out", query).seconds,
        threshold=lambda: build(filtered()).seconds,
        python=lambda: timed(*python, filtered()).seconds,
        mix=mixed,
    )
    labels = {
        "columns": ("a cold build that keeps three columns", ("<=", 110)),
        "threshold": ("a new threshold", ("<=", 25)),
        "python": ("a new threshold, from Python", ("<=", 25)),
        "mix": ("a new mix", ("<=", 25)),
        "sql": ("`sql` with a `group by`", None),
    }
    for name, (label, target) in labels.items():
        detail = f"{seconds[name]:.2f} s of {seconds['plain']:.2f} s"
        yield Row(
            label, 100 * seconds[name] / seconds["plain"], "% of a cold build", detail, target
        )

    result = json.loads(build(recipe({"where": f"metadata.quality > {THRESHOLD}"})).stdout)
    ours = sum(split["num_tokens"] for split in result["splits"].values())
    script = peer_python("curation"), HERE / "peers/datatrove_filter.py"
    peer = timed(
        *script, corpus, bench.tokenizer / "tokenizer.json", bench.work / "peer", THRESHOLD
    )
    if abs(int(peer.stdout) - ours) > ours / 10_000:
        raise RuntimeError(f"datatrove kept {int(peer.stdout):,} tokens, and corpusops {ours:,}.")
    detail = f"{peer.seconds:.0f} s, in one run, against {seconds['threshold']:.2f} s"
    ratio = peer.seconds / seconds["threshold"]
    yield Row("a new threshold, against datatrove", ratio, "times as fast", detail, (">=", 50))
