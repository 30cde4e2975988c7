"""A split's documents, as a table and in bulk."""

import numpy as np
import pandas as pd
import pytest

from corpusops.errors import UsageError
from corpusops.reader import document_frame
from corpusops.reader.index import tokens
from tests.helpers import char_ids, write_shard
from tests.reader.corpora import build, documents_of, scattered


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return scattered(tmp_path_factory.mktemp("documents"), "best_fit")


def test_the_table_has_every_document_once_and_in_source_order(built):
    data, texts = built
    table = data.documents("all")
    assert list(table) == ["source", "shard", "line", "offset", "id", "num_tokens"]
    assert data.documents("train")["line"].is_monotonic_increasing
    table = table.sort_values("line")
    assert table["id"].tolist() == [f"d{at}" for at in range(len(texts))]
    assert table["num_tokens"].tolist() == [len(text) + 1 for text in texts]


def test_a_slice_has_the_documents_of_its_blocks(built):
    data, _ = built
    blocks = data["train[2:9]+train[9:12]"]
    lines = [one.line for at in range(len(blocks)) for one in blocks.trace(at)]
    assert data.documents("train[2:9]+train[9:12]")["line"].tolist() == list(dict.fromkeys(lines))


@pytest.mark.parametrize("waste", [0, 50, 10**6])
def test_any_documents_are_read_in_the_order_given(built, monkeypatch, waste):
    monkeypatch.setattr(tokens, "WASTE", waste)
    data, texts = built
    numbers = np.random.default_rng(0).integers(data.splits["train"].num_documents, size=90)
    batch = data.read_documents("train", numbers)
    lines = data.documents("train")["line"].to_numpy()[numbers]
    assert batch.provenance.line.tolist() == lines.tolist()
    assert batch.tokens.tolist() == char_ids(texts[line - 1] for line in lines)
    assert batch.lengths.tolist() == batch.provenance.num_tokens.tolist()


def test_batches_cover_a_range_within_their_limit(built):
    data, texts = built
    batches = list(data.document_batches("train", 5, 100, max_tokens=35))
    assert all(len(one.tokens) <= 35 or len(one.lengths) == 1 for one in batches)
    assert np.concatenate([one.numbers for one in batches]).tolist() == list(range(5, 100))
    wanted = np.concatenate(documents_of(data, "train", texts)[5:100])
    assert np.array_equal(np.concatenate([one.tokens for one in batches]), wanted)


def test_mistakes_are_named(built):
    data, _ = built
    with pytest.raises(UsageError, match="no document 9999"):
        data.read_documents("train", [0, 9999])
    with pytest.raises(UsageError, match="Did you mean 'train'"):
        data.read_documents("trian", [0])
    with pytest.raises(UsageError, match="-100 is not a token"):
        data.decode([5, -100])


@pytest.mark.parametrize(
    "split", ["train[50%:]", "train[9:]+train[:3]", "test[3:9]+train[-4:]", "all", "train[:0]"]
)
def test_the_tables_index_reads_the_documents_of_its_rows(built, split):
    data, texts = built
    table = data.documents(split).sort_values("num_tokens")
    assert table.index.is_unique
    batch = data.read_documents(split, table.index)
    assert batch.tokens.tolist() == char_ids(texts[line - 1] for line in table["line"])
    assert batch.provenance.id.tolist() == table["id"].tolist()


def test_a_document_has_the_same_number_in_a_slice_as_in_its_split(built):
    data, _ = built
    half = data.documents("train[50%:]")
    assert half.equals(data.documents("train").loc[half.index])
    assert data.read_documents("train", half.index).provenance.line.tolist() == list(half["line"])


@pytest.mark.parametrize("ids", ["id", None])
def test_a_table_of_shared_chunks_equals_a_plain_one(tmp_path, monkeypatch, ids):
    monkeypatch.setattr(document_frame, "STRETCH", 50)
    monkeypatch.setattr(document_frame, "CHUNK", 4)
    write_shard(tmp_path / "in/b.jsonl", [{"text": "no id"}] * 41)
    data = build(tmp_path, ["some"] * 70, sources={"web": {"files": "in", "id": ids}})
    plain = pd.DataFrame(data.provenance("train", range(111))._asdict())
    pd.testing.assert_frame_equal(data.documents("train"), plain)
