"""A cold build of other input, against the peers on tokenizers 1.x."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyzstd

from benchmarks.builds import cold_build, peer_build, tokens_made
from benchmarks.harness import Bench, Row, medians, peer_python


def run(bench: Bench) -> Iterator[Row]:
    lines = [line for shard in sorted(bench.corpus.rglob("*.zst")) for line in pyzstd.open(shard)]
    sources = [json.loads(line).get("source") for line in lines]
    inputs = {"the whole corpus": bench.corpus, "1% of it": _write(bench, "small", lines[::100])}
    for label, source in (("Japanese", "manpages-ja"), ("English", "dict-gcide")):
        if own := [line for line, name in zip(lines, sources, strict=True) if name == source]:
            inputs[f"{label} alone"] = _write(bench, source, own)
    del lines
    for label, shards in inputs.items():
        yield _compare(bench, label, shards)


def _write(bench: Bench, name: str, lines: Iterable[bytes]) -> Path:
    lines, folder = list(lines), bench.work / name
    folder.mkdir()
    for number in range(2):
        (folder / f"{number}.jsonl.zst").write_bytes(pyzstd.compress(b"".join(lines[number::2])))
    return folder


def _compare(bench: Bench, label: str, shards: Path) -> Row:
    tokens, python = tokens_made(cold_build(bench, shards)), peer_python("datasets")
    seconds = medians(
        bench.repeats,
        ours=lambda: cold_build(bench, shards).seconds,
        datasets=lambda: peer_build(bench, "datasets", shards, tokens, python),
        loop=lambda: peer_build(bench, "loop", shards, tokens, python),
    )
    ours, datasets, loop = seconds.values()
    detail = (
        f"{tokens / 1e6:.1f}M tokens: {ours:.2f} s; datasets {datasets:.2f} s; loop {loop:.2f} s"
    )
    return Row(f"{label}, against the faster peer", min(datasets, loop) / ours, "times", detail)
