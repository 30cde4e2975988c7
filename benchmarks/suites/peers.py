"""A cold build beside its peers, of which datatrove takes minutes."""

from collections.abc import Iterator
from functools import partial

from benchmarks.builds import (
    Rival,
    cold_build,
    cold_python_build,
    peer_build,
    side_by_side,
    tokens_made,
)
from benchmarks.harness import Bench, Row, peer_python

LARGE_TOKENS = 400_000_000
"""From here on start-up hardly counts, and the targets are those for a large corpus."""


def run(bench: Bench) -> Iterator[Row]:
    corpus = bench.corpus
    ours = partial(cold_build, bench, corpus)
    tokens = tokens_made(ours())
    large = tokens >= LARGE_TOKENS
    rivals = [
        Rival(
            "gigatoken's file reader, writing bare ids",
            partial(peer_build, bench, "gigatoken", corpus, tokens),
            1 if large else 0.9,
        ),
    ]
    if not large:
        python = peer_python("datasets")
        rivals += [
            Rival(
                "Hugging Face datasets, on tokenizers 1.x",
                partial(peer_build, bench, "datasets", corpus, tokens, python),
                1.8,
            ),
            Rival(
                "a plain two-process loop, on tokenizers 1.x",
                partial(peer_build, bench, "loop", corpus, tokens, python),
                2,
            ),
            Rival(
                "datatrove, on tokenizers 0.23",
                partial(peer_build, bench, "datatrove", corpus, tokens, peer_python("trainers")),
                35,
            ),
            Rival(
                "`corpusops.build` from Python", lambda: cold_python_build(bench, corpus).seconds
            ),
        ]
    yield from side_by_side(bench, ours, tokens, *rivals)
