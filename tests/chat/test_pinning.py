"""Where the template comes from, that it is pinned, and that it runs in the sandbox."""

import json

import pytest

import corpusops
from corpusops.errors import InputError, RecipeError
from corpusops.store.catalog import open_manifest
from corpusops.tokenizer import files
from tests.chat.chats import (
    CHATML,
    assistant,
    build,
    chat_recipe,
    ids_and_masks,
    records,
    turn,
    user,
    write_chat_tokenizer,
)
from tests.helpers import edit_recipe, make_records, write_shard

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = records([user("Hi"), assistant("Hello")])
PAIR = turn("user", "Hi") + turn("assistant", "Hello")


def test_a_jinja_file_wins_over_the_configuration_and_the_recipe_over_both(tmp_path):
    write_chat_tokenizer(tmp_path / "model", "config" + CHATML)
    write_chat_tokenizer(tmp_path / "other", "folder" + CHATML)
    assert build(tmp_path, CHAT) == ["config" + PAIR]
    (tmp_path / "model" / "chat_template.jinja").write_text("beside" + CHATML)
    assert build(tmp_path, CHAT) == ["beside" + PAIR]
    (tmp_path / "own.jinja").write_text("file" + CHATML, "utf-8-sig")
    for named, start in {
        "own.jinja": "file",
        "inline" + CHATML: "inline",
        "./other": "folder",
        "other/tokenizer_config.json": "folder",
    }.items():
        tokenizer = {"name": "model", "chat_template": named}
        assert build(tmp_path, CHAT, tokenizer=tokenizer) == [start + PAIR]


def test_a_conversation_with_tools_takes_the_tool_use_template(tmp_path):
    starts = {"tool_use": "{{ tools | length }} tool", "default": "default"}
    named = [{"name": name, "template": start + CHATML} for name, start in starts.items()]
    write_chat_tokenizer(tmp_path / "model", named)
    found = build(tmp_path, [*CHAT, CHAT[0] | {"tools": [{}]}])
    assert found == ["default" + PAIR, "1 tool" + turn("system", "[{}]") + PAIR]


def test_the_template_sees_a_fixed_date_and_the_tokenizers_own_special_tokens(tmp_path):
    start = "{{ strftime_now('%d %b %Y') }}{{ eos_token }}{{ pad_token }}{{ bos_token }}"
    write_chat_tokenizer(tmp_path / "model", start + CHATML, pad_token={"content": "<pad>"})
    tokenizer = {"name": "model", "eos": "<|im_end|>"}
    assert build(tmp_path, CHAT, tokenizer=tokenizer) == ["01 Jan 2025</s><pad>" + PAIR]


def test_a_changed_template_tokenizes_only_the_chat_again(tmp_path):
    write_shard(tmp_path / "web.jsonl", make_records(5))
    sources = {"web": {"files": "web.jsonl"}, "chats": {"files": "in", "messages": "messages"}}
    recipe = chat_recipe(tmp_path, CHAT, sources=sources)
    first = corpusops.build(recipe, 1)
    again = corpusops.build(recipe, 1)
    assert (again.version, again.segments_reused) == (first.version, 2)
    (tmp_path / "model" / "chat_template.jinja").write_text("new" + CHATML)
    changed = corpusops.build(recipe, 1)
    assert changed.version != first.version
    assert changed.segments_reused == 1
    store, manifest = open_manifest(tmp_path / "out")
    assert json.loads(store.load(manifest.tokenizer.chat_template))["source"] == "new" + CHATML


def test_a_template_from_the_hub_is_pinned_and_then_needs_no_network(tmp_path, monkeypatch):
    recipe = chat_recipe(tmp_path, CHAT, tokenizer=SMOL)
    first = corpusops.build(recipe, 1)
    [(ids, mask)] = ids_and_masks(tmp_path / "out")
    # From transformers' apply_chat_template. The first 21 are the default system turn.
    assert ids[21:] == [1, 4093, 198, 26843, 2, 198, 1, 520, 9531, 198, 19556, 2, 198]
    assert mask == [0] * 31 + [1] * 3
    borrowing = chat_recipe(
        tmp_path / "b", CHAT, tokenizer={"name": "model", "chat_template": SMOL}
    )
    borrowed = corpusops.build(borrowing, 1)
    monkeypatch.setattr(files, "_download", lambda *_: pytest.fail("It asked the Hub."))
    assert corpusops.build(recipe, 1, redo=True).version == first.version
    assert corpusops.build(borrowing, 1, redo=True).version == borrowed.version


@pytest.mark.parametrize(
    ("template", "named", "message"),
    [
        (None, None, "has no chat template.*chat_template: chat.jinja"),
        (CHATML, "lost.jinja", "There is no .*lost.jinja"),
        ("\n{% for m in messages %}", None, "has an error in line 2"),
        ("{{ messages | random }}", None, "No filter named 'random'"),
    ],
)
def test_a_missing_or_broken_template_stops_the_plan(tmp_path, template, named, message):
    write_chat_tokenizer(tmp_path / "model", template)
    recipe = chat_recipe(tmp_path, CHAT)
    if named:
        edit_recipe(recipe, tokenizer={"name": "model", "chat_template": named})
    with pytest.raises(RecipeError, match=message):
        corpusops.build(recipe, 1)


@pytest.mark.parametrize(
    "expression",
    [
        "messages.__class__.__name__",
        "messages[0].__class__.__name__",
        "'{0.__class__.__name__}'.format(messages)",
        "('{0.__class__.__name__}' | attr('format'))(messages)",
        "namespace().__class__.__name__",
        "strftime_now.__self__.year",
        "messages[0].pop('role')",
        "messages[0]['update']({})",
        "messages.append(1)",
        "namespace(__html__=messages.copy) | safe",
    ],
)
def test_a_template_cannot_reach_into_python_or_change_a_message(tmp_path, expression):
    write_chat_tokenizer(tmp_path / "model", f"{{{{ {expression} }}}}")
    with pytest.raises(InputError, match="refused by the chat template: SecurityError"):
        build(tmp_path, CHAT, {"messages": "messages", "loss": "all"})
