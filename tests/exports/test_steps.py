"""Sharing, resuming and keeping exports apart."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import corpusops
from corpusops.errors import DatasetError, UsageError
from corpusops.stages.export import plan
from corpusops.stages.export.steps import finish_export, plan_export, write_export
from tests.exports.corpora import FORMATS, contents, export, invoke
from tests.helpers import make_records, stored, write_shard

KILLED_AT_THE_FIFTH_FILE = """
import itertools, os, signal, sys
from corpusops.stages.export.steps import write_export
count, replace = itertools.count(1), os.replace
os.replace = lambda *a: os.kill(os.getpid(), signal.SIGKILL) if next(count) == 5 else replace(*a)
write_export(*sys.argv[1:])
"""


@pytest.mark.parametrize("format", FORMATS)
def test_any_number_of_workers_write_the_same_bytes(narrow, format, tmp_path):
    options = {"file_bytes": 1500, "shuffle": 2}
    export(narrow.data, format, tmp_path / "many", **options)
    (tmp_path / "many").rename(tmp_path / "one")
    planned = plan_export(narrow.data.address, format, tmp_path / "many", **options)
    for workers in (3, 9):
        shutil.rmtree(Path(planned.location, "train"), ignore_errors=True)
        shutil.rmtree(Path(planned.location, "validation"), ignore_errors=True)
        sizes = []
        for worker in range(workers):
            write_export(planned.dataset, planned.location, worker, workers, sizes.append)
        assert sum(sizes) == planned.pending_bytes
    finish_export(planned.dataset, planned.location)
    assert contents(tmp_path / "many") == contents(tmp_path / "one")


def test_a_killed_export_is_not_complete_and_goes_on_from_its_whole_parts(narrow, tmp_path):
    planned = plan_export(narrow.data.address, "datatrove", tmp_path / "a", file_bytes=1500)
    command = [sys.executable, "-c", KILLED_AT_THE_FIFTH_FILE, planned.dataset, planned.location]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    with pytest.raises(DatasetError, match=r"(?s)not complete.*train/part-00001\.ds\.index"):
        finish_export(planned.dataset, planned.location)
    before = stored(planned.location)
    assert "complete.json" not in before
    assert any(".spool-" in path for path in before)

    export(narrow.data, "datatrove", tmp_path / "a", file_bytes=1500)
    assert stored(planned.location)["train/part-00000.ds"] == before["train/part-00000.ds"]
    (tmp_path / "a").rename(tmp_path / "b")
    export(narrow.data, "datatrove", tmp_path / "a", file_bytes=1500)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_moved_export_is_told_its_tokenizers_new_place_and_keeps_its_ids(narrow, tmp_path):
    export(narrow.data, "datatrove", tmp_path / "longer", file_bytes=1500)
    (tmp_path / "longer").rename(tmp_path / "b")
    before = stored(tmp_path / "b")
    for _ in range(2):
        export(narrow.data, "datatrove", tmp_path / "b", file_bytes=1500)
    written = {path for path, mark in stored(tmp_path / "b").items() if before[path] != mark}
    assert {Path(path).suffix for path in written} == {".metadata", ".json"}
    (tmp_path / "b").rename(tmp_path / "c")
    export(narrow.data, "datatrove", tmp_path / "b", file_bytes=1500)
    assert contents(tmp_path / "b") == contents(tmp_path / "c")


def test_a_try_outlives_another_that_finishes_the_export_under_it(narrow, tmp_path):
    planned = plan_export(narrow.data.address, "megatron", tmp_path / "a")

    def overtake(_):
        export(narrow.data, "megatron", tmp_path / "a")

    write_export(planned.dataset, planned.location, advance=overtake)
    export(narrow.data, "megatron", tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize("format", FORMATS)
def test_a_complete_export_is_left_alone(narrow, format, tmp_path):
    first, before = export(narrow.data, format, tmp_path), stored(tmp_path)
    assert plan_export(narrow.data.address, format, tmp_path).pending == 0
    assert export(narrow.data, format, tmp_path, splits=["test", "validation", "train"]) == first
    assert stored(tmp_path) == before


def test_a_file_that_was_cut_short_or_removed_is_written_again(narrow, tmp_path):
    folder = Path(export(narrow.data, "megatron", tmp_path, file_bytes=1500).location)
    whole = contents(folder)
    (folder / "train/part-00001.bin").write_bytes(b"ab")
    (folder / "train/part-00002.idx").unlink()
    assert plan_export(narrow.data.address, "megatron", tmp_path, file_bytes=1500).pending == 2
    assert not (folder / "complete.json").exists()
    export(narrow.data, "megatron", tmp_path, file_bytes=1500)
    assert contents(folder) == whole


def test_each_version_format_and_option_has_a_folder_of_its_own(project):
    corpusops.build(project, workers=1)
    to = project.parent / "exports"
    first = export(project, "megatron", to)
    before = stored(first.location)
    others = [{"shuffle": 0}, {"shuffle": 1}, {"file_bytes": 20_000}, {"splits": ["train"]}]
    results = [first, *(export(project, "megatron", to, **options) for options in others)]
    results.append(export(project, "olmo", to))
    write_shard(project.parent / "in/new.jsonl", make_records(3, seed=9))
    corpusops.build(project, workers=1)
    results.append(export(project, "megatron", to))

    assert sorted(map(str, to.iterdir())) == sorted(one.location for one in results)
    assert stored(first.location) == before
    for one in results:
        files = contents(one.location)
        assert Path(one.location).name.startswith(f"{one.version}-{one.format}-")
        listed = json.loads(files.pop("complete.json"))["files"]
        assert listed == {path: len(data) for path, data in files.items() if path != "plan.json"}


def test_workers_keep_to_the_planned_version_when_latest_moves(project):
    version = corpusops.build(project, workers=1).version
    planned = plan_export(project, "megatron", project.parent / "a")
    write_shard(project.parent / "in/a.jsonl", make_records(3, seed=9))
    corpusops.build(project, workers=1)
    write_export(planned.dataset, planned.location)
    finish_export(planned.dataset, planned.location)
    export(f"{project}@{version}", "megatron", project.parent / "b")
    assert contents(project.parent / "a") == contents(project.parent / "b")


@pytest.mark.parametrize("format", FORMATS)
def test_a_bucket_serves_as_dataset_and_as_destination(narrow, format, bucket, tmp_path):
    remote = bucket.put_folder(narrow.data.store.root, "data")
    options = {"file_bytes": 3000, "shuffle": 4 if format in ("olmo", "parquet") else None}
    result = export(remote, format, f"{bucket.url}/exports", **options)
    # datatrove's metadata names the tokenizer's place, but not one with a bar, nor a bucket.
    export(narrow.data, format, tmp_path / "|/exports", **options)
    assert bucket.contents("exports/") == contents(tmp_path / "|")
    assert f"{result.location}/train" in result.configuration

    bucket.configure(log=[])
    assert export(remote, format, f"{bucket.url}/exports", **options) == result
    assert len(bucket.requests()) <= 12


@pytest.mark.parametrize(
    ("format", "to", "options", "message"),
    [
        ("megatorn", "x", {}, "Did you mean 'megatron'"),
        ("olmo", "x", {"splits": ["trian"]}, "Did you mean 'train'"),
        ("olmo", "x", {"splits": ["test"]}, "nothing to export"),
        ("olmo", "x", {"file_bytes": 1}, "holds no token"),
        ("olmo", "x", {"file_bytes": 100}, "more than 20 files"),
        ("olmo", "http://127.0.0.1/x", {}, "local folder or a gs://"),
        ("olmo", "a\nb", {}, "cannot stand in a trainer's configuration"),
    ],
)
def test_a_wrong_request_writes_nothing(
    narrow, tmp_path, monkeypatch, format, to, options, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plan, "MAX_PARTS", 20)
    with pytest.raises(UsageError, match=message):
        plan_export(narrow.data.address, format, to, **options)
    assert not list(tmp_path.iterdir())


def test_a_token_file_that_is_cut_short_stops_the_export(project):
    corpusops.build(project, workers=1)
    planned = plan_export(project, "megatron", project.parent / "to")
    next((project.parent / "out/data/tokens").iterdir()).write_bytes(b"ab")
    with pytest.raises(DatasetError, match="corpusops verify"):
        export(project, "megatron", project.parent / "to")
    with pytest.raises(DatasetError, match="corpusops verify"):
        write_export(planned.dataset, planned.location)
    assert not [path for path in stored(project.parent / "to") if re.search("compl|spool", path)]


@pytest.mark.parametrize("kind", ["tokens", "index"])
def test_a_changed_byte_in_the_dataset_is_never_exported(project, kind):
    corpusops.build(project, workers=1)
    earlier = Path(export(project, "megatron", project.parent / "earlier").location)
    (earlier / "train/part-00000.bin").unlink()
    file = next((project.parent / "out/data" / kind).iterdir())
    file.write_bytes(bytes([file.read_bytes()[0] ^ 1]) + file.read_bytes()[1:])
    for to in ("new", "earlier", "earlier"):
        with pytest.raises(DatasetError, match=f"(?s)verify --repair.*{file.name} does not match"):
            export(project, "megatron", project.parent / to)
    assert not (project.parent / "new").exists()
    assert not (earlier / "train/part-00000.bin").exists()


@pytest.mark.parametrize("goes_on", ["again", "at the last step", "with no note"])
def test_parts_that_were_written_from_damage_do_not_outlive_its_repair(project, goes_on):
    corpusops.build(project, workers=1)
    folder, options = project.parent, {"file_bytes": 9000}
    export(project, "megatron", folder / "right", **options)
    planned = plan_export(project, "megatron", folder / "to", **options)
    for path in (folder / "out/data/tokens").iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    write_export(planned.dataset, planned.location)
    with pytest.raises(DatasetError, match="does not match its digest"):
        finish_export(planned.dataset, planned.location)
    with pytest.raises(DatasetError, match="does not match its digest"):
        plan_export(project, "megatron", folder / "to", **options)

    invoke("verify", project, "--repair")
    if goes_on == "with no note":
        Path(planned.location, "checked.json").unlink()
    if goes_on == "at the last step":
        finish_export(planned.dataset, planned.location)
    else:
        export(project, "megatron", folder / "to", **options)
    assert contents(folder / "to") == contents(folder / "right")
