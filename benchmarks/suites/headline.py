"""From unscored shards to a filtered, deduplicated, decontaminated and tokenized mix."""

import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import datatrove_on_sample, guarding, made_up_set, sample
from benchmarks.harness import Bench, Row, Run, medians


def run(bench: Bench) -> Iterator[Row]:
    items, steps = made_up_set(bench, 1000), itertools.count(1)

    def curated(corpus: Path = bench.corpus, words: int = 50, share: float = 2, **more) -> Run:
        shards = sorted(map(str, corpus.rglob("*.zst")))
        where = f"rules.gopher and rules.fineweb and rules.words >= {words}"
        source = {"scores": {"rules": "heuristics"}, "where": where, **more}
        sources = {name: source | {"files": shards[at::2]} for at, name in enumerate("ab")}
        rules = guarding(items) | {"dedup": "near", "mix": {"shares": {"a": share, "b": 1}}}
        checks = {"max_dropped": None}
        return build(write_recipe(bench, [], sources=sources, curate=rules, checks=checks))

    def cold() -> float:
        shutil.rmtree(bench.work / "out")
        done = curated()
        summary.update(json.loads(done.stdout))
        return done.seconds

    def repeat() -> str:
        return f"case when percentile(rules.words) >= {0.9 - next(steps) / 100} then 2 else 1 end"

    # A machine compiles the loops once, and that is not timed.
    summary = json.loads(curated(sample(bench, bench.corpus, 10**7)[0]).stdout)
    seconds = medians(
        bench.repeats,
        cold=cold,
        mix=lambda: curated(share=2 + next(steps) / 100).seconds,
        percentile=lambda: curated(repeat=repeat()).seconds,
        limit=lambda: curated(words=70 + next(steps)).seconds,
    )
    ours = seconds.pop("cold")
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary["dropped"].items())
    yield Row("a cold build", ours, "s", f"{summary['documents']:,} documents; {reasons}")
    for name, own in seconds.items():
        yield Row(f"a new {name}", 100 * own / ours, "% of that", f"{own:.2f} s", ("<=", 15))
    # datatrove fails on a sample of which its rules keep nothing, so this one is large.
    theirs, detail = datatrove_on_sample(
        bench, "mix", bench.corpus, 2 * 10**7, items, bench.tokenizer / "tokenizer.json"
    )
    detail = f"{detail} against {ours:.2f} s"
    yield Row("against datatrove", theirs / ours, "times as fast", detail, (">=", 200))
