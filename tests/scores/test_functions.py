"""A recipe's own functions: what they are asked, and how they may fail."""

import json
import shutil

import pytest

import corpusops
from corpusops.errors import InputError, RecipeError, TransientError
from corpusops.housekeeping.preview import preview
from corpusops.recipe.loading import load_recipe
from tests.curation.building import UNCHECKED, ask, built, recipe_of
from tests.helpers import run_cli, write_shard, write_tokenizer

RECORDS = [{"id": f"p{n}", "n": n, "text": f"page {n} " + "word " * n} for n in range(60)]
TEXTS = [one["text"] for one in RECORDS]
SETTINGS = {"segment_bytes": 2000, "checks": UNCHECKED}
LOGGING = """
import json, os, pathlib, signal
import numpy as np
HERE = pathlib.Path(__file__)
def log(*texts):
    with HERE.with_suffix(".log").open("a") as file:
        file.write("".join(json.dumps(text) + "\\n" for text in texts))
log(None)
def f(texts):
    log(*texts)
    numbers = [int(text.split()[1]) for text in texts]
    return {}
"""


def write_function(folder, result="numbers", name="m"):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(LOGGING.format(result))


def logged(folder, name="m"):
    """Since the last look: how often the file was loaded, and the texts that it was given."""
    log = folder / f"{name}.log"
    entries = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
    log.unlink(missing_ok=True)
    return entries.count(None), sorted(filter(None, entries))


def test_a_function_is_loaded_once_in_each_task_and_sees_a_document_once(tmp_path):
    write_function(tmp_path, "np.array(numbers, np.float32) / 2")
    web = {"scores": {"half": "m.py:f"}, "where": "half >= 29"}
    recipe = recipe_of(tmp_path, RECORDS, web, **SETTINGS)
    version = corpusops.build(recipe, workers=2).version
    # The plan tries it on the first eight.
    assert logged(tmp_path) == (3, sorted(TEXTS + TEXTS[:8]))
    data = corpusops.load(recipe)
    assert ask(data, "select id, half from documents where copies > 0") == [
        ("p58", 29),
        ("p59", 29.5),
    ]
    built(tmp_path, None, web | {"where": "half > 3"}, **SETTINGS)
    write_tokenizer(tmp_path / "other.json", list("page word"))
    built(tmp_path, None, web, tokenizer="other.json", **SETTINGS)
    assert run_cli("gc", recipe, "--keep", "1").returncode == 0
    assert logged(tmp_path) == (0, [])
    write_shard(tmp_path / "in/a.jsonl", [*RECORDS, {"text": "page 99"}])
    built(tmp_path, None, web, **SETTINGS)
    assert logged(tmp_path) == (1, ["page 99"])
    write_function(tmp_path / "moved", "np.array(numbers, np.float32) / 2")
    assert built(tmp_path / "moved", RECORDS, web, **SETTINGS).version == version


def test_a_float32_meets_the_limit_that_it_prints_as(tmp_path):
    write_function(tmp_path, "np.array(numbers, np.float32) / 10")
    web = {"scores": {"s": "m.py:f"}, "where": "s between 0.7 and 0.8"}
    data = built(tmp_path, RECORDS, web, **SETTINGS)
    assert ask(data, "select s from documents where copies > 0") == [(0.7,), (0.8,)]


def test_a_score_s_where_spares_the_others_and_an_edit_makes_only_what_depends_on_it(tmp_path):
    def build(limit):
        scores = {
            "rules": "heuristics",
            "a": {"function": "a.py:f", "where": f"rules.words >= {limit} and n < 58"},
            "b": {"function": "b.py:f", "where": "a.odd and text not like 'page 55%'"},
        }
        data = built(tmp_path, None, {"scores": scores}, **SETTINGS)
        return data, logged(tmp_path, "a")[1], logged(tmp_path, "b")[1]

    write_shard(tmp_path / "in/a.jsonl", RECORDS)
    write_function(tmp_path, "[{'n': n, 'odd': np.bool_(n % 2)} for n in numbers]", "a")
    write_function(tmp_path, name="b")
    data, *seen = build(54)
    assert seen == [TEXTS[52:58], [TEXTS[53], TEXTS[57]]]
    query = "select a.n, b from documents where a.n > 54 or b > 0"
    assert ask(data, query) == [(53, 53), (55, None), (56, None), (57, 57)]
    assert data.manifest.curation.unscored == {"web.a": 54, "web.b": 58}
    assert build(52)[1:] == (TEXTS[50:52], [TEXTS[51]])
    write_function(tmp_path, "[-n for n in numbers]", "b")
    data, *seen = build(54)
    assert seen == [[], [TEXTS[53], TEXTS[57]]]
    assert ask(data, "select min(b) from documents") == [(-57,)]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("[1 / (n - 41) for n in numbers]", "fails on web/a.jsonl, line 42: ZeroDivisionError"),
        ("[n for n in numbers if n != 41]", "line 42: ValueError: it returns 0 values for 1 text"),
        ("['x' if n == 41 else n for n in numbers]", "changes its type on web/a.jsonl, line 42"),
        ("[{'k': [n] if n > 40 else n} for n in numbers]", "its type on web/a.jsonl, line 42"),
        ("[exit() if n == 41 else n for n in numbers]", "line 42: SystemExit"),
    ],
)
def test_a_failure_names_its_line_and_finished_work_is_kept(tmp_path, result, message):
    write_function(tmp_path, result)
    for _ in range(2):
        logged(tmp_path)
        with pytest.raises(RecipeError, match=message):
            built(tmp_path, RECORDS, {"scores": {"s": "m.py:f"}}, **SETTINGS)
    assert not set(TEXTS[:30]) & set(logged(tmp_path)[1])


