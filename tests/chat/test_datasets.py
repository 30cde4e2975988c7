"""Chat beside plain text: through curation, blocks, the commands, repair and gc."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import corpusops
from corpusops import DocumentDataset
from corpusops.cli.app import app
from corpusops.errors import RecipeError
from corpusops.store.catalog import open_manifest
from tests.chat.chats import assistant, chat_recipe, records, user, write_chat_tokenizer
from tests.helpers import (
    ALPHABET,
    char_ids,
    doc_code,
    edit_recipe,
    write_shard,
)

END = len(ALPHABET) + 4
"""The id of <|im_end|>."""
ANSWERS = [f"Answer {at} " + "so " * (at % 9) for at in range(40)]
TEXTS = [f"Page {at} " + "and " * at for at in range(30)]
SOURCES = {"web": {"files": "web.jsonl"}, "chats": {"files": "in", "messages": "messages"}}


def mixed(folder, answers=ANSWERS, **settings):
    write_shard(folder / "web.jsonl", [{"text": text} for text in TEXTS])
    chats = [{"messages": [user("Why?"), assistant(one)], "length": len(one)} for one in answers]
    defaults = {"sources": SOURCES, "blocks": {"size": 100}, "segment_bytes": 1000}
    return chat_recipe(folder, chats, **defaults | settings)


def taught(answers=ANSWERS, texts=TEXTS):
    """The ids that carry loss, in no order."""
    turns = [[*char_ids([one])[:-1], END, *char_ids(["\n"])[:-1]] for one in answers]
    return sorted([*char_ids(texts), *(one for ids in turns for one in ids)])


def labels_of(output):
    loader = corpusops.Loader(corpusops.load(output)["train"], 16, seed=1, epochs=1)
    labels = np.concatenate([batch["labels"] for batch in loader])
    return sorted(labels[labels != -100].tolist())


def cli(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("mode", ["best_fit", "none", "complete", "complete_doc", "eos"])
def test_the_loader_teaches_all_plain_text_and_the_answers(tmp_path, mode):
    corpusops.build(mixed(tmp_path, blocks={"size": 200, "mode": mode}), 1)
    assert labels_of(tmp_path / "out") == taught()
    assert corpusops.load(tmp_path / "out").manifest.splits["train"].loss_tokens == len(taught())


def test_by_default_a_conversation_is_never_cut_and_a_long_one_is_dropped(tmp_path):
    built = corpusops.build(recipe := mixed(tmp_path, [*ANSWERS, "long " * 30]), 1)
    assert built.dropped == {"too_long": 1}
    data = corpusops.load(recipe)
    loader = corpusops.Loader(data["train"], len(data["train"]), shuffle=False, epochs=1)
    lines = [seen.line for seen in loader.trace(0) if seen.source == "chats"]
    assert sorted(lines) == list(range(1, len(ANSWERS) + 1))
    assert labels_of(recipe) == taught()
    wider = corpusops.build(edit_recipe(recipe, blocks={"size": 200}), 1)
    assert (wider.dropped, wider.segments_built) == ({}, 0)


@pytest.mark.ci
def test_chat_is_curated_like_plain_text(tmp_path):
    quoted = "the tall heron stood in the slow river and waited all day for one small fish"
    write_shard(tmp_path / "eval.jsonl", [{"text": quoted}])
    recipe = mixed(
        tmp_path,
        [*ANSWERS, ANSWERS[0], "No", quoted],
        sources=SOURCES | {"chats": SOURCES["chats"] | {"where": "length > 2", "repeat": 2}},
        curate={"dedup": "exact", "decontaminate": {"birds": {"files": "eval.jsonl"}}},
        blocks={"size": 200},
    )
    assert corpusops.build(recipe, 1).dropped == {"filtered": 1, "contaminated": 1, "duplicate": 1}
    assert labels_of(recipe) == taught(ANSWERS * 2)
    data = corpusops.load(recipe)
    assert data.manifest.splits["train"].loss_tokens == len(taught(ANSWERS * 2))
    assert data.find("Answer 17")["line"].tolist() == [18]


def test_the_version_is_the_same_whatever_the_workers(tmp_path):
    versions = [corpusops.build(mixed(tmp_path / str(n)), n).version for n in (1, 3)]
    assert versions[0] == versions[1]


def test_show_counts_the_loss_and_trace_marks_it(tmp_path):
    recipe = chat_recipe(tmp_path, records([user("Why?"), assistant("Because")]))
    corpusops.build(recipe, 1)
    assert re.search(r"tokens +with loss.*\ntrain +1 +1 +32 +9 ", cli("show", recipe))
    lines = cli("trace", recipe, "--split", "train", "--block", 0).splitlines()
    assert "  | Why?<|im_end|>" in lines
    assert "  + Because<|im_end|>" in lines


def test_gc_keeps_the_template_and_the_masks_and_repair_restores_them(tmp_path):
    corpusops.build(recipe := mixed(tmp_path), 1)
    store, manifest = open_manifest(tmp_path / "out")
    cli("gc", recipe, "--keep", 1, "--delete")
    cli("verify", recipe)
    template = tmp_path / "out" / manifest.tokenizer.chat_template.path
    for path in (template, min((tmp_path / "out").rglob("masks/*"))):
        path.unlink()
        cli("verify", recipe, "--repair")
        assert path.exists()
    assert "im_start" in json.loads(store.load(manifest.tokenizer.chat_template))["source"]
    assert labels_of(recipe) == taught()


def test_a_conversation_comes_back_whole_as_text(tmp_path):
    corpusops.build(recipe := mixed(tmp_path), 1)
    texts = DocumentDataset.read_split(recipe, "train").df["text"].compute().tolist()
    assert texts[0] == TEXTS[0]
    assert texts[-1] == (
        f"<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n{ANSWERS[-1]}<|im_end|>\n"
    )


def test_plain_text_that_joins_a_chat_recipe_is_asked_for_its_eos(tmp_path):
    write_chat_tokenizer(tmp_path / "model", eos_token="<|im_end|>")
    corpusops.build(recipe := mixed(tmp_path, sources={"chats": SOURCES["chats"]}), 1)
    with pytest.raises(RecipeError, match="ends a turn"):
        corpusops.build(edit_recipe(recipe, sources=SOURCES), 1)
    built = corpusops.build(edit_recipe(recipe, tokenizer={"name": "model", "eos": "</s>"}), 1)
    assert built.segments_reused
    assert labels_of(recipe) == taught()


def test_the_manual_runs_as_it_is_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first, mix, *_ = doc_code("guides/chat.md", "yaml")
    plain, calling = map(json.loads, doc_code("guides/chat.md", "json"))
    (tmp_path / "chat.yaml").write_text(first)
    write_shard(tmp_path / "chats" / "a.jsonl", [plain])
    exec(*doc_code("guides/chat.md"), {})
    assert capsys.readouterr().out == "The Nile.<|im_end|>\n\n"
    (tmp_path / "mix.yaml").write_text(mix)
    write_shard(tmp_path / "crawl" / "a.jsonl", [{"text": "A page."}])
    assert corpusops.build("mix.yaml", 1).splits["train"].num_documents == 3
    assert corpusops.build(chat_recipe(tmp_path / "tools", [calling]), 1).documents == 1
