"""Megatron, datatrove, OLMo-core and datasets give back our ids."""

import json
import os
import subprocess
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import pytest

import corpusops
from benchmarks.harness import peer_python
from tests.chat.chats import assistant, chat_recipe, records, user, write_chat_tokenizer
from tests.exports.corpora import (
    BLOCK,
    FORMATS,
    Corpus,
    build_chats,
    export,
    flat,
    learned,
    parts_of,
)
from tests.helpers import PAD, char_ids, write_shard, write_tokenizer
from tests.reader.corpora import build

pytestmark = pytest.mark.ci

each_corpus = pytest.mark.parametrize("name", ["2 bytes", "4 bytes", "empty documents"])


def build_turns(folder):
    """Chats whose every turn ends in EOS, and one long text, in blocks of no power of two."""
    write_chat_tokenizer(folder / "model", eos_token="<|im_end|>")
    talks = [[user("Q" * n), assistant("z" * n)] * (n % 3 + 1) for n in range(1, 8)]
    write_shard(folder / "long.jsonl", [{"text": "abcdefg" * 40}])
    sources = {"chats": {"files": "in", "messages": "messages"}, "long": {"files": "long.jsonl"}}
    settings = {"blocks": {"size": 120}, "tokenizer": {"name": "model", "eos": "<|im_end|>"}}
    recipe = chat_recipe(folder, records(*talks), sources=sources, **settings)
    corpusops.build(recipe, 1)
    return corpusops.load(recipe)


@pytest.fixture(scope="module")
def read(narrow, wide, tmp_path_factory):
    """The readers take long to import, so one process opens every export."""
    folder = tmp_path_factory.mktemp("trainers")
    texts = ["", "abcdefghijk", "", "", "lmnop", "q" * 20, ""] * 20
    write_tokenizer(folder / "chars.json")
    hollow = build(folder, texts, size=BLOCK, tokenizer={"name": "chars.json", "eos": None})
    corpora = {
        "2 bytes": narrow,
        "4 bytes": wide,
        "empty documents": Corpus(hollow, {"train": [char_ids([one])[:-1] for one in texts]}),
    }
    results = {
        f"{format} {name}": export(corpus.data, format, folder / "to", file_bytes=1200)
        for format in FORMATS
        for name, corpus in corpora.items()
    }
    results["shuffled"] = export(narrow.data, "parquet", folder / "to", file_bytes=1200, shuffle=1)
    results["blended"] = export(narrow.data, "megatron", folder / "to", file_bytes=1600)
    chats = build_chats(folder / "chats")
    for format in ("olmo", "parquet"):
        results[f"{format} chats"] = export(chats, format, folder / "to", file_bytes=1200)
    turns = build_turns(folder / "turns")
    corpora["whole"], results["whole"] = turns, export(turns, "olmo", folder / "to", file_bytes=700)
    results["partial"] = export(narrow.data, "parquet", folder / "to", file_bytes=1000)
    Path(results["partial"].location, "train/part-00001.parquet").unlink()
    (folder / "results.json").write_bytes(msgspec.json.encode(results))
    env = {
        "HF_HOME": str(folder / "hf"),
        "HF_HUB_OFFLINE": "1",
        "OLMO_DISABLE_PER_RANK_TRITON_CACHE": "1",
    }
    script = Path(__file__).with_name("trainers.py")
    command = [peer_python("trainers"), script, "results.json", "found.json"]
    subprocess.run(command, cwd=folder, env=os.environ | env, check=True)
    return corpora, results, json.loads((folder / "found.json").read_text())


def opened(read, format, name):
    """The documents of each part of `train`, and what the trainer's reader made of them."""
    corpora, results, found = read
    parts = parts_of(results[f"{format} {name}"], "train", corpora[name].data.dtype)
    assert len(parts) > 1
    documents = corpora[name].documents["train"]
    assert flat(parts) == [one for one in documents if one or format == "megatron"]
    assert (max(flat(flat(parts))) >= 2**16) == (name == "4 bytes")
    return parts, found[f"{format} {name}"]


def windows(ids, size, step):
    return [ids[at : at + size] for at in range(0, len(ids) - size + 1, step)]


@each_corpus
def test_megatron_reads_documents_and_windows_that_overlap_by_one(read, name):
    for part, found in zip(*opened(read, "megatron", name), strict=True):
        assert found["documents"] == part
        assert sorted(found["order"]) == list(range(len(part)))
        stream = flat(part[at] for at in found["order"])
        assert found["windows"] == windows(stream, BLOCK + 1, BLOCK)


def test_megatron_blends_three_parts_by_their_sizes_for_more_than_one_epoch(read):
    _, results, found = read
    sizes = [len(flat(part)) for part in parts_of(results["blended"], "train")]
    assert len(sizes) == 3
    assert len(found["blended"]) >= 1000 > 5 * sum(sizes) / BLOCK
    for part, size in enumerate(sizes):
        assert found["blended"].count(part) == pytest.approx(1000 * size / sum(sizes), abs=2)


