"""The block browser."""

from itertools import permutations

import pytest

import corpusops
from corpusops.report import block
from corpusops.report.block import block_page
from corpusops.store.catalog import open_manifest
from tests.helpers import make_records, run_cli, write_recipe, write_shard
from tests.report.pages import HOSTILE, HOSTILE_NAME, Page


def built(folder, records, name="a.jsonl", **settings):
    write_shard(folder / "in" / name, records)
    corpusops.build(recipe := write_recipe(folder, **settings), workers=1)
    return open_manifest(recipe)


def texts(page):
    return [one.text or "" for one in page.all("div[@class='text']/span")]


@pytest.mark.parametrize("mode", ["none", "complete", "eos", "best_fit"])
def test_the_blocks_hold_each_document_whole_under_its_own_line_and_id(tmp_path, mode):
    records = make_records(12)
    store, manifest = built(tmp_path, records, blocks={"size": 100, "mode": mode})
    seen, ends = {}, 0
    for number in range(manifest.splits["train"].num_examples):
        page = Page(block_page(store, manifest, number=number))
        places = zip(page.texts("dd[@class='line']"), page.texts("dd[@class='id']"), strict=True)
        for place, text in zip(places, texts(page), strict=True):
            seen.setdefault(place, []).append(text)
        ends += len(page.all("mark"))
    assert ends == len(seen) == len(records)
    for line, record in enumerate(records, 1):
        # Only best_fit may put a document's end before its start.
        parts = seen[str(line), record["id"]]
        assert record["text"] in map(
            "".join, permutations(parts) if mode == "best_fit" else [parts]
        )


def test_only_the_real_bos_and_eos_are_marked(tmp_path):
    tokenizer = {"name": "chars.json", "bos": "<pad>", "eos": "</s>"}
    write_recipe(tmp_path)
    store, manifest = built(
        tmp_path, [{"text": "a</s>b"}, {"text": "cdef"}], tokenizer=tokenizer, blocks={"size": 10}
    )
    first, second = (Page(block_page(store, manifest, number=number)) for number in (0, 1))
    assert (texts(first), first.texts("mark")) == (["a</s>b", "c"], ["<pad>", "</s>", "<pad>"])
    assert (texts(second), second.texts("mark")) == (["def"], ["</s>"])
    assert first.texts("p[@class='cut']") == ["… 4 more tokens in other blocks"]
    assert second.texts("p[@class='cut']") == ["… 2 tokens of this document in other blocks"]


def test_a_hostile_text_id_and_file_name_stay_text_on_a_page_and_in_a_terminal(tmp_path):
    record = {"text": f"{HOSTILE}\x1b[2J&amp;", "id": f"{HOSTILE}\u202e\x1b[2J"}
    store, manifest = built(tmp_path, [record], f"\x1b[2J{HOSTILE_NAME}")
    page = Page(block_page(store, manifest))
    assert texts(page) == [f"{HOSTILE}\\x1b[2J&amp;"]
    assert page.texts("dd[@class='id']") == [f"{HOSTILE}\\u202e\\x1b[2J"]
    assert page.texts("dd[@class='shard']") == [f"web/\\x1b[2J{HOSTILE_NAME}"]
    assert len(page.all("script")) == 1
    for command in ("show", "trace"):
        printed = run_cli(command, store.root, "--block", 0).stdout
        assert f"{HOSTILE}\\x1b[2J" in printed
        assert "\x1b" not in printed


def test_the_ends_of_a_split_and_an_empty_one(tmp_path):
    store, manifest = built(tmp_path, [{"text": "a" * 100}], splits={"never": 0, "train": 1})
    first, past = (Page(block_page(store, manifest, number=number)) for number in (0, 10**30))
    assert (first.text("previous"), first.text("next")) == (None, "Next")
    assert (past.text("previous"), past.text("next")) == ("Previous", None)
    assert past.texts("h1") == ["Block 1 of train"]
    assert "train has 2, numbered from 0" in past.text()
    assert "This split is empty." in Page(block_page(store, manifest, "never")).text()


def test_a_block_of_many_documents_has_pages_and_a_vast_one_is_not_decoded(tmp_path, monkeypatch):
    store, manifest = built(tmp_path, [{"text": "a"}] * 150, blocks={"size": 300})
    lines = Page(block_page(store, manifest, page=2)).texts("dd[@class='line']")
    assert lines == list(map(str, range(101, 151)))
    monkeypatch.setattr(block, "MAX_TOKENS", 299)
    page = Page(block_page(store, manifest))
    assert "too long for a page" in page.text()
    assert not page.all("article")
