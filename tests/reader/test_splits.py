"""Split expressions, subsplits, and the metadata that datasets uses."""

import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusops
from corpusops.errors import UsageError
from corpusops.reader.expressions import parse, shares
from corpusops.reader.splits import Splits
from tests.reader.corpora import scattered

LENGTHS = {"train": 250, "test": 10}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return scattered(tmp_path_factory.mktemp("splits"), "complete", longest=12)[0]


@pytest.mark.parametrize(
    ("expression", "ranges"),
    [
        ("train[-50:]", [("train", 200, 250)]),
        ("train[-999:1_000]", [("train", 0, 250)]),
        ("train[25%:75%]", [("train", 62, 188)]),
        ("train[-10%:]", [("train", 225, 250)]),
        ("test[:-1%]+test[-1%:]", [("test", 0, 10), ("test", 10, 10)]),
        ("train[25%:75%](pct1_dropremainder)", [("train", 50, 150)]),
        ("train[9:3]", [("train", 9, 9)]),
        ("test + train[:5]+train[5:9]", [("test", 0, 10), ("train", 0, 5), ("train", 5, 9)]),
        ("all", [("train", 0, 250), ("test", 0, 10)]),
        ("all[-12:-1]", [("train", 248, 250), ("test", 0, 9)]),
    ],
)
def test_an_expression_selects_ranges(expression, ranges):
    assert parse(expression, LENGTHS) == ranges


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("tarin", "Did you mean 'train'"),
        ("", "not a split"),
        ("train+", "not a split"),
        ("train[5]", "not a split"),
        ("train[::2]", "not a split"),
        ("train[:1.5%]", "whole percent"),
        ("train[:" + "9" * 5000 + "]", "not a split"),
        ("train[5:10%]", "mixes"),
        ("train[:101%]", "between -100 and 100"),
        ("train[:10%](nearest)", "no rounding"),
        ("train[:10](closest)", "only a slice by percent"),
        ("test[:10%](pct1_dropremainder)", "needs 100 examples"),
        ("train[:10]+test+train[9:]", "examples 9 to 10 of train twice"),
        ("all+test", "twice"),
        (0, "Expected a split"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_expression_is_explained(expression, message):
    with pytest.raises(UsageError, match=message):
        parse(expression, LENGTHS)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**12), st.lists(st.integers(0, 1000), min_size=1, max_size=60).filter(any))
def test_shares_tile_the_whole_and_are_exact_to_one_example(total, weights):
    parts = shares(total, weights)
    assert [0, *(stop for _, stop in parts)] == [*(start for start, _ in parts), total]
    for (start, stop), weight in zip(parts, weights, strict=True):
        assert abs((stop - start) * sum(weights) - total * weight) < sum(weights)


def test_many_parts_and_small_weights_get_their_due():
    assert {stop - start for start, stop in shares(5100, [1] * 51)} == {100}
    assert shares(1000, [998, 1, 1]) == [(0, 998), (998, 999), (999, 1000)]


def test_subsplits_divide_the_blocks_in_order(data):
    blocks = data["test[:10]+train[:30]"]
    whole = [block.tolist() for block in blocks]
    for parts, lengths in [
        (blocks.subsplit(k=3), [13, 14, 13]),
        (blocks.subsplit(weighted=[0.5, 0, 0.25, 0.25]), [20, 0, 10, 10]),
    ]:
        assert list(map(len, parts)) == lengths
        assert [block.tolist() for part in parts for block in part] == whole
    middle = blocks.subsplit(percent=slice(12.5, -50))
    assert middle.expression == "test[5:10]+train[0:10]"
    for wrong in ({}, {"k": 0}, {"k": 2, "weighted": [1]}, {"weighted": []}, {"percent": 5}):
        with pytest.raises(UsageError):
            blocks.subsplit(**wrong)


def test_counts_and_file_instructions_need_no_data_file(data, tmp_path):
    shutil.copytree(data.store.root, tmp_path / "out", ignore=shutil.ignore_patterns("data"))
    splits = corpusops.load(tmp_path / "out").splits
    first, second, *_ = splits["train"].shard_lengths
    chosen = splits[f"train[2:{first + second + 1}]+test[:1]"]
    found = [(one.split, one.skip, one.take) for one in chosen.file_instructions]
    assert found == [("train", 2, first - 2), ("train", 0, second), ("train", 0, 1), ("test", 0, 1)]
    assert chosen.file_instructions[1].file == splits["train"].index_shards[1].pieces.path
    assert (chosen.num_examples, chosen.num_tokens) == (first + second, None)
    assert splits.total_num_examples == splits["all"].num_examples == len(data["all"])
    assert splits["all"].num_tokens == data["all"].sizes.sum() == splits["all"].num_bytes / 2
    assert (list(splits), "train" in splits, splits.get("other")) == (["train", "test"], True, None)


def test_metadata_comes_back_from_a_dict_and_from_a_card(data):
    assert Splits.from_dict(data.splits.to_dict()).to_dict() == data.splits.to_dict()
    card = Splits.from_yaml(f"---\n{data.splits.to_yaml()}---\n# Title\n\n`not: [yaml")
    assert card["all[:50%]"].num_examples == len(data["all[:50%]"])
    assert card["test"].num_bytes == data.splits["test"].num_bytes


def test_a_card_of_several_configs_needs_one_named():
    split = {"name": "train", "num_bytes": 12.5, "num_examples": 3}
    card = yaml.dump({"dataset_info": [{"config_name": one, "splits": [split]} for one in "ab"]})
    assert Splits.from_yaml(card, "b").total_num_examples == 3
    for text, message in [(card, "a, b"), ("# Title", "dataset_info"), ("{", "dataset_info")]:
        with pytest.raises(UsageError, match=message):
            Splits.from_yaml(text)
    with pytest.raises(UsageError, match="num_examples"):
        Splits.from_dict([{"name": "train"}])


@pytest.mark.ci
def test_datasets_reads_our_metadata_and_we_read_its(data):
    from datasets import SplitDict
    from datasets.info import DatasetInfosDict
    from huggingface_hub import DatasetCardData

    theirs = SplitDict.from_split_dict(data.splits.to_dict())
    assert theirs.total_num_examples == data.splits.total_num_examples
    for form in (theirs, theirs.to_split_dict()):
        assert Splits.from_dict(form).to_dict() == data.splits.to_dict()
    card = DatasetCardData(**yaml.safe_load(data.splits.to_yaml()))
    infos = DatasetInfosDict.from_dataset_card_data(card)
    assert infos["default"].splits["test"].num_examples == len(data["test"])
    infos.to_dataset_card_data(written := DatasetCardData())
    assert Splits.from_yaml(written.to_yaml()).to_yaml() == data.splits.to_yaml()
