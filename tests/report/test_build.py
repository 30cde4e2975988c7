"""A build's page, over real plans and checkpoints, with workers that stop where a test says."""

import copy
import datetime
import os
from contextlib import suppress

import pytest

import corpusops
from corpusops.errors import HeldError, InputError
from corpusops.housekeeping.promotion import promote
from corpusops.recipe.loading import load_recipe
from corpusops.report.build import build_page
from corpusops.report.runs import RunState, TaskState, pace_of
from corpusops.runner.build import run_stages
from corpusops.stages.ingest.account import account
from corpusops.stages.ingest.progress import Progress
from corpusops.stages.ingest.worker import ingest
from corpusops.stages.plan.freezing import Options, make_plan
from tests.helpers import make_records, write_recipe, write_shard
from tests.report.pages import HOSTILE, HOSTILE_NAME, Page

START = datetime.datetime(2027, 1, 1, tzinfo=datetime.UTC)
LATER = START + datetime.timedelta(seconds=10)


class Stop(BaseException):
    pass


def worker(planned, stop=lambda progress: False):
    """Worker 0, as it is when `stop` first holds or its work ends."""
    seen, state, error = [], "done", None

    def report(progress):
        seen.append(copy.copy(progress))
        if stop(progress):
            raise Stop

    try:
        ingest(planned, 0, report)
    except Stop:
        state = "running"
    except InputError as failure:
        state, error = "failed", str(failure)
    return TaskState("ingest", 0, state, 1, START, error, seen[-1], LATER)


def page_of(planned, state, *tasks, page=1):
    run = RunState("run", state, None, 70, START, planned.plan.id, None, list(tasks))
    return Page(build_page(planned.store, run, page=page))


def shard_states(page):
    return {row[0].removeprefix("web/"): row[1] for row in page.rows("shards")}


@pytest.fixture
def recipe(tmp_path):
    """Its shards are read from a to c, as the largest goes first."""
    for name, count in zip("abc", (90, 60, 30), strict=True):
        write_shard(tmp_path / f"in/{name}.jsonl", make_records(count))
    return write_recipe(tmp_path, segment_bytes=3000)


def test_each_shard_is_reused_done_being_read_or_waiting(recipe):
    corpusops.build(recipe, workers=1)
    for name, count in zip("def", (90, 60, 30), strict=True):
        write_shard(recipe.parent / f"in/{name}.jsonl", make_records(count, 1))
    planned = make_plan(load_recipe(recipe), Options())
    task = worker(planned, lambda now: now.checkpoints and "/e." in now.checkpoints[-1].shard)
    page = page_of(planned, "running", task)
    assert page.text("tally") == "1 reading, 1 waiting, 1 done, 3 reused"
    reading, waiting, done, reused = page.rows("shards")[:4]
    offset = task.progress.checkpoints[-1].offset
    assert (reading[0], reading[5]) == ("web/e.jsonl", f"segment 0, to offset {offset:,}")
    assert (waiting[0], waiting[2], waiting[5]) == ("web/f.jsonl", "0%", "")
    assert (done[0], done[2], done[5]) == ("web/d.jsonl", "100%", "90 documents")
    assert (reused[0], reused[5]) == ("web/a.jsonl", "90 documents")
    assert page.tiles["Reused"][0] == "3 of 6"
    assert page.rows("workers")[0][3:5] == ["1 of 3", f"{task.progress.tokens:,}"]
    assert "No report for 1 min 0 s" in page.text("workers")
    assert page.all("body")[0].get("data-refresh") == "2"


def test_a_retry_shows_what_is_stored_and_where_it_resumed(recipe):
    planned = make_plan(load_recipe(recipe), Options())
    worker(planned, lambda now: now.checkpoints and "/b." in now.checkpoints[-1].shard)
    page = page_of(planned, "running", TaskState("ingest", 0, "retrying", error=HOSTILE))
    assert shard_states(page) == {"a.jsonl": "done", "b.jsonl": "waiting", "c.jsonl": "waiting"}
    assert page.text("tally") == "2 waiting, 1 done"
    assert page.text("error-ingest") == f"Ingest failed, and is tried again {HOSTILE}"
    resumed = page_of(planned, "running", worker(planned))
    assert "Resumed web/b.jsonl at offset 3," in resumed.text()
    assert resumed.tiles["Reused"][0] == "1 of 3"


def test_a_redo_and_a_run_that_has_ended_claim_no_other_runs_work(recipe):
    ended = make_plan(load_recipe(recipe), Options())
    corpusops.build(recipe, workers=1)
    assert page_of(ended, "failed").text("tally") == "3 waiting"
    assert "failed with no message" in page_of(ended, "failed").text()
    redo = make_plan(load_recipe(recipe), Options(redo=True))
    assert page_of(redo, "running").text("tally") == "3 waiting"
    assert (
        "every shard was reused"
        in page_of(make_plan(load_recipe(recipe), Options()), "done").text()
    )


@pytest.mark.parametrize("listed", [False, True])
def test_a_damaged_shard_comes_first_with_its_error(recipe, listed):
    shard = write_shard(recipe.parent / "in/z.jsonl.gz", make_records(30))
    shard.write_bytes(shard.read_bytes()[:-9])
    planned = make_plan(load_recipe(recipe), Options())
    task = worker(planned)
    assert len(task.progress.unreadable) == 1
    if not listed:
        task.progress.unreadable.clear()
    page = page_of(planned, "failed", task)
    assert page.rows("shards")[0][:2] == ["web/z.jsonl.gz", "failed"]
    assert page.text("tally") == "1 failed, 3 done"
    assert page.text("error-ingest") == f"Ingest failed {' '.join(task.error.split())}"


