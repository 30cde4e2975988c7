"""A cold build beside datatrove, which takes minutes."""

from collections.abc import Iterator
from functools import partial

from benchmarks.builds import Rival, cold_build, peer_build, side_by_side, tokens_made
from benchmarks.harness import Bench, Row, peer_python


def run(bench: Bench) -> Iterator[Row]:
    ours = partial(cold_build, bench, bench.corpus)
    tokens = tokens_made(ours())
    build = partial(peer_build, bench, "datatrove", bench.corpus, tokens, peer_python("trainers"))
    yield from side_by_side(bench, ours, tokens, Rival("datatrove, on tokenizers 0.23", build, 35))
