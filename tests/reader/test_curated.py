"""Versions whose runs skip some documents and come back to others."""

from collections import Counter

import numpy as np
import pytest

import corpusops
from corpusops import Loader
from tests.helpers import char_ids, run_cli, write_recipe, write_shard
from tests.reader.corpora import MODES, check_tiling, documents_of, take, texts_of
from tests.storage.bucket import bucket_fixture  # noqa: F401

TEXTS = texts_of([3, 14, 8, 1, 11, 6, 9] * 6)
COPIES = [(0, 1, 3, 1, 0, 2, 2, 1)[at % 8] for at in range(len(TEXTS))]


def curated(folder, mode):
    records = [
        {"text": text, "times": COPIES[at], "url": f"site/{at}\n[0:1]"}
        for at, text in enumerate(TEXTS)
    ]
    write_shard(folder / "in/a.jsonl", records)
    source = {"files": "in", "columns": ["url"], "where": "times > 0", "repeat": "times"}
    layout = {"segment_bytes": 600, "index_documents": 20, "blocks": {"size": 16, "mode": mode}}
    corpusops.build(write_recipe(folder, sources={"web": source}, **layout), workers=1)
    return corpusops.load(folder / "out")


def check(data):
    table, documents = data.documents("train"), documents_of(data, "train", TEXTS)
    assert Counter(table["line"]) == +Counter(dict(enumerate(COPIES, 1)))
    assert not table["line"].is_monotonic_increasing
    check_tiling(data, "train", documents)
    tokens = [token for one in documents for token in one]
    for most in (20, 10**6):
        batches = data.document_batches("train", max_tokens=most)
        assert np.concatenate([one.tokens for one in batches]).tolist() == tokens
    (batch,) = data.ordered("train", 1, 10**6)
    assert batch.target.ravel().tolist() == tokens[1:]
    half = data.documents("train[50%:]")
    wanted = char_ids(TEXTS[line - 1] for line in half["line"])
    assert data.read_documents("train", half.index).tokens.tolist() == wanted
    rows = [row for one in take(Loader(data, 3, epochs=1), 99) for row in one["labels"]]
    assert Counter(one for row in rows for one in row if one != -100) == Counter(tokens)


@pytest.mark.parametrize("mode", MODES)
def test_every_copy_is_read_and_no_dropped_document(tmp_path, mode):
    check(curated(tmp_path, mode))


def test_a_bucket_gives_the_same(tmp_path, bucket):
    check(corpusops.load(bucket.put_folder(curated(tmp_path, "best_fit").store.root, "data")))


def test_a_trace_has_each_documents_copies_and_columns(tmp_path):
    data = curated(tmp_path, "eos")
    for one in Loader(data, 8).trace(range(3)):
        assert (one.copies, one.duplicates) == (COPIES[one.line - 1], 0)
        assert one.columns == {"url": f"site/{one.line - 1}\n[0:1]", "times": one.copies}
    lines = run_cli("trace", data.address, "--block", 1).stdout.splitlines()
    assert {"  copies: 3", "  url: site/2\\n[0:1]"} <= set(lines)
    answer = data.sql("select sum(copies) as n from documents")
    assert answer["n"].tolist() == [sum(COPIES)]


def test_a_trace_says_how_many_duplicates_a_document_stands_for(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", [{"text": text} for text in ("one", "two", "one", "one")])
    corpusops.build(write_recipe(tmp_path, curate={"dedup": "exact"}), workers=1)
    seen = Loader(corpusops.load(tmp_path / "out"), 1).trace(0)
    assert [(one.line, one.duplicates) for one in seen] == [(1, 2), (2, 0)]
    assert run_cli("trace", tmp_path / "out", "--block", 0).stdout.count("  duplicates: 2\n") == 1
