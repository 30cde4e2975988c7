"""A built split, read back as documents."""

import pandas as pd
import pytest

import corpusops
from corpusops import DocumentDataset
from corpusops.errors import UsageError
from tests.chat.chats import chat_recipe
from tests.helpers import make_records, write_recipe, write_shard, write_tokenizer
from tests.storage.bucket import bucket_fixture  # noqa: F401

RECORDS = [*make_records(80), {"id": "special", "text": " a </s> b\n"}]
TEXTS = {record["id"]: record["text"] for record in RECORDS}


def built(folder, **settings):
    write_shard(folder / "in/a.jsonl.zst", RECORDS[:30])
    write_shard(folder / "in/b.jsonl", RECORDS[30:])
    recipe = write_recipe(folder, segment_bytes=2000, index_documents=20, **settings)
    corpusops.build(recipe, workers=1)
    return recipe


@pytest.mark.parametrize("special", [{}, {"bos": "<pad>"}, {"eos": None}])
def test_each_split_has_its_texts_and_their_origins(tmp_path, special):
    tokenizer = {"name": str(write_tokenizer(tmp_path / "chars.json")), **special}
    data = corpusops.load(built(tmp_path, tokenizer=tokenizer, splits={"train": 2, "test": 1}))
    seen = {}
    for split in ("train", "test"):
        dataset = DocumentDataset.read_split(data, split, blocksize=1500)
        frame, origins = dataset.to_pandas(), data.documents(split)
        assert dataset.df.npartitions > 1
        assert frame.dtypes.equals(dataset.df.dtypes)
        pd.testing.assert_frame_equal(frame[list(origins)], origins, check_dtype=False)
        seen |= dict(zip(frame.id, frame.text, strict=True))
    assert seen == TEXTS


def test_a_chat_is_whole_beside_plain_documents_that_lose_their_bos_and_eos(tmp_path):
    write_shard(tmp_path / "plain.jsonl", [{"text": "plain"}])
    chats = {"files": "in", "prompt": "q", "response": "a"}
    settings = {"tokenizer": {"name": "model", "bos": "<pad>", "eos": "</s>"}}
    settings["sources"] = {"chats": chats, "web": {"files": "plain.jsonl"}}
    corpusops.build(chat_recipe(tmp_path, [{"q": "hi", "a": "yes"}], **settings), 1)
    chat = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\nyes<|im_end|>\n"
    assert list(DocumentDataset.read_split(tmp_path / "out").to_pandas().text) == [chat, "plain"]


def test_a_query_without_the_text_reads_no_tokens(tmp_path):
    data = corpusops.load(built(tmp_path))
    for place in data.segments:
        (tmp_path / "out" / place.segment.tokens.path).unlink()
    dataset = DocumentDataset.read_split(tmp_path / "out")
    assert dataset.df.num_tokens.sum().compute() == data.splits["train"].num_tokens
    assert len(dataset) == len(RECORDS)


def test_a_split_in_a_bucket_is_read(tmp_path, bucket):
    built(tmp_path)
    dataset = DocumentDataset.read_split(bucket.put_folder(tmp_path / "out", "v"), columns=["text"])
    assert dataset.to_pandas().to_dict("list") == {"text": list(TEXTS.values())}
    dataset.df = dataset.df[dataset.df.text.str.contains("</s>")]
    assert len(dataset) == 1


def test_an_empty_split_and_wrong_names(tmp_path):
    recipe = built(tmp_path, splits={"train": 1, "test": 1e-9})
    assert DocumentDataset.read_split(recipe, "test").to_pandas().shape == (0, 7)
    with pytest.raises(UsageError, match="Did you mean 'train'"):
        DocumentDataset.read_split(recipe, "trian")
    with pytest.raises(UsageError, match="Did you mean 'text'"):
        DocumentDataset.read_split(recipe, columns=["txt"])


def test_one_column_may_be_named_alone(tmp_path):
    frame = DocumentDataset.read_split(built(tmp_path), columns="text").to_pandas()
    assert frame.to_dict("list") == {"text": list(TEXTS.values())}
