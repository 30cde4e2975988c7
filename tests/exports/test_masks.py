"""A chat dataset's loss mask reaches the formats that hold one. The others refuse it."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import UsageError
from corpusops.stages.export import rows
from tests.exports.corpora import build_chats, contents, export, flat, learned, parts_of


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return build_chats(tmp_path_factory.mktemp("chats"))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(rows, "LOOK_UPS", 3)
    monkeypatch.setattr(rows, "WINDOW_BYTES", 600)


@pytest.mark.parametrize("shuffle", [None, 1])
@pytest.mark.parametrize("remote", [False, True])
def test_olmo_has_a_mask_beside_each_file_of_ids(data, tmp_path, bucket, shuffle, remote):
    place = bucket.put_folder(data.store.root, "data") if remote else data
    result = export(place, "olmo", tmp_path, file_bytes=600, shuffle=shuffle)
    parts, masks = parts_of(result, "train"), sorted(Path(result.location).glob("train/*.mask"))
    assert len(parts) > 1
    for part, path in zip(parts, masks, strict=True):
        assert np.fromfile(path, np.bool_).tolist() == flat(map(learned, part))
        assert str(path) in result.configuration


@pytest.mark.parametrize("shuffle", [None, 1])
def test_parquet_has_the_loaders_labels(data, tmp_path, shuffle):
    result = export(data, "parquet", tmp_path, file_bytes=600, shuffle=shuffle)
    found = pq.read_table(Path(result.location, "train")).to_pylist()
    batches = corpusops.Loader(data["train"], 1, shuffle=False, epochs=1)
    wanted = [
        (block.tolist(), batch["labels"][0, : len(block)].tolist())
        for block, batch in zip(data["train"], batches, strict=True)
    ]
    assert sorted((one["input_ids"], one["labels"]) for one in found) == sorted(wanted)
    assert any(-100 in labels for _, labels in wanted)


@pytest.mark.parametrize("format", ["megatron", "datatrove"])
def test_a_format_with_no_mask_takes_chat_only_with_loss_on_all(data, tmp_path, format):
    with pytest.raises(UsageError, match=r"no loss mask.*`loss: all`"):
        export(data, format, tmp_path / "to")
    assert not (tmp_path / "to").exists()
    assert export(data, format, tmp_path / "to", splits=["test"]).splits["test"].rows == 2
    assert export(build_chats(tmp_path, loss="all"), format, tmp_path / "to").splits["train"].rows


def test_a_recipe_that_asks_for_such_an_export_is_refused_before_any_work(tmp_path):
    with pytest.raises(UsageError, match="no loss mask"):
        build_chats(tmp_path, exports={"megatron": "to"})
    assert not contents(tmp_path / "out")


def test_a_plain_dataset_gets_no_mask(narrow, tmp_path):
    assert "label_mask_paths" not in export(narrow.data, "olmo", tmp_path).configuration
    folder = Path(export(narrow.data, "parquet", tmp_path).location)
    assert pq.read_table(folder / "train").column_names == ["input_ids"]
    assert not list(tmp_path.rglob("*.mask"))
