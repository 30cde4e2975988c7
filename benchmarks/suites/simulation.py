"""Planning and publishing 200,000 shards, by simulation.

Shards and token files are sparse files of a real size, and synthetic seals and index shards stand
in for the ingest and block stages. Plan, account and publish are the real ones, each in a process
of its own, on the local disk.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.builds import write_recipe
from benchmarks.harness import Bench, Row, timed
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.formats.version import BlockStats, Counts, IndexShard, Segment
from corpusops.formats.work import Checkpoint, Indexed, PlannedShard, Seal, SplitIndex
from corpusops.recipe.loading import load_recipe
from corpusops.stages.block.indexing import INDEXES, deal
from corpusops.stages.ingest.account import account
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.plan.planned import Planned, open_plan
from corpusops.stages.publish.publishing import publish

LAYOUT = [200, 1000]
WORKERS = 1024
SHARD_BYTES, DOCUMENTS, TOKENS = 2**27, 30_000, 30_000_000


def run(bench: Bench) -> Iterator[Row]:
    template = str(bench.work / "in/c{0}/s{1}.jsonl")
    for cluster in range(LAYOUT[0]):
        for shard in range(LAYOUT[1]):
            head = b'{"text": "a"}\n' * 10_000 if cluster == shard == 0 else b""
            write_sparse(template.format(cluster, shard), head, SHARD_BYTES)
    recipe = write_recipe(bench, [], sources={"web": {"template": template, "layout": LAYOUT}})
    stage = [sys.executable, "-m", __name__]
    runs = {"plan": timed(*stage, "plan", recipe)}
    planned = open_plan(runs["plan"].stdout.strip())
    _fake_ingest(planned)
    runs["account"] = timed(*stage, "account", planned.location)
    _fake_block(planned, block_tasks := int(runs["account"].stdout))
    runs["publish"] = timed(*stage, "publish", planned.location)
    again = timed(*stage, "plan", recipe)

    result = json.loads(runs["publish"].stdout)
    times = ", ".join(f"{name} {run.seconds:.1f} s" for name, run in runs.items())
    detail = f"{result['shards']:,} shards, {result['tokens'] / 1e12:g} trillion tokens: {times}"
    yield Row("time", sum(run.seconds for run in runs.values()), "s", detail, ("<=", 120))
    yield Row("time to plan again, with every shard sealed", again.seconds, "s")
    peak = max(run.peak_mb for run in [*runs.values(), again])
    yield Row("largest process", peak, "MB", "", ("<=", 2000))
    ingest_tasks = len(planned.plan.loads)
    detail = f"{ingest_tasks:,} ingest and {block_tasks:,} block, with `workers: {WORKERS}`"
    yield Row("mapped Airflow tasks", ingest_tasks + block_tasks, "", detail, ("<=", 2000))


def write_sparse(location: str, content: bytes, size: int | None = None) -> None:
    os.makedirs(os.path.dirname(location), exist_ok=True)
    with open(location, "wb") as file:
        file.write(content)
        file.truncate(size)


def fake_file(planned: Planned, kind: paths.DataKind, key: str, size: int) -> File:
    sha256 = hashlib.sha256(key.encode()).hexdigest()
    file = File(paths.data(kind, sha256), sha256, size)
    write_sparse(planned.store.location(file.path), b"", size)
    return file


def _fake_ingest(planned: Planned) -> None:
    store, plan = planned
    counts = Counts(records=DOCUMENTS, documents=DOCUMENTS, tokens=TOKENS)
    for one in store.read(paths.plan(plan.id, "shards"), list[PlannedShard]):
        tokens = fake_file(planned, "tokens", one.key, 2 * TOKENS)
        documents = fake_file(planned, "documents", one.key, 40 * DOCUMENTS)
        segment = Segment(0, SHARD_BYTES, DOCUMENTS, counts, tokens, documents)
        checkpoint = Checkpoint(0, segment, "", plan.id, plan.planned_at)
        seal = Seal(one.shard.entry.location, SHARD_BYTES, [checkpoint], plan.planned_at)
        write_sparse(store.location(paths.seal(one.key)), msgspec.json.encode(seal))


def _fake_block(planned: Planned, workers: int) -> None:
    for worker in range(workers):
        for job in INDEXES.dealt_to(planned, worker):
            index, count, key = {}, len(job.segments), INDEXES.path(job)
            for name, share in (("train", 999), ("validation", 1)):
                documents, tokens = (count * one * share // 1000 for one in (DOCUMENTS, TOKENS))
                runs = fake_file(planned, "index", f"{key}{name} runs", 40 * count)
                ends = fake_file(planned, "index", f"{key}{name} ends", 8 * documents)
                shard = IndexShard(0, documents, tokens, runs, ends)
                index[name] = SplitIndex(shard, list(range(count)), BlockStats(), [documents])
            INDEXES.keep(planned.store, job, Indexed(count, index))


if __name__ == "__main__":
    name, argument = sys.argv[1:]
    if name == "plan":
        print(make_plan(load_recipe(Path(argument)), Options(WORKERS)).location)
    elif name == "account":
        account(planned := open_plan(argument))
        print(deal(planned))
    else:
        print(msgspec.json.encode(publish(open_plan(argument))).decode())
