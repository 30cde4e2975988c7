"""Reading JSON into a DataFrame, beside Dask's own reader.

Both read every column of every shard, one shard to a partition, on the same scheduler.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import dask
import dask.dataframe as dd
import pandas as pd
from dask.distributed import Client, LocalCluster

from benchmarks.harness import Bench, Row, medians
from corpusops import DocumentDataset


def run(bench: Bench) -> Iterator[Row]:
    files = sorted(map(str, bench.corpus.rglob("*.jsonl.zst")))
    with dask.config.set(scheduler="threads"):
        yield _compare("threads", files, bench.repeats)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        yield _compare("two distributed workers", files, bench.repeats)


def _compare(scheduler: str, files: list[str], repeats: int) -> Row:
    seen = set()

    def seconds(read: Callable[[], dd.DataFrame]) -> float:
        start = time.perf_counter()
        sizes = read().map_partitions(_size, meta=(None, int)).compute()
        elapsed = time.perf_counter() - start
        seen.add(tuple(sizes))
        return elapsed

    times = medians(
        repeats,
        ours=partial(seconds, lambda: DocumentDataset.read_json(files, files_per_partition=1).df),
        dask=partial(seconds, lambda: dd.read_json(files, compression="zstd")),
    )
    if len(seen) > 1:
        raise RuntimeError("The two readers gave different documents.")
    return Row(
        f"`read_json` against `dask.dataframe.read_json`, on {scheduler}",
        times["dask"] / times["ours"],
        detail=f"{times['ours']:.1f} s and {times['dask']:.1f} s",
        target=(">=", 2),
    )


def _size(part: pd.DataFrame) -> "pd.Series[int]":
    """Dask cannot see which columns this uses, so it must read them all."""
    return pd.Series([*part.shape, part.text.str.len().sum()])
