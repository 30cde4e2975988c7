"""A cold build beside its peers."""

from collections.abc import Iterator

from benchmarks.builds import cold_build, cold_python_build, peer_build, tokens_made
from benchmarks.harness import Bench, Row, best


def run(bench: Bench) -> Iterator[Row]:
    corpus = bench.corpus
    tokens = tokens_made(cold_build(bench, corpus))
    seconds = best(
        bench.repeats,
        ours=lambda: cold_build(bench, corpus).seconds,
        python=lambda: cold_python_build(bench, corpus).seconds,
        datasets=lambda: peer_build(bench, "datasets", corpus, tokens),
        loop=lambda: peer_build(bench, "loop", corpus, tokens),
    )
    # It takes minutes, so it runs once.
    seconds["datatrove"] = peer_build(bench, "datatrove", corpus, tokens)
    ours = seconds["ours"]
    yield Row("`corpusops build`", tokens / ours / 1e6, "M tokens/s", f"{tokens:,} in {ours:.2f} s")
    for peer, label, target in (
        ("datatrove", "datatrove, on tokenizers 0.23", 30),
        ("datasets", "Hugging Face datasets, on tokenizers 1.x", 1.3),
        ("loop", "a plain two-process loop, on tokenizers 1.x", 2),
        ("python", "`corpusops.build` from Python", None),
    ):
        detail = f"{seconds[peer]:.2f} s against {ours:.2f} s"
        goal = (">=", target) if target else None
        yield Row(f"against {label}", seconds[peer] / ours, "times", detail, goal)
