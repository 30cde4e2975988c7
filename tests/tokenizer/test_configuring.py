"""What the files beside a tokenizer.json change is applied as transformers does, or refused."""

import json
import shutil
import subprocess

import pytest

import corpusops
from benchmarks.harness import peer_python
from corpusops.errors import RecipeError
from corpusops.tokenizer import pinning
from corpusops.tokenizer.library import load_library
from tests.helpers import tokens_of, write_recipe, write_shard
from tests.tokenizer.configured import CASES, TEXT, write_folder
from tests.tokenizer.kinds import FLAGS, tokenizer_json

EOS = {"eos_token": "</s>"}
IN_TRANSFORMERS = """
import json, sys
from transformers import AutoTokenizer
text, *folders = sys.argv[1:]
loaded = map(AutoTokenizer.from_pretrained, folders)
print(json.dumps([one.encode(text, add_special_tokens=False) for one in loaded]))
"""


def build(folder, text=TEXT, **tokenizer):
    write_shard(folder / "in/a.jsonl", [{"text": text}])
    sources = {"web": {"files": "in", "special_tokens": "parse"}}
    corpusops.build(write_recipe(folder, sources=sources, tokenizer={"name": "t", **tokenizer}), 1)
    return corpusops.load(folder / "out")


def with_config(folder, config, kind="gpt2", **sections):
    write_folder(folder / "t", lambda: tokenizer_json(kind, **sections), EOS | config, {})
    return folder


@pytest.mark.ci
def test_each_kind_of_change_gives_the_ids_of_transformers(tmp_path):
    folders = [write_folder(tmp_path / name / "t", *case) for name, case in CASES.items()]
    command = [peer_python("transformers"), "-c", IN_TRANSFORMERS, TEXT, *folders]
    theirs = dict(zip(CASES, json.loads(subprocess.check_output(command)), strict=True))
    assert {name: tokens_of(build(tmp_path / name))[:-1] for name in CASES} == theirs
    for name, (make, *_) in CASES.items():
        assert load_library(make()).encode([TEXT], parse=True)[0].tolist() != theirs[name], name


def test_an_added_token_and_a_prefix_space_reach_the_ids_and_the_stored_file(tmp_path):
    config = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
    config["added_tokens_decoder"] = {"3259": {"content": "<t>", "special": False, **FLAGS}}
    data = build(with_config(tmp_path, config), "a<t>")
    assert (tokens_of(data), data.manifest.tokenizer.vocab_size) == ([257, 3259, 3257], 3260)
    assert data.decode(tokens_of(data)) == " a<t></s>"


def test_a_configuration_that_agrees_leaves_the_bytes_alone(tmp_path):
    listed = {token.pop("id"): token for token in json.loads(tokenizer_json())["added_tokens"]}
    config = {"added_tokens_decoder": listed, "add_prefix_space": False, "add_bos_token": False}
    config["use_auth_token"] = "hf_secret"
    build(with_config(tmp_path, config | {"additional_special_tokens": ["<s>"], "pad_token": None}))
    (stored,) = (tmp_path / "out/data/tokenizers").iterdir()
    assert stored.read_bytes() == tokenizer_json()


def test_an_output_that_was_built_without_the_change_is_tokenized_again(tmp_path, monkeypatch):
    write_folder(tmp_path / "t", *CASES["added token"])
    with monkeypatch.context() as before:
        before.setattr(pinning, "configured", lambda files: files.main)
        assert 3259 not in tokens_of(build(tmp_path, "<t>" + "a" * 20))
    assert 3259 in tokens_of(build(tmp_path, "<t>" + "a" * 20))


def test_a_lost_file_is_stored_again_as_it_was(tmp_path):
    write_folder(tmp_path / "t", *CASES["added token"])
    version = build(tmp_path).version
    shutil.rmtree(tmp_path / "out/data/tokenizers")
    assert build(tmp_path).version == version
    assert build(tmp_path).decode([3259]) == "<t>"


@pytest.mark.parametrize(
    ("kind", "config", "named"),
    [
        ("gpt2", {"added_tokens_decoder": {"5000": {"content": "<t>"}}}, "5000 for '<t>'.* 3259"),
        ("gpt2", {"added_tokens_decoder": {"3256": {"content": "<t>"}}}, "3256 for '<t>'"),
        ("gpt2", {"added_tokens_decoder": {"1": 7}}, "malformed"),
        ("gpt2", {"add_prefix_space": True}, "add_prefix_space: true"),
        ("llama3", {"add_prefix_space": True, "tokenizer_class": "X"}, "add_prefix_space: true"),
        ("llama2", {"add_prefix_space": False}, "add_prefix_space: false"),
        ("gpt2", {"do_lower_case": True}, "do_lower_case"),
        ("llama3", {"fix_mistral_regex": True}, "fix_mistral_regex"),
    ],
)
def test_a_change_that_has_no_one_meaning_is_refused(tmp_path, kind, config, named):
    with pytest.raises(RecipeError, match=named):
        build(with_config(tmp_path, config, kind))


@pytest.mark.parametrize("add", [True, False])
def test_a_bos_on_which_transformers_4_and_5_differ_is_asked_for(tmp_path, add):
    pieces = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    adding = {"type": "TemplateProcessing", "single": pieces, "pair": pieces}
    adding["pair"] = [*pieces, {"Sequence": {"id": "B", "type_id": 0}}]
    adding["special_tokens"] = {"<s>": {"id": "<s>", "ids": [3256], "tokens": ["<s>"]}}
    config = {"add_bos_token": add, "bos_token": "<s>"}
    with_config(tmp_path, config, post_processor=None if add else adding)
    with pytest.raises(RecipeError, match='Set `bos` to "<s>", or to null'):
        build(tmp_path, "a")
    assert tokens_of(build(tmp_path, "a", bos="<s>")) == [3256, 64, 3257]


@pytest.mark.parametrize("whole_folder", [True, False])
@pytest.mark.parametrize(
    ("file", "content", "kind", "converter"),
    [
        ("tokenizer.model", b"\n\x0e\n\x05<unk>", "a SentencePiece model", "TokenizersBackend"),
        ("tokenizer.model", b"IQ== 0\nIg== 1\n", "a tiktoken file", "TikTokenConverter"),
        ("mine.tiktoken", b"IQ== 0\nIg== 1\n", "a tiktoken file", "TikTokenConverter"),
        ("vocab.json", b'{"model": 0}', "a BPE vocabulary", "GPT2Tokenizer"),
        ("vocab.txt", b"[PAD]\n", "a WordPiece vocabulary", "BertTokenizer"),
    ],
)
def test_another_format_is_refused_with_its_command(
    tmp_path, whole_folder, file, content, kind, converter
):
    write_shard(tmp_path / "t" / file, content)
    with pytest.raises(RecipeError, match=f"(?s){file} is {kind}.*python -c.*{converter}"):
        build(tmp_path, name="t" if whole_folder else f"t/{file}")
