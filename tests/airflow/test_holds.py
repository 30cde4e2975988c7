"""A held day, its promotion and a rollback, on the real scheduler, with their events."""

import datetime
import json

import pytest

import corpusops
from tests.airflow.harness import finished, states, succeeded, task_of
from tests.helpers import run_cli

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
