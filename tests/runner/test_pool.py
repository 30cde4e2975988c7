import asyncio
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import corpusops
from corpusops.errors import TransientError
from corpusops.runner import pool
from corpusops.storage import cores


def build_with_two(recipe):
    return corpusops.build(recipe, workers=2, redo=True).documents


def test_a_build_runs_from_a_thread_a_coroutine_or_a_pool(project):
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(build_with_two, [project] * 2)) == [180, 180]
    assert asyncio.run(asyncio.to_thread(build_with_two, project)) == 180
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert processes.apply(build_with_two, [project]) == 180


def test_memory_is_blamed_only_for_a_kill():
    with pytest.raises(TransientError, match=r"exit code 3\. Worker 0\. Run again"):
        pool.run_workers(lambda *_: os._exit(3), 1, print, lambda n: f"Worker {n}.", apart=True)


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/pod/box", {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "max 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_the_default_workers_respect_a_cpu_quota(tmp_path, monkeypatch, own, files, expected):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    assert cores.available_cores() == expected
