"""Builds that are stopped, killed, raced and starved must all end in the clean build's version."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import corpusops
from corpusops.errors import InputError, StorageError, TransientError
from corpusops.housekeeping.verify import verify
from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.compression import Decompressed
from corpusops.inputs.readers.interface import Damaged
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.ingest.segment import SegmentWriter
from corpusops.stages.ingest.worker import ingest
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.publish.publishing import publish
from corpusops.store.store import Store
from tests.helpers import edit_recipe, make_records, tokens_of, write_recipe, write_shard
from tests.stopping import stopped_at_each_write

FORK = multiprocessing.get_context("fork")


class Crash(BaseException):
    pass


def clean_build(recipe, **options):
    result = corpusops.build(recipe, **options)
    shutil.rmtree(recipe.parent / "out")
    return result


def is_whole(recipe, version):
    return verify(Store(str(recipe.parent / "out")), version).ok


def crash_after(segments):
    def watch(event):
        if getattr(event, "segments_built", 0) >= segments:
            raise Crash

    return watch


def in_process(work):
    process = FORK.Process(target=work)
    process.start()
    return process


@pytest.mark.ci
def test_a_build_stopped_at_each_write_in_turn_resumes_to_the_same_version(project):
    edit_recipe(project, segment_bytes=5000)
    clean = clean_build(project, date="2026-12-01")
    for number in stopped_at_each_write(project, 3 * clean.segments_built + 11, date="2026-12-01"):
        for name, pointer in (("latest", "latest.json"), ("2026-12-01", "dates/2026-12-01.json")):
            if (project.parent / "out" / pointer).exists():
                assert is_whole(project, corpusops.load(project, name).version)
        if list(project.parent.glob("out/versions/*/manifest.json")):
            assert is_whole(project, clean.version)
        saved = len(list(project.parent.glob("out/work/checkpoints/*.json")))
        resumed = corpusops.build(project, workers=1 + number % 3, date="2026-12-01")
        assert (resumed.version, resumed.segments_reused) == (clean.version, saved)
        assert corpusops.load(project).version == corpusops.load(project, "2026-12-01").version
        assert is_whole(project, clean.version)


@pytest.mark.ci
def test_fifty_kills_cost_at_most_one_segment_for_each_worker(tmp_path):
    for number, ending in enumerate(("zst", "gz", "jsonl")):
        write_shard(tmp_path / f"in/{number}.{ending}", make_records(500, seed=number))
    recipe = write_recipe(tmp_path, segment_bytes=600)
    clean, begun, rng = clean_build(recipe), tmp_path / "begun", random.Random(0)
    begun.touch()

    def counted_build(workers):
        os.setsid()
        create = SegmentWriter.__init__

        def counting(*arguments):
            with begun.open("ab") as file:
                file.write(b".")
            time.sleep(0.005)
            create(*arguments)

        SegmentWriter.__init__ = counting
        corpusops.build(recipe, workers=workers)

    allowed = clean.segments_built
    for _ in range(50):
        workers, until = rng.randint(1, 4), begun.stat().st_size + rng.randint(1, 3)
        process = in_process(lambda: counted_build(workers))  # noqa: B023
        while begun.stat().st_size < until and process.is_alive():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.008))
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        allowed += workers
    last = corpusops.build(recipe)
    assert last.version == clean.version
    assert is_whole(recipe, clean.version)
    assert 0 < last.segments_reused < begun.stat().st_size <= allowed - last.segments_built


@pytest.mark.parametrize(("ending", "first_read"), [("zst", 0), ("jsonl", 9000)])
def test_resuming_goes_on_mid_shard_and_says_where(
    tmp_path, monkeypatch, caplog, ending, first_read
):
    write_shard(tmp_path / f"in/a.{ending}", make_records(200))
    recipe = write_recipe(tmp_path, segment_bytes=3000)
    clean = clean_build(recipe)
    with pytest.raises(Crash):
        corpusops.build(recipe, workers=1, watch=crash_after(3))
    planned = make_plan(load_recipe(recipe), Options())
    offsets, chunks, segment = [], ByteShard.chunks, ByteShard.segment
    monkeypatch.setattr(ByteShard, "chunks", lambda self: offsets.append(0) or chunks(self))
    monkeypatch.setattr(
        ByteShard, "segment", lambda self, n: offsets.append(3000 * n) or segment(self, n)
    )
    with caplog.at_level("INFO", "corpusops"):
        progress = ingest(planned, 0, lambda _: None)
    (place,) = progress.resumed
    assert (place.shard, place.segment, min(offsets)) == (f"web/a.{ending}", 3, first_read)
    assert 9000 <= place.offset < 9400
    assert f"at offset {place.offset}" in caplog.text
    assert (progress.segments_reused, progress.segments_built) == (3, clean.segments_built - 3)
    assert corpusops.build(recipe).version == clean.version


@pytest.mark.parametrize("ending", ["crash", "failed checksum"])
@pytest.mark.parametrize("workers", [1, 3])
def test_segments_from_a_bad_read_are_never_published(tmp_path, monkeypatch, ending, workers):
    write_shard(tmp_path / "in/a.jsonl.zst", make_records(400))
    recipe = write_recipe(tmp_path, segment_bytes=3000)
    clean, read = clean_build(recipe), Decompressed.read

    def flipped(self, size):
        data = read(self, size)
        if len(data) < size and ending == "failed checksum":
            raise Damaged("fails its checksum")
        return data.replace(b"0.30 ", b"0.31 ")

    with monkeypatch.context() as patch, pytest.raises((Crash, InputError)):
        patch.setattr(Decompressed, "read", flipped)
        corpusops.build(recipe, workers=1, watch=crash_after(5 if ending == "crash" else 99))
    result = corpusops.build(recipe, workers=workers)
    assert result.version == clean.version
    assert result.segments_reused >= 4


def test_a_shard_whose_checksum_fails_at_its_end_is_never_published(tmp_path):
    shard = write_shard(tmp_path / "in/a.jsonl.zst", make_records(2000))
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
    recipe = write_recipe(tmp_path, segment_bytes=20_000)
    for workers in (1, 2, 1):
        with pytest.raises(InputError, match=r"a\.jsonl\.zst.*checksum"):
            corpusops.build(recipe, workers=workers)
    assert list(tmp_path.glob("out/work/checkpoints/*"))
    assert not (tmp_path / "out/versions").exists()


@pytest.mark.parametrize(
    ("code", "kind"), [(errno.ENOSPC, TransientError), (errno.EACCES, StorageError)]
)
def test_a_full_or_forbidden_disk_is_named_and_loses_no_finished_work(
    project, monkeypatch, code, kind
):
    clean, fsync = clean_build(project), os.fsync

    def failing(descriptor):
        if len(list(project.parent.glob("out/work/checkpoints/*.json"))) >= 4:
            raise OSError(code, os.strerror(code))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        with pytest.raises(kind, match=f"{project.parent}/out.*{os.strerror(code)}"):
            corpusops.build(project, workers=1)
    assert not list(project.parent.glob("out/**/.spool-*"))
    result = corpusops.build(project)
    assert (result.version, result.segments_reused) == (clean.version, 4)


@pytest.mark.ci
def test_racing_builds_both_end_well_and_a_reader_sees_only_whole_versions(project):
    other = project.with_name("other.yaml")
    other.write_text(project.read_text())
    edit_recipe(other, segment_bytes=700, blocks={"size": 16})
    corpusops.build(project)
    expected = tokens_of(corpusops.load(project))
    shutil.rmtree(project.parent / "out")

    def keep_building(recipe):
        for turn in range(6):
            corpusops.build(recipe, workers=2, redo=turn % 2 == 1)

    racers = [in_process(lambda r=r: keep_building(r)) for r in (project, project, other)]
    reads = 0
    while any(racer.is_alive() for racer in racers) or not reads:
        if (project.parent / "out/latest.json").exists():
            assert tokens_of(corpusops.load(project)) == expected
            reads += 1
        assert not any(racer.exitcode for racer in racers)
    assert [racer.exitcode for racer in racers] == [0, 0, 0]


def test_two_tries_of_one_task_at_once_both_end_well(project):
    clean = clean_build(edit_recipe(project, segment_bytes=500))
    planned, barrier = make_plan(load_recipe(project), Options(workers=1)), FORK.Barrier(2)

    def whole_try():
        barrier.wait()
        run_stages(planned, before="publish")
        publish(planned)

    tries = [in_process(whole_try) for _ in range(2)]
    assert [one.join() or one.exitcode for one in tries] == [0, 0]
    assert corpusops.load(project).version == clean.version
    assert is_whole(project, clean.version)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
@pytest.mark.ci
def test_a_stopped_command_leaves_no_worker_and_the_next_one_resumes(tmp_path, stop):
    write_shard(tmp_path / "in/a.jsonl.zst", make_records(4000))
    recipe = write_recipe(tmp_path, segment_bytes=600)
    command = [sys.executable, "-m", "corpusops", "build", recipe, "--workers", "2", "--json"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while len(list(tmp_path.glob("out/work/checkpoints/*.json"))) < 5 and process.poll() is None:
        time.sleep(0.005)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    # The workers hold the pipe too, so this returns only once they have all gone.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (len(workers), process.returncode) == (2, -9 if stop == signal.SIGKILL else 128 + stop)
    assert not list(tmp_path.glob("out/work/seals/*"))
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(again.stdout)["segments_reused"] >= 5
    assert "Resumed web/a.jsonl.zst at offset" in again.stderr


def test_a_worker_that_dies_is_reported(project, monkeypatch):
    monkeypatch.setattr(SegmentWriter, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(TransientError, match="exit code -9"):
        corpusops.build(project, workers=2)
