"""Real tokenizers give the ids of encoding each document alone, and are pinned."""

import hashlib
import json
import os
import re

import numpy as np
import pytest
from tokenizers import Tokenizer

import corpusops
from corpusops.errors import RecipeError
from corpusops.tokenizer.library import Library
from tests.helpers import (
    ALPHABET,
    EOS,
    GPT2,
    SHARED,
    char_ids,
    run_cli,
    tokens_of,
    write_recipe,
    write_shard,
    write_tokenizer,
)

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    "Hello, world.",
    " café 語 😀\n\n\tx  ",
    "word " * 700,
    "a<|endoftext|>b [SEP] <|im_end|>c",
]


def build(folder, tokenizer, texts=TEXTS):
    write_shard(folder / "in" / "a.jsonl", [{"text": text} for text in texts])
    corpusops.build(write_recipe(folder, tokenizer=tokenizer), 1)
    return corpusops.load(folder / "out")


def edited(folder, change):
    """The character tokenizer, with a change made to its JSON."""
    path = write_tokenizer(folder / "tokenizer.json")
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
    return path.name


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.ci)


@pytest.mark.parametrize(
    ("name", "bos", "eos", "pad", "dtype"),
    [
        (GPT2, None, 50256, 50256, "uint16"),
        ("EleutherAI/pythia-70m", None, 0, 0, "uint16"),
        (INSTRUCT, None, 2, 2, "uint16"),
        ("google-t5/t5-small", None, 1, 0, "uint16"),
        heavy("FacebookAI/xlm-roberta-base", 0, 2, 1, "uint32"),
        ("google-bert/bert-base-uncased", 101, 102, 0, "uint16"),
        ("sentence-transformers/all-MiniLM-L6-v2", 101, 102, 0, "uint16"),
    ],
)
@pytest.mark.ci
def test_a_hub_tokenizer_gives_the_ids_of_each_document_alone(tmp_path, name, bos, eos, pad, dtype):
    data = build(tmp_path, {"name": name, "eos": "<|im_end|>"} if name == INSTRUCT else name)
    info = data.manifest.tokenizer
    assert (info.bos, info.eos, info.pad, info.dtype) == (bos, eos, pad, dtype)
    assert re.fullmatch("[0-9a-f]{40}", info.revision)
    alone = Tokenizer.from_pretrained(name).compile()
    expected = []
    for text in TEXTS:
        ids = alone.encode(text, encode_special_tokens=True, padding=None, truncation=None).ids
        expected += ids if ids[-1] == eos else [*ids, eos]
    assert tokens_of(data) == expected
    assert expected.count(eos) == len(TEXTS) and len(expected) > 700


@pytest.mark.parametrize(
    ("sample", "tokenizer", "count", "digest"),
    [
        ("c4-1000.json.gz", GPT2, 479_224, "7bf21d5f8647b61b"),
        ("c4-1000.json.gz", "dolma2-tokenizer.json", 462_828, "1adba28923990b29"),
        ("web-pages.parquet", GPT2, 9_925, "d3a28b586561c551"),
        ("web-pages.parquet", "dolma2-tokenizer.json", 9_589, "affe921f703e17a4"),
    ],
)
def test_real_samples_match_their_digests(tmp_path, sample, tokenizer, count, digest):
    samples = SHARED / "samples"
    if not samples.exists():
        pytest.skip("the samples are not here")
    if tokenizer != GPT2:
        tokenizer = {"name": str(samples / tokenizer), "eos": "<|endoftext|>"}
    sources = {"web": {"files": str(samples / sample)}}
    recipe = write_recipe(tmp_path, sources=sources, tokenizer=tokenizer, blocks={"size": 4096})
    corpusops.build(recipe, 1)
    ids = np.array(tokens_of(corpusops.load(recipe)), "<u4")
    assert (len(ids), hashlib.sha256(ids).hexdigest()[:16]) == (count, digest)


