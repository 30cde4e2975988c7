"""A `where` or `repeat` that runs for ever or takes all memory is stopped, and named."""

import pytest

import corpusops
from corpusops import limits
from corpusops.errors import RecipeError
from tests.helpers import edit_recipe, make_records, write_recipe, write_shard, write_tokenizer

SLOW = "levenshtein(repeat('a', 99999 * num_tokens), repeat('b', 999999))"


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 1)
    monkeypatch.setattr(limits, "MEMORY", 2**28)


def recipe_with(folder, **rule):
    write_shard(folder / "in/a.jsonl", make_records(5))
    write_tokenizer(folder / "chars.json")
    return write_recipe(folder, sources={"web": {"files": "in"} | rule}, tokenizer="chars.json")


@pytest.mark.parametrize(
    ("key", "expression", "message", "workers"),
    [
        ("where", "len(range(1e10::bigint)) > 0", r"sources\.web\.where fails", 1),
        ("where", "length(repeat('a', 4e9::bigint)) > 0", r"web\.where was stopped .* memory", 2),
        ("where", "length(repeat(text, 1e7::int)) > 0", r"length\(repeat.* stopped .* memory", 2),
        ("repeat", SLOW, r"sources\.web\.repeat was stopped .* seconds", 1),
    ],
)
def test_a_build_names_a_runaway_expression(tmp_path, key, expression, message, workers):
    recipe = recipe_with(tmp_path)
    corpusops.build(recipe, workers)
    edit_recipe(recipe, sources={"web": {"files": "in", key: expression}})
    with pytest.raises(RecipeError, match=message):
        corpusops.build(recipe, workers)
    edit_recipe(recipe, sources={"web": {"files": "in", "where": "num_tokens > 0"}})
    assert corpusops.build(recipe, workers).segments_built == 0
