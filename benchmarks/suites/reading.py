"""Reading blocks of 2,048 tokens, beside datatrove and Megatron.

Local figures are CPU time on one core with the files in the page cache. The peers read the same
tokens, and their rounds alternate with ours.
"""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

import corpusops
from benchmarks.builds import build, write_recipe
from benchmarks.harness import CORPUSOPS, HERE, Bench, Row, medians, peer_python, timed
from corpusops.reader.dataset import Dataset
from corpusops.reader.loader.mixture import Data
from tests.storage.bucket import Bucket

SEGMENTS = 10_000
LATENCY = 0.03

FIRST_BLOCK = "import sys, corpusops; corpusops.load(sys.argv[1])['train'][7]"
EVERY_BLOCK = """
import os, resource, sys, corpusops
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
blocks = corpusops.load(sys.argv[1])["train"]
assert sum(len(blocks[at]) for at in range(len(blocks))) == sum(blocks.sizes)
print(len(os.listdir("/dev/fd")))
"""


def run(bench: Bench) -> Iterator[Row]:
    data = _built(bench)
    yield from _random_blocks(bench, data, "", 2)
    yield from _loader(bench, data)
    yield from _bucket(bench, data)

    text_bytes = sum(place.segment.end - place.segment.start for place in data.segments)
    # A little smaller, as a stretch in which no line starts makes no segment.
    data = _built(bench, output="many", segment_bytes=int(0.99 * text_bytes / SEGMENTS))
    many = f"{len(data.segments):,} segments"
    yield from _random_blocks(bench, data, f", {many}", 1)
    code = [sys.executable, "-c"]
    seconds = median(timed(*code, FIRST_BLOCK, data.address).seconds for _ in range(bench.repeats))
    detail = "whole process, imports included"
    yield Row(f"opening {many} and reading a block", seconds, "s", detail, ("<=", 0.5))
    files = int(timed(*code, EVERY_BLOCK, data.address).stdout)
    yield Row("open files after reading all of them", files, "", "", ("<=", 1024))


def _built(bench: Bench, **settings: object) -> Dataset:
    recipe = write_recipe(bench, bench.corpus, **settings)
    return corpusops.load(recipe, json.loads(build(recipe).stdout)["version"])


def _random_blocks(bench: Bench, data: Dataset, where: str, target: float) -> Iterator[Row]:
    # A token array is a .ds file as it stands.
    folder = bench.work / f"datatrove-{data.version}"
    folder.mkdir()
    for number, place in enumerate(data.segments):
        if place.segment.tokens:
            os.link(data.store.location(place.segment.tokens.path), folder / f"{number:05}.ds")
    blocks, rng, count = data["train"], np.random.default_rng(0), 50_000

    def ours() -> float:
        numbers = rng.integers(len(blocks), size=count).tolist()
        start = time.process_time()
        for number in numbers:
            blocks[number]
        return (time.process_time() - start) / count

    with _peer("datatrove", folder, count) as theirs:
        times = medians(bench.repeats + 1, corpusops=ours, datatrove=theirs)
    yield _ratio(f"`blocks[i]` at random, against datatrove{where}", times, "datatrove", target)


def _loader(bench: Bench, data: Dataset) -> Iterator[Row]:
    folder = bench.work / "megatron"
    timed(*CORPUSOPS, "export", data.address, "--format", "megatron", "--to", folder)
    with (
        _peer("megatron", folder, 5000) as restarting,
        _peer("megatron-plain", folder, 5000) as plain,
    ):
        ours = {f"batches of {size}": _loader_seconds(data["train"], size) for size in (32, 256)}
        times = medians(bench.repeats + 1, **ours, Megatron=restarting, plain=plain)
    for name in ours:
        pair = {"corpusops": times[name], "Megatron": times["Megatron"]}
        yield _ratio(f"Loader with {name}, against Megatron's GPTDataset", pair, "Megatron", 5)
    pair = {"corpusops": times["batches of 32"], "Megatron": times["plain"]}
    yield _ratio("the first, where Megatron's positions ignore documents", pair, "Megatron", None)


def _loader_seconds(blocks: Data, batch_size: int) -> Callable[[], float]:
    """Measures a Loader's CPU time for one block, going on where it stopped."""
    batches, steps = iter(corpusops.Loader(blocks, batch_size)), 2**15 // batch_size

    def seconds() -> float:
        start = time.process_time()
        for _ in itertools.islice(batches, steps):
            pass
        return (time.process_time() - start) / steps / batch_size

    return seconds


def _bucket(bench: Bench, local: Dataset) -> Iterator[Row]:
    with closing(Bucket()) as bucket, patch.dict(os.environ, bucket.env, no_proxy="127.0.0.1"):
        location = bucket.put_folder(local.store.root, "data")
        size = local.splits["train"].num_bytes // 25
        for batch_size in (4, 256):
            bucket.configure(latency=LATENCY, log=[], most_in_flight=0)
            data = corpusops.load(location, cache=bench.work / "cache", cache_bytes=size)
            batches = iter(corpusops.Loader(data["train"], batch_size, seed=batch_size))
            start, steps = time.perf_counter(), 2**13 // batch_size
            tokens = sum(one["input_ids"].size for one in itertools.islice(batches, steps))
            rate = tokens / (time.perf_counter() - start)
            batches.close()
            detail = (
                f"a cold cache of 4% of the data; {len(bucket.requests()) / 2**13:.2f} requests a "
                f"block, at most {bucket.get('most_in_flight')} in flight"
            )
            name = f"Loader on gs:// with {LATENCY * 1000:g} ms a request, batches of {batch_size}"
            yield Row(name, rate / 1e6, "million tokens/s", detail, (">=", 2))


def _ratio(measure: str, times: dict[str, float], peer: str, target: float | None) -> Row:
    detail = ", ".join(f"{name} {1 / seconds:,.0f}" for name, seconds in times.items())
    ratio = times[peer] / times["corpusops"]
    return Row(measure, ratio, detail=f"blocks/s: {detail}", target=target and (">=", target))


@contextmanager
def _peer(name: str, folder: Path, count: int) -> Iterator[Callable[[], float]]:
    command = [peer_python("trainers"), "-W", "ignore", HERE / "peers/readers.py", name, folder]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def seconds() -> float:
            print(count, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        if not peer.stdout.readline():
            raise RuntimeError(f"{name}'s reader did not start.")
        yield seconds
