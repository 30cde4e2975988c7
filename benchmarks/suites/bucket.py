"""What a bucket's latency costs, on the tests' loopback server with a delay on every request."""

import json
import os
import random
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from unittest.mock import patch

from benchmarks.harness import CORPUSOPS, Bench, Row, medians, timed
from corpusops.storage.ranges import RangeReader
from tests.storage.bucket import Bucket

LATENCY = 0.03
RANGES, RANGE_BYTES, BATCH = 4096, 4096, 512


def run(bench: Bench) -> Iterator[Row]:
    with closing(Bucket()) as bucket, patch.dict(os.environ, bucket.env):
        yield from _builds(bench, bucket)
        yield _ranges(bench, bucket)


def _builds(bench: Bench, bucket: Bucket) -> Iterator[Row]:
    recipe = bench.work / "bucket.yaml"
    settings = {
        "name": "bucket",
        "output": f"{bucket.url}/out",
        "sources": {"web": {"files": bucket.put_folder(bench.corpus, "in") + "/**/*.jsonl.zst"}},
        "tokenizer": str(bench.tokenizer),
        "splits": {"train": 999, "validation": 1},
    }
    recipe.write_text(json.dumps(settings))
    versions = set()

    def build(latency: float) -> float:
        bucket.remove("out/")
        bucket.configure(latency=latency, log=[])
        result = timed(*CORPUSOPS, "build", recipe, "--workers", 2, "--json")
        versions.add(json.loads(result.stdout)["version"])
        return result.seconds

    times = medians(bench.repeats, near=partial(build, 0), far=partial(build, LATENCY))
    if len(versions) != 1:
        raise RuntimeError(f"The builds gave different versions: {versions}")
    yield Row(
        "A gs:// build with 30 ms on every request, against none",
        times["far"] / times["near"],
        detail=f"{times['far']:.1f} s and {times['near']:.1f} s, {len(bucket.requests())} requests",
        target=("<=", 1.3),
    )


def _ranges(bench: Bench, bucket: Bucket) -> Row:
    size, draw = 2**26, random.Random(0)
    bucket.put("ranges.bin", draw.randbytes(size))
    bucket.configure(latency=LATENCY)
    reader = RangeReader(bench.work / "cache", size // 25)

    def read() -> float:
        starts = [draw.randrange(size - RANGE_BYTES) for _ in range(RANGES)]
        requests = [(f"{bucket.url}/ranges.bin", at, at + RANGE_BYTES) for at in starts]
        began = time.perf_counter()
        for first in range(0, RANGES, BATCH):
            reader.read_many(requests[first : first + BATCH])
        return time.perf_counter() - began

    return Row(
        "Random 4 kB ranges with 30 ms on every request, and a cache of 4% of the data",
        RANGES / medians(bench.repeats, read=read)["read"],
        unit="a second",
        target=(">=", 1000),
    )
