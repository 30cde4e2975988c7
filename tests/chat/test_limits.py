"""A chat template that runs for ever or takes all memory is stopped, and named."""

import pytest

import corpusops
from corpusops import limits
from corpusops.errors import RecipeError
from corpusops.housekeeping.preview import preview
from corpusops.recipe.loading import load_recipe
from tests.chat.chats import CHATML, assistant, chat_recipe, records, user, write_chat_tokenizer
from tests.helpers import write_shard

LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
DOUBLING = (
    "{% set ns = namespace(text='a') %}"
    "{% for _ in range(99) %}{% set ns.text = ns.text ~ ns.text %}{% endfor %}"
)
CHAT = records([user("Hi"), assistant("Hello")])


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0.7)
    monkeypatch.setattr(limits, "MEMORY", 2**27)


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        (LOOPS, "seconds"),
        ("{{ 10 ** (10 ** 10) }}", "seconds"),
        ("{{ 'a' * 10 ** 10 }}", "memory"),
        ("{{ 'a' | center(10 ** 10) }}", "memory"),
        (DOUBLING, "memory"),
    ],
)
def test_plan_names_a_runaway_template(tmp_path, template, limit):
    write_chat_tokenizer(tmp_path / "model", template + CHATML)
    with pytest.raises(RecipeError, match=f"chat template of .*model was stopped .* {limit}"):
        preview(load_recipe(chat_recipe(tmp_path, CHAT)), None)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_build_that_one_record_sends_into_a_loop_keeps_its_finished_work(tmp_path, workers):
    template = "{% if messages[0].content == 'Loop' %}" + LOOPS + "{% endif %}" + CHATML
    write_chat_tokenizer(tmp_path / "model", template)
    recipe = chat_recipe(tmp_path, CHAT * 3)
    looping = write_shard(tmp_path / "in/z.jsonl", records([user("Loop"), assistant("Yes")]))
    with pytest.raises(RecipeError, match=r"chat template was stopped after .* seconds"):
        corpusops.build(recipe, workers)
    looping.unlink()
    result = corpusops.build(recipe, workers)
    assert (result.documents, result.segments_built) == (3, 0)
