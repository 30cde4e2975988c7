"""A curated build on three hosts that share only a bucket, with three faults.

It needs root, `ip`, Redis, PostgreSQL and SeaweedFS's `weed`. The default 20 million documents need
35 GB of disk. Try `--documents 200000` first.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import guarding
from benchmarks.harness import CORPUSOPS, Bench, Row, timed
from benchmarks.hosts.documents import write_documents
from benchmarks.hosts.network import BUCKET, WORKERS, Hosts, Try, hosts_in
from corpusops.airflow.embedded.client import Client, DagRun
from corpusops.store.store import Store
from tests.airflow.harness import until
from tests.cluster.compose import variables_of

T = TypeVar("T")

_ROOT = f"s3://{BUCKET}"
_OUTAGE_SECONDS = 20


def run(bench: Bench) -> Iterator[Row]:
    inputs, cluster = bench.work / "in", bench.work / "cluster"
    # In a process of its own, since a child's peak memory starts from this one's.
    with ProcessPoolExecutor(1) as pool:
        size = pool.submit(write_documents, bench.corpus, inputs, bench.documents).result()
    shutil.copy(bench.tokenizer / "tokenizer.json", inputs)
    yield Row("text", size / 1e9, "GB", f"{bench.documents:,} documents")

    # PostgreSQL's user must be able to enter.
    bench.work.chmod(0o755)
    with hosts_in(cluster) as hosts:
        _upload(inputs)
        hosts.install(json.loads(_recipe(bench, _ROOT).read_text()))
        hosts.up()
        password = variables_of(hosts.project)["ADMIN_PASSWORD"]
        with closing(Client(hosts.url, "admin", password)) as client:
            client.log_in()
            until(lambda: client.parsed_dag("corpus_bench"), "the DAG")
            start, dag_run = time.time(), client.trigger("corpus_bench")
            for stage, fault in _FAULTS.items():
                yield fault(
                    hosts, dag_run, _under_way(hosts, dag_run, stage, bench.documents / 1e6)
                )
            _wait(dag_run, lambda: dag_run.state() == "success", pause=2)
            result = dag_run.xcom("publish", "return_value")
        yield Row("the build on three hosts", time.time() - start, "s", f"{result['dropped']}")
        yield from _stages(hosts.tries())
        for one in hosts.everyone:
            one.kill()
        checked = timed(*CORPUSOPS, "verify", f"{_ROOT}/out")
        yield Row("`corpusops verify`", checked.seconds, "s", " ".join(checked.stdout.split()))
        exported = _digests(f"{_ROOT}/exports")
    shutil.rmtree(cluster)

    local = build(_recipe(bench, str(bench.work)))
    version = json.loads(local.stdout)["version"]
    if version != result["version"]:
        raise RuntimeError(f"The hosts built {result['version']}, and one machine {version}.")
    if not exported or exported != _digests(str(bench.work / "exports")):
        raise RuntimeError("The hosts exported other files than one machine.")
    detail = f"the same version, {version}, and export; {local.peak_mb:.0f} MB"
    yield Row("`corpusops build` on a disk", local.seconds, "s", detail)


def _recipe(bench: Bench, root: str) -> Path:
    """A smaller corpus gets smaller segments, so that every stage still has three tasks."""
    rules = {"scores": {"rules": "heuristics"}, "where": "rules.gopher and rules.fineweb"}
    curate = {"dedup": "near", "mix": {"shares": {"web": 70, "books": 30}}}
    recipe = write_recipe(
        bench,
        [],
        output=f"{root}/out",
        sources={name: {"files": f"{root}/in/{name}", **rules} for name in ("books", "web")},
        curate=curate | guarding(f"{root}/in/items.jsonl"),
        exports={"megatron": f"{root}/exports"},
        segment_bytes=min(2**27, 20 * bench.documents),
        index_documents=bench.documents // 10,
        checks={"max_dropped": None, "max_lost": None},
        airflow={"workers": len(WORKERS)},
    )
    settings = json.loads(recipe.read_text())
    settings["tokenizer"]["name"] = f"{root}/in/tokenizer.json"
    recipe.write_text(json.dumps(settings))
    return recipe


def _upload(folder: Path) -> None:
    for path in folder.rglob("*.*"):
        with open(path, "rb") as file:
            Store(f"{_ROOT}/in").upload(file, str(path.relative_to(folder)))


def _digests(root: str) -> dict[str, str]:
    store, found = Store(root), {}
    for path, entry in store.entries("").items():
        if path.endswith((".bin", ".idx")):
            with store.open(entry) as file:
                found[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _kill(hosts: Hosts, dag_run: DagRun, victim: Try) -> Row:
    """It comes back once its task has gone to another."""
    start = time.time()
    hosts.workers[victim.host].kill()
    again = _next_try(hosts, dag_run, victim)
    hosts.workers[victim.host].start()
    detail = f"{victim.host} after {start - victim.start:.0f} s, until {again.host} went on"
    return Row(f"a worker killed in `{victim.stage}`", again.start - start, "s", detail)


def _cut_off(hosts: Hosts, dag_run: DagRun, victim: Try) -> Row:
    """It returns just as another starts on the same jobs."""
    start = time.time()
    hosts.connect(victim.host, False)
    again = _next_try(hosts, dag_run, victim)
    hosts.connect(victim.host, True)
    detail = f"{victim.host} after {start - victim.start:.0f} s, until {again.host} went on"
    return Row(f"a worker cut off in `{victim.stage}`", again.start - start, "s", detail)


def _restart_storage(hosts: Hosts, dag_run: DagRun, victim: Try) -> Row:
    start = time.time()
    hosts.storage.kill()
    time.sleep(_OUTAGE_SECONDS)
    hosts.start_storage()
    detail = f"started again after {_OUTAGE_SECONDS} s, until it took a write"
    return Row(f"the storage killed in `{victim.stage}`", time.time() - start, "s", detail)


_FAULTS = {"ingest": _kill, "annotate": _cut_off, "collect": _restart_storage}


def _under_way(hosts: Hosts, dag_run: DagRun, stage: str, seconds: float) -> Try:
    """A try that has jobs in hand, and has run for so long."""

    def is_busy(one: Try) -> bool:
        return one.stage == stage and one.requests > 30 and one.stop > one.start + seconds

    return _wait(dag_run, lambda: next(filter(is_busy, hosts.tries()), None))


def _next_try(hosts: Hosts, dag_run: DagRun, lost: Try) -> Try:
    wanted = lost.stage, lost.task, lost.number + 1
    return _wait(dag_run, lambda: next((one for one in hosts.tries() if one[:3] == wanted), None))


def _wait(dag_run: DagRun, check: Callable[[], T | None], pause: float = 0.25) -> T:
    asked = 0.0
    while not (value := check()):
        # Seldom, since the API server shares the cores.
        if time.time() > asked + 10:
            asked = time.time()
            if dag_run.state() in ("success", "failed") and not check():
                tasks = [
                    (one["task_id"], one["state"], one["state_reason"]) for one in dag_run.tasks()
                ]
                raise RuntimeError(f"The run ended too early: {tasks}")
        time.sleep(pause)
    return value


def _stages(tries: list[Try]) -> Iterator[Row]:
    """The last task of a stage also deals the next, so `find_candidates` includes connecting."""
    order = list(dict.fromkeys(one.stage for one in tries))
    for stage, group in groupby(
        sorted(tries, key=lambda t: order.index(t.stage)), lambda t: t.stage
    ):
        own = list(group)
        memory = ", ".join(f"{one.memory_mb:.0f}" for one in own)
        detail = (
            f"{max(one.stop for one in own) - own[0].start:.0f} s; "
            f"{len({one.task for one in own})} tasks in {len(own)} tries of {memory} MB; "
            f"at most {max(one.disk_mb for one in own):.0f} MB of disk"
        )
        yield Row(f"`{stage}`", sum(one.requests for one in own), "requests", detail)
