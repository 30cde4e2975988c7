"""`corpusops export`, a recipe's `exports`, and the page about both."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import corpusops
from corpusops.cli import progress
from corpusops.cli.commands.export import parse_size
from corpusops.errors import StorageError, UsageError
from tests.exports.corpora import contents, export, flat, invoke, parts_of
from tests.helpers import doc_code, edit_recipe, run_cli, stored, tokens_of


def test_two_processes_export_and_json_stands_alone(narrow, tmp_path):
    options = [
        "--format",
        "olmo",
        "--file-size",
        "1.5kB",
        "--shuffle",
        "3",
        "--workers",
        "2",
        "--json",
    ]
    done = run_cli("export", narrow.data.address, "--to", "a", *options, cwd=tmp_path)
    printed = json.loads(done.stdout)
    alone = export(narrow.data, "olmo", tmp_path / "b", file_bytes=1500, shuffle=3)
    assert contents(printed["location"]) == contents(alone.location)
    assert printed["splits"]["train"]["rows"] == len(narrow.documents["train"])
    assert "The split test has no tokens" in done.stderr


def test_progress_shows_throughput_and_time_left(narrow, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    options = ("--format", "megatron", "--split", "train", "--file-size", 1500, "--workers", 1)
    result = invoke("export", narrow.data.address, "--to", tmp_path, *options)
    shares = re.findall(r"Exporting: (\d+)%, [\d.,]+ MB/s, \d+:\d\d left", result.stderr)
    assert int(shares[0]) < int(shares[-1]) == 100
    assert "--train-data-path" in result.stdout
    assert "--valid-data-path" not in result.stdout


def test_a_mistake_gets_one_message(narrow, tmp_path):
    (tmp_path / "file").touch()
    done = run_cli("export", narrow.data.address, "--format", "olmo", "--to", tmp_path / "file")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"Error: Cannot write in .*/file/.*: Not a directory.\n", done.stderr)


def test_sizes():
    sizes = {"7": 7, "7B": 7, "1.1 kB": 1100, "500M": 500 * 10**6, "2gib": 2**31, "1TiB": 2**40}
    assert {text: parse_size(text) for text in sizes} == sizes
    for text in ("", "-1", "big", "1iB", "1e9"):
        with pytest.raises(UsageError, match="is not a size"):
            parse_size(text)


def test_a_build_exports_and_the_next_finds_that_complete(project):
    edit_recipe(project, exports={"megatron": "to", "parquet": "to"})
    built = corpusops.build(project, workers=1)
    assert [one.format for one in built.exports] == ["megatron", "parquet"]
    for one in built.exports:
        assert flat(flat(parts_of(one, "train"))) == tokens_of(corpusops.load(project))
    before = stored(project.parent / "to")
    printed = json.loads(invoke("build", project, "--workers", 1, "--json").stdout)
    assert [one["location"] for one in printed["exports"]] == [
        one.location for one in built.exports
    ]
    assert stored(project.parent / "to") == before


def test_a_build_with_nothing_new_finishes_an_export_that_failed(project):
    edit_recipe(project, exports={"datatrove": "to"})
    (project.parent / "to").touch()
    with pytest.raises(StorageError):
        corpusops.build(project, workers=1)
    (project.parent / "to").unlink()
    (one,) = corpusops.build(project, workers=1).exports
    whole = contents(one.location)
    for path in ("complete.json", "validation/part-00000.ds.index"):
        Path(one.location, path).unlink()
    result = invoke("build", project, "--workers", 1)
    assert "Nothing new to publish" in result.stdout
    assert one.configuration in result.stdout
    assert "has 1 of its 2 parts already" in result.stderr
    assert contents(one.location) == whole


def test_a_place_that_takes_no_export_is_refused_before_any_work(project):
    edit_recipe(project, exports={"olmo": "http://127.0.0.1/x"})
    with pytest.raises(corpusops.CorpusOpsError, match="gs://"):
        corpusops.build(project, workers=1)
    assert not contents(project.parent / "out")


def test_a_build_with_no_exports_imports_none_of_their_code(project):
    code = """
import sys, corpusops
corpusops.build(sys.argv[1], workers=1)
assert "corpusops.stages.export" not in sys.modules
assert not {"pyarrow", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, project], check=True)


def test_the_page_runs(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    project = project.rename("web.yaml")
    (settings,) = doc_code("reference/exports.md", "yaml")
    corpusops.build(edit_recipe(project, **yaml.safe_load(settings)), workers=1)
    for line in "".join(doc_code("reference/exports.md", "sh")).splitlines():
        invoke(*shlex.split(line)[1:], "--workers", 1)
    for code in doc_code("reference/exports.md"):
        exec(code, {})
    assert len(os.listdir("exports")) == 4
    assert len(list(Path("exports").glob("*/complete.json"))) == 4
