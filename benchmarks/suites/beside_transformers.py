"""A cold build in an environment with transformers, and so with tokenizers 0.23."""

from collections.abc import Iterator
from functools import partial

from benchmarks.builds import Rival, cold_build_by, peer_build, side_by_side, tokens_made
from benchmarks.harness import Bench, Row, peer_python
from benchmarks.suites.peers import LARGE_TOKENS


def run(bench: Bench) -> Iterator[Row]:
    python = peer_python("transformers")
    ours = partial(cold_build_by, bench, python)
    tokens = tokens_made(ours())
    peer = partial(peer_build, bench, shards=bench.corpus, tokens=tokens, python=python)
    large = tokens >= LARGE_TOKENS
    label = "gigatoken's file reader, writing bare ids"
    rivals = [Rival(label, partial(peer, "gigatoken"), 1 if large else 0.9)]
    if not large:
        label = "Hugging Face datasets, on tokenizers 0.23"
        rivals.append(Rival(label, partial(peer, "datasets"), 1.8))
    yield from side_by_side(bench, ours, tokens, *rivals)
