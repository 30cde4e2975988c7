import json
import os
import pty
import subprocess
import sys

import pytest

import corpusops
from corpusops.cli.output import print_names, print_table
from tests.helpers import edit_recipe, make_records, run_cli, write_recipe, write_shard


def reported(*arguments):
    done = run_cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_init_writes_a_project_that_builds_and_replaces_nothing(tmp_path):
    recipe = reported("init", tmp_path / "my project")["recipe"]
    built = reported("build", recipe)
    assert built["shards"] == 9
    assert built["splits"]["validation"]["num_examples"] > 0
    assert built["splits"]["train"]["num_tokens"] == pytest.approx(2e6, rel=0.05)
    assert {"filtered", "not_sampled"} <= set(built["dropped"])
    with open(recipe, "a") as file:
        file.write("# mine\n")
    assert "exists, with other content" in run_cli("init", tmp_path / "my project").stderr


@pytest.mark.ci
def test_plan_versions_diff_and_gc_tell_the_story_of_a_change(project):
    first = corpusops.build(project, date="2026-12-01")
    write_shard(project.parent / "in/new.jsonl", make_records(5, seed=7))
    write_shard(project.parent / "in/s2.jsonl", make_records(50, seed=2))
    edit_recipe(project, blocks={"size": 32})
    assert "1 new, 1 changed, 2 reused, 0 gone" in run_cli("plan", project).stdout
    second = corpusops.build(project)
    listed = reported("versions", project)
    assert [(one["version"], one["latest"], one["dates"]) for one in listed] == [
        (second.version, True, []),
        (first.version, False, ["2026-12-01"]),
    ]
    assert "latest" in run_cli("versions", project).stdout.splitlines()[1]
    found = reported("diff", f"{project}@2026-12-01", f"{project}@{second.version[:6]}")
    assert (found["added"], found["changed"]) == (["web/new.jsonl"], ["web/s2.jsonl"])
    assert (found["counts"]["documents"], found["settings"]) == (
        [180, 175],
        {"block_size": [64, 32]},
    )
    assert "Removed:\n  web/new.jsonl" in run_cli("diff", project, f"{project}@2026-12-01").stdout
    assert "Would delete 1 version" in run_cli("gc", project, "--keep", 1, "--drop-dated").stdout


def test_build_says_when_latest_goes_back_or_stays_behind(tmp_path):
    for day in (1, 2):
        write_shard(tmp_path / f"in/2026-12-0{day}.jsonl", make_records(3, seed=day))
    recipe = write_recipe(tmp_path, sources={"web": {"files": "in/{date}.jsonl"}})
    corpusops.build(recipe, date="2026-12-02")
    assert "`latest` did not move" in run_cli("build", recipe, "--date", "2026-12-01").stdout
    corpusops.build(edit_recipe(recipe, blocks={"size": 8}), date="2026-12-02")
    edit_recipe(recipe, blocks={"size": 64})
    assert "points at it again" in run_cli("build", recipe, "--date", "2026-12-02").stdout


def test_text_that_the_terminal_cannot_encode_is_spelled_out(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", [{"text": "語"}])
    corpusops.build(recipe := write_recipe(tmp_path))
    done = run_cli("show", recipe, "--block", 0, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert done.stdout == "\\u8a9e</s>\n"


def test_show_lists_rejects_for_a_stopped_build_and_for_a_version(tmp_path):
    write_shard(
        tmp_path / "in/a.jsonl", '{"text": "one"}\n\nbroken\n{"text": 5}\n{"text": "two"}\n'
    )
    recipe = write_recipe(tmp_path, segment_bytes=20)
    assert "max_rejected is 0" in run_cli("build", recipe).stderr
    shown = reported("show", recipe)
    places = [(one["shard"], one["line"], one["offset"]) for one in shown["stopped"]["rejects"]]
    assert (shown["version"], places) == (None, [("a.jsonl", 3, 17), ("a.jsonl", 4, 24)])
    text = " ".join(run_cli("show", recipe).stdout.split())
    assert "not valid JSON: 1 shard line offset web/a.jsonl 3 17" in text
    assert corpusops.build(edit_recipe(recipe, max_rejected=0.5)).segments_built == 0
    published = reported("show", recipe)
    assert (published["stopped"], published["rejects"]) == (None, shown["stopped"]["rejects"])
    assert published["splits"]["train"]["num_documents"] == 2


def test_escape_sequences_in_texts_and_names_never_reach_the_terminal(tmp_path):
    write_shard(tmp_path / "in/\x1b[2J.jsonl", '{"text": "\\u001b]0;x\\u0007 [red]\\u0085"}\nbad\n')
    recipe = write_recipe(tmp_path)
    outputs = [run_cli("plan", recipe).stdout, run_cli("build", recipe).stderr]
    corpusops.build(edit_recipe(recipe, max_rejected=1))
    outputs += [run_cli("show", recipe, *more).stdout for more in ([], ["--block", 0])]
    assert all("\\x1b" in text and "\x1b" not in text for text in outputs)
    assert outputs[-1] == "\\x1b]0;x\\x07 [red]\\x85</s>\n"
    assert reported("show", recipe, "--block", 0)["text"] == "\x1b]0;x\x07 [red]\x85</s>"


def test_a_tables_header_stays_text_and_a_long_list_says_where_the_rest_is(capsys):
    print_table(["\x1b[2J\nname"], [])
    print_names(New=[f"shard-{at}" for at in range(12)])
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1]) == ("\\x1b[2J\\nname", "  and 2 more (--json lists all)")


def test_show_speaks_of_no_block_size_in_mode_eos(project):
    corpusops.build(edit_recipe(project, blocks={"mode": "eos"}), workers=1)
    shown = run_cli("show", project).stdout
    assert "Blocks: one document each, mode eos" in shown and "fill" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "nowhere.yaml"], "Cannot read the recipe nowhere.yaml"),
        (["build", "recipe.yaml", "--date", "1/12/26"], "Write it as 2026-12-01"),
        (["show", "nowhere"], "Nothing is published"),
        (["show", "out@../x"], "Nothing is published"),
        (["show", "out@yesterday"], "is not a version"),
        (["show", "out", "--split", "tran", "--block", "0"], "Did you mean 'train'"),
        (["show", "out", "--block", "99999"], "no block 99999"),
        (["verify", "out@0123456789abcdef"], "has no version"),
        (["gc", "in", "--keep", "1"], "Nothing was ever built"),
    ],
)
def test_a_mistake_gets_one_message_and_no_traceback(project, arguments, message):
    corpusops.build(project, workers=1)
    done = run_cli(*arguments, cwd=project.parent)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_a_terminal_sees_progress_with_throughput_and_time_left(project):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "corpusops", "build", project, "--json"]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=terminal, check=True)
    drawn = os.read(ours, 2**16).decode(errors="replace")
    assert all(word in drawn for word in ("Tokenizing", "MB/s", "tokens/s", "left"))
    assert json.loads(done.stdout)["documents"] == 180


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "corpusops", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "airflow", "tokenizers", "pyarrow", "yaml", "rich"}
