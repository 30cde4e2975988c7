"""The outputs of fairseq, datasets and Transformer-XL, through real builds.

Each line in expected/ was computed by running the original: fairseq's TokenBlockDataset, the split
expressions of datasets 5.2, and Transformer-XL's ordered iterator as dynamic pooling uses it.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import write_tokenizer
from tests.reader.corpora import build

EXPECTED = Path(__file__).with_name("expected")
# Ids 0 to 2 are special, so the character of id k is ALPHABET[k - 3].
ALPHABET = [chr(0x4E00 + at) for at in range(400)]


def cases(name):
    return [json.loads(line) for line in (EXPECTED / name).read_text().splitlines()]


@pytest.mark.parametrize("case", cases("token_blocks.jsonl"))
def test_blocks_equal_fairseqs(tmp_path, case):
    write_tokenizer(tmp_path / "chars.json", ALPHABET)
    texts = ["".join(ALPHABET[one - 3] for one in ids[:-1]) for ids in case["sequences"]]
    data = build(tmp_path, texts, case["mode"], case["block_size"], segment_bytes=200)
    blocks = data["train"]
    numbers = range(len(blocks))
    assert [blocks[at].tolist() for at in numbers] == case["target"]
    assert blocks.sizes.tolist() == [stop - start for start, stop in case["slices"]]
    for place, name in enumerate(["source", "target", "past_target"]):
        assert [blocks.targets(at)[place].tolist() for at in numbers] == case[name]
    traces = [blocks.trace(at) for at in numbers]
    places = [[one[0].document, one[0].skipped, one[-1].document] for one in traces]
    assert places == case["block_to_sequence"]


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    """Datasets whose splits have given numbers of blocks of one token."""
    built = {}

    def dataset(lengths):
        if (key := str(lengths)) not in built:
            folder = tmp_path_factory.mktemp("sized")
            for name, length in lengths.items():
                (folder / f"{name}.txt").write_text(("abcdefg" * length)[:length])
            sources = {name: {"files": f"{name}.txt", "split": name} for name in lengths}
            tokenizer = {"name": str(write_tokenizer(folder / "chars.json")), "eos": None}
            built[key] = build(folder, [], size=1, sources=sources, tokenizer=tokenizer)
        return built[key]

    return dataset


@pytest.mark.parametrize("case", cases("split_expressions.jsonl"))
def test_expressions_equal_those_of_datasets(sized, case):
    data = sized(case["lengths"])
    blocks, info = data[case["expression"]], data.splits[case["expression"]]
    assert list(map(list, blocks.ranges)) == case["ranges"]
    filled = [[name, start, stop] for name, start, stop in case["ranges"] if stop > start]
    assert [[one.split, one.skip, one.skip + one.take] for one in info.file_instructions] == filled
    text = "".join("abcdefg"[at % 7] for _, start, stop in filled for at in range(start, stop))
    assert data.decode(blocks.read(np.arange(len(blocks))).tokens) == text
    assert info.num_examples == len(text)


@pytest.mark.parametrize("case", cases("ordered_batches.jsonl"))
def test_ordered_batches_equal_transformer_xls(tmp_path, monkeypatch, case):
    monkeypatch.chdir(EXPECTED)
    tokenizer = {"name": str(write_tokenizer(tmp_path / "chars.json")), "eos": None}
    data = build(tmp_path, [case["text"]], tokenizer=tokenizer)
    options = {name: value for name, value in case.items() if name not in ("text", "batches")}
    batches = data.ordered("train", **options)
    assert len(batches) == len(case["batches"])
    assert case["batches"] == [
        {
            "data": [data.decode(row) for row in tokens.T],
            "target": [data.decode(row) for row in target.T],
            "boundaries": None
            if marks is None
            else ["".join(map(str, row * 1)) for row in marks.T],
        }
        for tokens, target, marks in batches
    ]
