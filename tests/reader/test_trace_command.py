"""`corpusops trace`."""

import json
import shutil

import msgspec
import pytest
from click.testing import CliRunner

from corpusops import Loader
from corpusops.cli.app import app
from corpusops.errors import UsageError
from tests.helpers import run_cli
from tests.reader.corpora import build, texts_of


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    texts = ["one\x1b[2J\n[0:1] two", "three", *texts_of([9] * 20)]
    return build(tmp_path_factory.mktemp("trace"), texts, size=20)


def trace(*arguments):
    command = ["trace", *map(str, arguments)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def test_a_block_is_listed_with_places_and_harmless_text(data):
    done = run_cli("trace", data.store.root, "--split", "train", "--block", 0)
    assert done.stdout.splitlines()[2:] == [
        "[0:18] web/a.jsonl, line 1, offset 0, id d0 (18 of its 18 tokens)",
        "  | one\\x1b[2J",
        "  | [0:1] two</s>",
        "",
        "[18:20] web/a.jsonl, line 2, offset 48, id d1 (2 of its 6 tokens)",
        "  | th",
        "",
    ]


def test_a_step_is_what_the_loader_traces_whatever_rank_runs_it(data, monkeypatch):
    wanted = msgspec.to_builtins(Loader(data["train[1:]"], 3, seed=4).trace(9))
    monkeypatch.setenv("RANK", "1")
    options = ("--split", "train[1:]", "--step", 9, "--batch-size", 3, "--seed", 4)
    assert json.loads(trace(data.address, *options, "--json")) == wanted
    assert trace(data.address, *options).count("\nRow ") == 2


def test_a_cursor_names_a_mixture_or_a_dataset_that_has_moved(data, tmp_path):
    cursor = tmp_path / "cursor.json"
    loader = Loader([(data["train[:4]"], 1), (data["train[4:]"], 3)], 4, seed=2)
    cursor.write_text(json.dumps(loader.state_dict()))
    wanted = msgspec.to_builtins(loader.trace(5))
    assert json.loads(trace("--cursor", cursor, "--step", 5, "--json")) == wanted
    cursor.write_text(json.dumps(Loader(data, 5, shuffle=False, epochs=1).state_dict()))
    moved = shutil.copytree(data.store.root, tmp_path / "moved")
    seen = json.loads(trace(moved, "--cursor", cursor, "--step", 2, "--json"))
    assert {(one["dataset"], one["block"]) for one in seen} == {
        (f"{moved}@{data.version}", block) for block in (10, 11)
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Say what to trace"),
        (("--step", 1), "--batch-size"),
        (("--block", 1, "--seed", 0), "Say what to trace"),
        (("--block", 10**30), "There is no block"),
        (("--step", 10**30, "--batch-size", 2), "There is no step"),
        (("--step", "5:5", "--batch-size", 2), "leaves out its end"),
        (("--step", "5:", "--batch-size", 2), "a range such as"),
        (("--step", "-1", "--batch-size", 2), "a range such as"),
        (("--step", "0:9999999999", "--batch-size", 2), "Trace fewer steps"),
        (("--step", 0, "--batch-size", 10**12), "batch_size"),
        (("--block", 0, "--split", "tran"), "Did you mean 'train'"),
        (("--step", 0, "--cursor", __file__), "as a cursor"),
    ],
)
def test_a_mistake_gets_one_clear_error(data, options, message):
    with pytest.raises(UsageError, match=message):
        trace(data.address, *options)


def test_a_range_of_steps_is_each_of_them_but_the_last(data):
    loader, options = Loader(data, 3), ("--batch-size", 3, "--step", "4:7")
    wanted = [one for step in (4, 5, 6) for one in loader.trace(step)]
    assert [one.step for one in wanted if one.start == 0] == [4] * 3 + [5] * 3 + [6] * 3
    assert loader.trace(range(4, 7)) == loader.trace(slice(4, 7)) == wanted
    assert json.loads(trace(data.address, *options, "--json")) == msgspec.to_builtins(wanted)
    assert "\nStep 6, row 2: block " in trace(data.address, *options)
