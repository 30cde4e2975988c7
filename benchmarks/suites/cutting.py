"""Cutting 10 million documents into blocks of 2,048 tokens.

Their lengths are drawn from the corpus's. The figures are CPU time for the block stage's own work,
one index shard after another, with no storage. fairseq's were taken once, on the same kind of
machine, and are not measured again here.
"""

import json
import time
from collections.abc import Iterator
from statistics import median

import numpy as np

import corpusops
from benchmarks.builds import build, write_recipe
from benchmarks.harness import Bench, Row
from corpusops.stages.block.arrays import Order, index_arrays

DOCUMENTS, INDEX_DOCUMENTS, SEGMENT_DOCUMENTS, SIZE = 10_000_000, 2_000_000, 30_000, 2048
LIMITS = {"none": 0.6, "complete": 2.6, "complete_doc": None, "eos": None, "best_fit": 30}


def run(bench: Bench) -> Iterator[Row]:
    recipe = write_recipe(bench, bench.corpus, blocks={"size": SIZE, "mode": "best_fit"})
    data = corpusops.load(recipe, json.loads(build(recipe).stdout)["version"])
    train = data.manifest.splits["train"]
    detail = f"{train.stats.cut_documents:,} of {train.num_documents:,} documents are cut"
    unused = 100 * (1 - train.fill)
    yield Row("room that `best_fit` leaves unused on the corpus", unused, "%", detail, ("<=", 1))

    lengths = np.random.default_rng(0).choice(data.documents("train")["num_tokens"], DOCUMENTS)
    shards = np.split(lengths, DOCUMENTS // INDEX_DOCUMENTS)
    for mode, limit in LIMITS.items():
        seconds = median(_seconds(shards, mode) for _ in range(bench.repeats))
        detail = f"fairseq takes {limit} s" if mode in ("none", "complete") else ""
        yield Row(f"`{mode}`", seconds, "s", detail, limit and ("<=", limit))


def _seconds(shards: list[np.ndarray], mode: str) -> float:
    start = time.process_time()
    for lengths in shards:
        edges = np.append(np.arange(0, len(lengths), SEGMENT_DOCUMENTS), len(lengths))
        index_arrays(lengths, edges, Order(np.arange(len(lengths))), mode, SIZE, empty=1)
    return time.process_time() - start