@pytest.mark.parametrize("form", ["{}", "{{'unnamed': {}}}"])
def test_types_that_differ_between_tasks_are_found(tmp_path, form):
    write_function(tmp_path, "[" + form.format("n if n < 30 else 'x'") + " for n in numbers]")
    write_shard(tmp_path / "in/b.jsonl", RECORDS[30:])
    recipe = recipe_of(tmp_path, RECORDS[:30], {"scores": {"s": "m.py:f"}})
    with pytest.raises(InputError, match=r"number in \S+a.jsonl, line 1, and text in \S+b.jsonl"):
        corpusops.build(recipe, workers=2)


def test_a_crash_costs_the_current_segment(tmp_path):
    kill = "os.kill(os.getpid(), signal.SIGKILL)"
    write_function(
        tmp_path, f"{kill} if 59 in numbers and not HERE.with_name('ok').exists() else numbers"
    )
    with pytest.raises(TransientError, match="died"):
        built(tmp_path, RECORDS, {"scores": {"s": "m.py:f"}}, **SETTINGS)
    logged(tmp_path)
    (tmp_path / "ok").touch()
    data = built(tmp_path, None, {"scores": {"s": "m.py:f"}}, **SETTINGS)
    assert logged(tmp_path) == (1, TEXTS[-data.segments[-1].segment.counts.documents :])
    assert ask(data, "select s from documents") == [(n,) for n in range(60)]


@pytest.mark.parametrize(
    ("score", "result", "message"),
    [
        ("m.py:f", "3", "line 1: TypeError: it returns a int, and must return a list"),
        ("m.py:f", "__import__('pandas').DataFrame(np.eye(len(texts)))", "returns a DataFrame"),
        ("m.py:f", "(", "m.py:f cannot be loaded: SyntaxError"),
        ("m.py:g", "numbers", "has no attribute 'g'"),
        ("gone.py:f", "numbers", "gone.py:f is missing"),
        ("../m.py:f", "numbers", "in or below the recipe's folder"),
        ("out/m.py:f", "numbers", "not in `output`"),
        ("gs://bucket/m.py:f", "numbers", "a function as file.py:name"),
        ({"function": "m.py:f", "where": "s > 1"}, "numbers", "the scores before it"),
        ({"function": "m.py:f", "where": "n"}, "numbers", "must give true or false"),
        ({"function": "m.py:f", "where": "nn > 1"}, "numbers", "field 'nn'"),
    ],
)
def test_plan_finds_a_wrong_function_and_writes_nothing(tmp_path, score, result, message):
    write_function(tmp_path, result)
    with pytest.raises(RecipeError, match=message):
        preview(load_recipe(recipe_of(tmp_path, RECORDS, {"scores": {"s": score}})))
    assert not (tmp_path / "out").exists()


def test_equal_files_beside_different_models_are_not_taken_for_one(tmp_path):
    write_function(tmp_path / "a"), write_function(tmp_path / "b")
    with pytest.raises(RecipeError, match="same name and content"):
        built(tmp_path, RECORDS, {"scores": {"a": "a/m.py:f", "b": "b/m.py:f"}})


def test_only_a_recipe_s_own_file_brings_code_to_run(tmp_path):
    write_function(tmp_path)
    write_function(tmp_path, "[text.upper() for text in texts]", "e")
    data = built(tmp_path, RECORDS, {"edit": "e.py:f", "scores": {"s": "m.py:f"}})
    recipe, out = tmp_path / "recipe.yaml", tmp_path / "out"
    logged(tmp_path), logged(tmp_path, "e")
    for command in (
        ["show", recipe],
        ["verify", recipe],
        ["sql", out, "select * from documents"],
        ["trace", out, "--block", "0"],
        ["report", recipe, "-o", tmp_path / "report.html"],
    ):
        assert (done := run_cli(*command)).returncode == 0, done.stderr
    shutil.rmtree(out / "data/columns")
    assert "loaded only from beside a recipe" in run_cli("verify", out, "--repair").stderr
    write_function(tmp_path, "[text.lower() for text in texts]", "e")
    assert "loaded only from beside a recipe" in run_cli("verify", recipe, "--repair").stderr
    assert logged(tmp_path) == logged(tmp_path, "e") == (0, [])
    write_function(tmp_path, "[text.upper() for text in texts]", "e")
    assert (done := run_cli("verify", recipe, "--repair")).returncode == 0, done.stderr
    assert ask(data, "select sum(s) from documents") == [(sum(range(60)),)]
