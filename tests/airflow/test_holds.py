"""A held day, its promotion and a rollback, on the real scheduler, with their events."""

import datetime
import json

import pytest

import corpusops
from tests.airflow.harness import finished, states, succeeded, task_of, until
from tests.helpers import run_cli, write_shard

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.ci]

DAYS = [datetime.date(2025, 12, number) for number in (1, 2, 3)]


def test_a_held_day_tells_nobody_until_it_is_promoted_and_a_rollback_is_told_once(airflow):
    place = airflow.folder / "watched/exports"
    sources = {"web": {"files": str(airflow.folder / "watched/in/{date}")}}
    dataset = airflow.add("watched", shards=0, sources=sources, exports={"megatron": str(place)})
    for day, names in zip(DAYS, ("abcd", "ab", "a"), strict=True):
        for name in names:
            dataset.write_day(day, 30, name)

    def seen():
        """What `latest` is, what was announced, and what was exported."""
        events = [(one["version"], one["cause"]) for one in airflow.events(dataset)]
        exports = {one.parent.name.split("-")[0] for one in place.glob("*/complete.json")}
        return corpusops.load(dataset.out).version, events, exports

    def promote(version):
        done = run_cli("promote", f"{dataset.out}@{version}")
        assert done.returncode == 0, done.stderr

    good = succeeded(airflow.trigger(dataset, date=str(DAYS[0])))["version"]
    run = airflow.trigger(dataset, date=str(DAYS[1]))
    assert (finished(run), task_of(run, "publish")["try_number"]) == ("failed", 1)
    assert states(run)["finish_exports"] == "upstream_failed"
    (held,) = (one.stem for one in (dataset.out / "held").glob("*.json"))
    assert f"promote {dataset.out}@{held}" in run.xcom("publish", "error")
    events = [(good, "build")]
    assert seen() == (good, events, {good})

    promote(held)
    assert seen() == (held, events, {good})
    airflow.clear(run, "publish")
    assert succeeded(run)["version"] == held
    events.append((held, "promote"))
    assert seen() == (held, events, {good, held})

    promote(good)
    assert succeeded(airflow.trigger(dataset, date=str(DAYS[0]), block_size="8"))["trial"]
    assert seen()[1] == events
    # Both give the version that was rolled back from.
    both = [airflow.trigger(dataset, date=str(DAYS[1])) for _ in range(2)]
    assert [succeeded(one)["rolled_back"] for one in both] == [True, True]
    events.append((good, "rollback"))
    assert seen() == (good, events, {good, held})
    first, _, last = airflow.events(dataset)
    assert all(last[key] == first[key] for key in ("date", "shards", "tokens", "splits"))

    done = run_cli("airflow", "run", dataset.recipe, "--date", DAYS[2], "--accept", "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["accepted"]
    version = result["version"]
    assert seen() == (version, [*events, (version, "accept")], {good, held, version})


def test_a_backfills_accept_covers_one_version_and_no_later_rerun(airflow):
    # The day is over, and unpausing runs it: the backfills then take that run over.
    day = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(1)
    dataset = airflow.add_daily("accepting")

    def write(empty):
        records = [{"text": None}] * empty + [{"text": "one"}]
        write_shard(dataset.folder / f"in/{day}/a.jsonl.gz", records)

    def backfill(**options):
        airflow.end_backfills(dataset.dag_id)
        airflow.backfill(dataset.dag_id, day, day, reprocess_behavior="completed", **options)

    write(3)
    airflow.unpause(dataset.dag_id)
    (run,) = until(lambda: airflow.runs(dataset.dag_id))
    assert finished(run) == "failed"
    backfill(dag_run_conf={"accept": True})
    accepted = succeeded(run)["version"]
    write(199)
    for rerun in (backfill, lambda: airflow.clear(run, "plan")):
        rerun()
        assert (finished(run), corpusops.load(dataset.out).version) == ("failed", accepted)
        assert "99.5%" in run.xcom("publish", "error")
        assert "is used up" in run.xcom("publish", "error")
