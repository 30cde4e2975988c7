"""Near dedup of 15 billion documents in 200,000 shards, by simulation.

Sparse files and synthetic records stand in for ingest and for the tasks that fan out. Every step
that one task does alone is the real one, in a process of its own, on the local disk. Only some
index shards have links, so the time to decide who is kept is scaled up from a run with few and one
with more.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.builds import write_recipe
from benchmarks.harness import Bench, Row, timed
from benchmarks.suites.simulation import WORKERS, fake_file
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.formats.version import Counts, Segment, ShardSegments
from corpusops.formats.work import Account
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.curate.dedup import stages
from corpusops.stages.curate.dedup.keys import KeysJob
from corpusops.stages.curate.dedup.links import Docket, Gathered, GatherJob
from corpusops.stages.curate.dedup.marks import MarksJob
from corpusops.stages.curate.dedup.records import GROUP_SHIFT, KEY, LINK, SUSPECT, TRAIN
from corpusops.stages.curate.dedup.signatures import NEAR
from corpusops.stages.curate.judge import JUDGE, Judged, JudgeJob
from corpusops.stages.curate.scan import SCANS, ScanResult
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import STAGES
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.plan.planned import Planned, open_plan

SHARDS, DOCUMENTS = 200_000, 75_000
DUPLICATES = 0.3
"""The share of the documents that have links, two each."""
SHARING = 0.4
"""The share of the marks whose bucket holds another."""
FEW, MORE = 2, 22
"""How many index shards have links."""


def run(bench: Bench) -> Iterator[Row]:
    (shard := bench.work / "a.txt").write_text("a")
    sources = {"web": {"files": str(shard), "document": "line"}}
    recipe = write_recipe(bench, [], sources=sources, curate={"dedup": "near"})
    planned = make_plan(load_recipe(recipe), Options(WORKERS))
    run_stages(planned, before="scan")
    counts = Counts(records=DOCUMENTS, documents=DOCUMENTS, tokens=1000 * DOCUMENTS)
    files = [File(f"data/{at:032x}.bin", f"{at:064x}", 1) for at in range(SHARDS)]
    segments = [Segment(0, 1, DOCUMENTS, counts, file, file) for file in files]
    shards = [ShardSegments("web", f"{at}.txt", [one]) for at, one in enumerate(segments)]
    planned.write({"account": Account(shards, SHARDS)})

    group = -(-planned.plan.recipe.index_documents // DOCUMENTS) * DOCUMENTS
    signatures = fake_file(planned, "signatures", "", DOCUMENTS * NEAR.itemsize)

    def verdicts(job: JudgeJob) -> File:
        size = len(job.group.segments) * DOCUMENTS * VERDICT.itemsize
        return fake_file(planned, "verdicts", job.group.segments[0].shard, size)

    def marks(job: MarksJob) -> File:
        return fake_file(planned, "keys", str(job.lane), 8 * group * len(job.lane.bands))

    def keys(job: KeysJob) -> File:
        count = int(SHARING * group) * len(job.lane.bands)
        return fake_file(planned, "keys", f"{job.lane} keys", KEY.itemsize * count)

    fakes: dict[str, tuple[Jobs[Any, Any], Callable[[Any], object]]] = {
        "scan": (SCANS, lambda job: ScanResult(signatures)),
        "judge": (JUDGE, lambda job: Judged(verdicts(job), {}, [], [])),
        "mark": (stages.MARKS, marks),
        "sift": (stages.SIFTINGS, lambda job: signatures),
        "bucket": (stages.KEYS, keys),
        "compare": (stages.COMPARISONS, lambda job: signatures),
        "gather": (stages.GATHERINGS, lambda job: _gathered(planned, job, group, FEW)),
    }
    runs, jobs = {}, {}
    for name, (kind, fake) in fakes.items():
        runs[name] = timed(sys.executable, "-m", __name__, name, planned.location)
        dealt = [
            job
            for worker in range(int(runs[name].stdout))
            for job in kind.dealt_to(planned, worker)
        ]
        for job in dealt:
            kind.keep(planned.store, job, fake(job))
        jobs[name] = len(dealt)
    few = timed(sys.executable, "-m", __name__, "resolve", planned.location)
    for job in dealt:
        stages.GATHERINGS.keep(planned.store, job, _gathered(planned, job, group, MORE))
    more = timed(sys.executable, "-m", __name__, "resolve", planned.location)

    times = ", ".join(f"{name} {run.seconds:.1f} s" for name, run in runs.items())
    yield Row("time to deal the jobs", sum(one.seconds for one in runs.values()), "s", times)
    detail = ", ".join(f"{count:,} {name}" for name, count in jobs.items())
    tasks = sum(int(one.stdout) for one in runs.values())
    yield Row("mapped Airflow tasks", tasks, "", f"for these jobs: {detail}", ("<=", 2000))
    each = (more.seconds - few.seconds) / (MORE - FEW)
    detail = f"{few.seconds:.1f} s with links in {FEW} index shards, {more.seconds:.1f} s in {MORE}"
    yield Row(
        "time to decide who is kept", (few.seconds + each * len(dealt)) / 60, "minutes", detail
    )
    peak = max(one.peak_mb for one in [*runs.values(), more])
    detail = f"deciding takes {SHARDS * DOCUMENTS / 8 / 2**20:,.0f} MB more once all have links"
    yield Row("largest process", peak, "MB", detail)


def _gathered(planned: Planned, job: GatherJob, rows: int, linked: int) -> Gathered:
    """Links to any earlier documents, for a few of the last index shards."""
    if job.number < job.groups - linked - 1 or job.number == job.groups - 1:
        return Gathered(None, None)
    rng = np.random.default_rng(job.number)
    own = np.flatnonzero(rng.random(rows) < DUPLICATES)
    suspects, links = np.zeros(len(own), SUSPECT), np.zeros(2 * len(own), LINK)
    suspects["rank"] = TRAIN + (job.number << GROUP_SHIFT) + own
    links["later"] = suspects["rank"].repeat(2)
    groups, earlier = rng.integers(0, [[job.number], [rows]], (2, len(links)))
    links["earlier"] = TRAIN + (groups << GROUP_SHIFT) + earlier
    file = planned.store.put("keys", suspects.tobytes() + links.tobytes())
    return Gathered(None, Docket(file, [(len(suspects), len(links), 0)]))


if __name__ == "__main__":
    name, planned = sys.argv[1], open_plan(sys.argv[2])
    if name == "resolve":
        stages.duplicates_of(planned)
    else:
        print(next(stage for stage in STAGES if stage.name == name).deal(planned))