@each_corpus
def test_datatrove_reads_windows_and_finds_where_documents_start(read, name):
    parts, found = opened(read, "datatrove", name)
    size = BLOCK + 1
    assert found["input_ids"] == flat(windows(flat(part), size, size) for part in parts)
    counted = flat(windows(flat(range(len(one)) for one in part), size, size) for part in parts)
    assert found["positions"] == [[min(n, at) for at, n in enumerate(one)] for one in counted]


@each_corpus
def test_olmo_reads_windows_and_document_spans(read, name):
    parts, found = opened(read, "olmo", name)
    assert found["windows"] == flat(windows(flat(part), BLOCK, BLOCK) for part in parts)
    edges = [[0, *accumulate(map(len, part))] for part in parts]
    assert found["spans"] == [list(map(list, pairwise(one))) for one in edges]


@each_corpus
def test_datasets_loads_the_folder(read, name):
    corpora, _, found = read
    corpus = corpora[name]
    assert found[f"parquet {name}"] == {
        one: corpus.rows("parquet", one) for one in corpus.documents
    }


def test_olmo_and_datasets_read_the_loss_mask(read):
    _, results, found = read
    masks = [flat(map(learned, part)) for part in parts_of(results["olmo chats"], "train")]
    assert found["olmo chats"]["masks"] == flat(windows(mask, 128, 128) for mask in masks)
    labels = flat(found["parquet chats"]["labels"])
    assert sum(one != -100 for one in labels) == sum(flat(masks)) < len(labels)


def test_olmos_packed_and_padded_readers_keep_each_conversation_whole(read):
    data, found = read[0]["whole"], read[2]["whole"]
    (batch,) = data.document_batches("train")
    edges = pairwise([0, *accumulate(batch.lengths.tolist())])
    *chats, text = [(batch.tokens[a:b].tolist(), batch.mask[a:b].tolist()) for a, b in edges]
    eos, pad = data.manifest.tokenizer.eos, data.manifest.tokenizer.pad
    assert len(chats) == 7
    assert all(ids.count(eos) >= 2 for ids, _ in chats)

    def pieces(examples):
        return sorted(
            (one["input_ids"][a:b], one["label_mask"][a:b])
            for one in examples
            for a, b in pairwise([0, *accumulate(one["doc_lens"])])
            if set(one["input_ids"][a:b]) != {pad}
        )

    divided = [(text[0][at : at + 128], text[1][at : at + 128]) for at in (0, 128, 256)]
    assert pieces(found["packed"]) == sorted(chats + divided)
    assert len(found["packed"]) < len(chats + divided)
    assert found["padded"] == [
        {"input_ids": (ids + [pad] * 120)[:120], "label_mask": (mask + [False] * 120)[:120]}
        for ids, mask in [*chats, text]
    ]
    assert not any(one in chats for one in pieces(found["scanned packed"]))
    assert len(found["scanned padded"]) > 2 * len(chats)
    assert read[2]["olmo 2 bytes"]["default"] == "NumpyFSLDatasetConfig"


def test_datasets_does_not_take_one_export_for_another_in_its_cache(read):
    _, results, found = read
    assert found["shuffled"]["train"] == flat(parts_of(results["shuffled"], "train"))
    assert found["shuffled"] != found["parquet 2 bytes"]


def test_datasets_refuses_a_folder_that_lacks_a_file(read):
    assert "train/part-00001.parquet" in read[2]["partial"]


AS_NANOTRON_DOES = """
import glob, json, sys, transformers, yaml
settings = yaml.safe_load(sys.argv[1])
dataset = settings["data_stages"][0]["data"]["dataset"]
first = open(glob.glob(dataset["dataset_folder"][0] + "/*.metadata")[0]).readline()
name, size = first.split("|")
assert name == dataset["tokenizer_name"] == settings["tokenizer"]["tokenizer_name_or_path"]
assert int(size) == dataset["token_size_in_bytes"]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
assert len(tokenizer) == dataset["vocab_size"]
print(json.dumps([tokenizer.eos_token_id, tokenizer("abc")["input_ids"]]))
"""


def test_transformers_loads_the_exports_tokenizer_with_the_recipes_eos(tmp_path):
    write_tokenizer(tmp_path / "chars.json")
    data = build(tmp_path, ["abc"], tokenizer={"name": "chars.json", "eos": "<pad>"})
    lines = export(data, "datatrove", tmp_path / "to").configuration
    command = [peer_python("transformers"), "-c", AS_NANOTRON_DOES, lines]
    found = subprocess.check_output(command, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert json.loads(found) == [PAD, char_ids(["abc"])[:-1]]