def test_a_rebuild_needs_neither_the_hub_nor_its_cache(tmp_path):
    first = build(tmp_path, GPT2).manifest.tokenizer
    write_shard(tmp_path / "in" / "b.jsonl", [{"text": "new"}])
    nowhere = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_CACHE": str(tmp_path / "hf")}
    offline = os.environ | nowhere | {"HF_HUB_OFFLINE": "1"}
    done = run_cli("build", tmp_path / "recipe.yaml", "--json", env=offline)
    assert json.loads(done.stdout)["documents"] == len(TEXTS) + 1
    assert corpusops.load(tmp_path / "out").manifest.tokenizer == first

    done = run_cli("build", write_recipe(tmp_path, tokenizer=GPT2, output="new"), env=offline)
    assert done.stderr.startswith(f"Error: The tokenizer {GPT2} is not a local path")
    cached = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert run_cli("build", tmp_path / "recipe.yaml", env=cached).returncode == 0


def test_truncation_and_padding_in_the_file_are_ignored(tmp_path):
    cut = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    pad = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    pad |= {"pad_id": 1, "pad_type_id": 0, "pad_token": "<pad>"}
    name = edited(tmp_path, lambda content: content.update(truncation=cut, padding=pad))
    assert tokens_of(build(tmp_path, name, ["abcd"])) == char_ids(["abcd"])


@pytest.mark.parametrize(("last", "dtype"), [(65_535, "uint16"), (65_536, "uint32")])
def test_the_array_type_follows_the_largest_id_added_tokens_included(tmp_path, last, dtype):
    def grow(content):
        vocab = content["model"]["vocab"]
        vocab |= {chr(0x20000 + at): at for at in range(len(vocab), last)}
        content["added_tokens"].append(content["added_tokens"][0] | {"id": last, "content": "<e>"})

    data = build(tmp_path, {"name": edited(tmp_path, grow), "eos": "<e>"}, ["a"])
    assert (data.manifest.tokenizer.dtype, tokens_of(data)[-1]) == (dtype, last)


def test_an_eos_that_is_not_marked_special_is_still_ordinary_text(tmp_path):
    name = edited(tmp_path, lambda content: content["added_tokens"][EOS].update(special=False))
    assert tokens_of(build(tmp_path, name, ["a</s>b", "c"])) == char_ids(["a</s>b", "c"])


def test_the_recipe_chooses_bos_eos_and_pad_or_turns_them_off(tmp_path):
    name = write_tokenizer(tmp_path / "chars.json").name
    a, newline, zero = (ALPHABET.index(one) + 3 for one in "a\n0")
    data = build(tmp_path, {"name": name, "bos": "</s>", "eos": "\n", "pad": "0"}, ["a"])
    assert (tokens_of(data), data.manifest.tokenizer.pad) == ([EOS, a, newline], zero)
    assert tokens_of(build(tmp_path, {"name": name, "eos": None}, ["a", "a"])) == [a, a]


def test_the_config_beside_a_tokenizer_names_its_eos(tmp_path):
    write_tokenizer(tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "<unk>"}}')
    assert build(tmp_path, ".").manifest.tokenizer.eos == 0


def test_an_eos_that_is_not_in_the_vocabulary_fails_before_any_work(tmp_path):
    name = write_tokenizer(tmp_path / "chars.json").name
    with pytest.raises(RecipeError, match=r"'<eos>', which is not in the vocabulary.*</s>"):
        build(tmp_path, {"name": name, "eos": "<eos>"})
    assert not (tmp_path / "out" / "data").exists()


def test_an_unclear_eos_lists_the_candidates(tmp_path):
    path = write_tokenizer(tmp_path / "chars.json")
    path.write_text(path.read_text().replace("<pad>", "<eos>"))
    with pytest.raises(RecipeError, match="Candidates: </s>, <eos>"):
        build(tmp_path, path.name)


@pytest.mark.parametrize("content", [None, b"", b"{}", b"[1]", b"\xff\xfe", b'{"model": {}}'])
def test_a_missing_or_broken_tokenizer_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "mine.json").write_bytes(content)
    with pytest.raises(RecipeError, match=r"mine\.json"):
        build(tmp_path, "mine.json")


@pytest.mark.parametrize("last", [2, 3, 70_000])
def test_a_vocabulary_with_a_gap_is_as_large_as_its_last_id(last):
    model = {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "b": last}, "unk_token": "?"}
    library = Library(json.dumps({"version": "1.0", "added_tokens": [], "model": model}).encode())
    assert (library.size, library.encode(["b"])[0].tolist()) == (last + 1, [last])
