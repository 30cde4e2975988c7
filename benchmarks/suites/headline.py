"""From raw shards to a filtered, deduplicated, decontaminated and tokenized mix."""

import itertools
import json
import shutil
from collections.abc import Iterator

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import datatrove_on_sample, guarding, made_up_set
from benchmarks.harness import Bench, Row, Run, medians
from benchmarks.scored import scored_corpus


def run(bench: Bench) -> Iterator[Row]:
    corpus, items = scored_corpus(bench.corpus, bench.work / "scored"), made_up_set(bench, 1000)
    steps = itertools.count(1)

    def cold() -> None:
        shutil.rmtree(bench.work / "out", ignore_errors=True)

    def plain() -> Run:
        return build(
            write_recipe(bench, [], sources={one: {"files": str(corpus / one)} for one in "ab"})
        )

    def curated(quality: float = 0.3, share: float = 2) -> Run:
        where = f"metadata.quality > {quality}"
        sources = {name: {"files": str(corpus / name), "where": where} for name in "ab"}
        rules = guarding(items) | {"dedup": "near", "mix": {"shares": {"a": share, "b": 1}}}
        return build(write_recipe(bench, [], sources=sources, curate=rules))

    # A machine compiles the loops once, and that is not timed.
    dropped = json.loads(curated().stdout)["dropped"]
    seconds = medians(
        bench.repeats,
        plain=lambda: cold() or plain().seconds,
        curated=lambda: cold() or curated().seconds,
        threshold=lambda: curated(quality=0.3 + next(steps) / 1000).seconds,
        mix=lambda: curated(share=2 + next(steps) / 100).seconds,
    )
    ours, base = seconds["curated"], seconds["plain"]
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    detail = f"{ours:.2f} s against {base:.2f} s; {reasons}"
    yield Row("against a plain cold build", ours / base, "times the time", detail, ("<=", 1.75))
    for name, label in (
        ("threshold", "an ablation of the filter"),
        ("mix", "an ablation of the mix"),
    ):
        detail = f"{seconds[name]:.2f} s, which is {seconds[name] / ours:.0%} of the curated build"
        yield Row(label, 100 * seconds[name] / base, "% of a plain cold build", detail, ("<=", 40))
    theirs, detail = datatrove_on_sample(
        bench, "mix", corpus, 10**7, items, bench.tokenizer / "tokenizer.json"
    )
    yield Row("against datatrove", theirs / ours, "times as fast", f"{detail} against {ours:.2f} s")