def test_rejects_are_listed_for_the_run_that_they_stopped_alone(recipe):
    shard = write_shard(recipe.parent / "in" / HOSTILE_NAME, '{"text": "a"}\n{bad\n')
    other, planned = (make_plan(load_recipe(recipe), Options()) for _ in range(2))
    task = worker(planned)
    with suppress(InputError):
        account(planned)
    page = page_of(planned, "failed", task)
    assert page.rows("rejects") == [["not valid JSON", "1", str(shard), "2", "14"]]
    assert "1 document, 1 rejected" in page.text("shards")
    assert page_of(other, "failed").text("stopped") is None


def test_many_shards_have_pages_and_a_collected_plan_is_told_of(tmp_path):
    for number in range(25):
        write_shard(tmp_path / f"in/{number:02}.jsonl", [{"text": "a"}])
    planned = make_plan(load_recipe(write_recipe(tmp_path)), Options(workers=2))
    names = [
        name for page in (1, 2) for name in shard_states(page_of(planned, "running", page=page))
    ]
    assert names == [f"{number:02}.jsonl" for number in range(25)]
    planned.store.delete_folder("work")
    assert "after corpusops gc" in page_of(planned, "done").text()


def test_a_run_is_shown_while_a_broken_recipe_hides_its_output(recipe):
    planned = make_plan(load_recipe(recipe), Options())
    run = RunState("run", "running", plan=planned.plan.id, tasks=[worker(planned)])
    page = Page(build_page(None, run, problem=HOSTILE))
    assert HOSTILE in page.text("recipe-problem")
    assert page.rows("workers")[0][3] == "3 of 3"
    assert "corpusops gc" not in page.text()


def at_work(done, total, state="running", **counts):
    progress = Progress(0, 1, total, bytes_done=done, tokens=done * 2, **counts)
    return TaskState("ingest", 0, state, started=START, progress=progress, reported=LATER)


@pytest.mark.parametrize(
    ("tasks", "loads", "speed", "left"),
    [
        ([at_work(100, 400), at_work(100, 400)], [400, 400], 20, 30),
        # The slowest decides.
        ([at_work(100, 400), at_work(300, 400)], [400, 400], 40, 30),
        # A worker waits for a slot.
        ([at_work(100, 400), TaskState("ingest", 1, "waiting")], [400, 400], 10, 70),
        # Two thirds of what was passed was only skipped.
        ([at_work(300, 400, segments_built=1, segments_reused=2)], [400], 10, 10),
        ([at_work(400, 400, "done"), at_work(400, 400, "done")], [400, 400], 80, None),
        ([at_work(0, 400)], [400], 0, None),
    ],
)
def test_throughput_and_time_left(tasks, loads, speed, left):
    found = pace_of(RunState("run", "running", tasks=tasks), loads)
    assert (found.bytes_per_second, found.seconds_left) == (speed, left)


def test_a_stage_shows_how_many_of_its_tasks_are_done():
    tasks = [TaskState("mix", at, state) for at, state in enumerate(["done", "running", "waiting"])]
    tasks.append(TaskState("filter", -1, "failed"))
    page = Page(build_page(None, RunState("run", "running", tasks=tasks)))
    assert page.texts("ol/li") == ["filter failed", "mix running, 1/3"]
    assert page.text("now-mix").startswith("mix: Samples")


def test_a_run_says_what_has_since_become_of_its_version(recipe):
    first = corpusops.build(recipe, workers=1).version
    (recipe.parent / "in/a.jsonl").unlink()
    planned = make_plan(load_recipe(recipe), Options())
    with pytest.raises(HeldError) as error:
        run_stages(planned)
    held, task = error.value.version, TaskState("publish", -1, "failed", error=str(error.value))
    assert "is held" in page_of(planned, "failed", task).text("held")
    corpusops.build(recipe, workers=1, accept=True)
    page = page_of(planned, "failed", task)
    assert f"{held} failed a check. It is no longer held" in page.text("released")
    assert "is held" not in page.text() and page.text("cure") is None

    run = RunState("run", "done", version=held)
    assert "rolled back" not in Page(build_page(planned.store, run)).text("gave")
    promote(planned.store, first)
    assert "rolled back from" in Page(build_page(planned.store, run)).text("gave")


def test_a_failed_trial_is_told_that_clearing_keeps_its_values(recipe):
    planned = make_plan(load_recipe(recipe), Options(block_size=32))
    assert "trigger a new run" in page_of(planned, "failed").text("cure")


def test_a_stage_after_ingest_shows_its_progress_by_the_jobs_that_are_stored(recipe):
    planned = make_plan(load_recipe(recipe), Options())
    jobs = [f"work/jobs/{number}.json" for number in range(5)]
    planned.write({"jobs": {"earlier": ["work/jobs/absent.json"], "block": jobs}})
    for path in jobs[:2]:
        planned.store.write_bytes(path, b"{}")
    # An earlier run's result is no progress.
    os.utime(planned.store.location(jobs[0]), (0, 0))
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=20)
    tasks = [worker(planned), TaskState("block", 0, "running", started=start)]
    run = RunState("run", "running", None, 20, start, planned.plan.id, None, tasks)
    tiles = Page(build_page(planned.store, run)).tiles
    assert tiles["Stage"] == ["2 of 2", "block"]
    assert (tiles["Done"][0], tiles["Time left"]) == ("25%", ["1 min 0 s", "of this stage"])
