"""A worker's memory on input that is made to strain it."""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyzstd

from benchmarks.builds import build, write_recipe
from benchmarks.harness import Bench, Row

SIZE = 100_000_000


def run(bench: Bench) -> Iterator[Row]:
    for label, make, limit in (
        ("one document of 100 MB, of the corpus's text", _prose, 1000),
        ("one document of 100 MB, of random Chinese characters", _chinese, 1000),
        ("100 MB of distinct words", _words, 500),
        ("5 million rejected records", _rejects, 300),
    ):
        shard = bench.work / f"{make.__name__.strip('_')}.jsonl"
        # Elsewhere, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, shard, make, bench.corpus).result()
        done = build(write_recipe(bench, shard, output=shard.stem, max_rejected=1), workers=1)
        yield Row(label, done.peak_mb, "MB", f"{done.seconds:.1f} s", ("<=", limit))


def _write(shard: Path, make, corpus: Path) -> None:
    shard.write_bytes(make(corpus))


def _line(text: str) -> bytes:
    return json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n"


def _prose(corpus: Path) -> bytes:
    text = bytearray()
    while len(text) < SIZE:
        for line in (
            line for shard in sorted(corpus.rglob("*.zst")) for line in pyzstd.open(shard)
        ):
            text += json.loads(line)["text"].encode()
            if len(text) >= SIZE:
                break
    return _line(text.decode())


def _chinese(_: Path) -> bytes:
    codes = np.random.default_rng(0).integers(0x4E00, 0x9FA5, SIZE // 3, "<u4")
    return _line(codes.tobytes().decode("utf-32-le"))


def _words(_: Path) -> bytes:
    letters = np.random.default_rng(0).integers(97, 123, (SIZE // 20_000, 20_000), np.uint8)
    letters[:, ::8] = ord(" ")
    return b"".join(_line(row.tobytes().decode()) for row in letters)


def _rejects(_: Path) -> bytes:
    return _line("The one good record.") + b"[]\n" * 5_000_000
