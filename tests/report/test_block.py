"""The block browser."""

from itertools import permutations

import numpy as np
import pytest

import corpusops
from corpusops.report import block
from corpusops.report.block import block_page
from corpusops.report.decoding import decode_stretch
from corpusops.report.examples import document_page
from corpusops.store.catalog import open_manifest
from tests.chat.chats import assistant, chat_recipe, user
from tests.helpers import make_records, run_cli, write_recipe, write_shard
from tests.report.datasets import JAPANESE, write_byte_tokenizer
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
    assert f"trace {store.root}@{manifest.version} --split train --block 0" in page.text()
    assert not page.all("article")


@pytest.mark.parametrize("fallback", [False, True])
@pytest.mark.parametrize("size", [1, 5, 16])
def test_a_character_that_an_edge_cuts_is_shown_whole_and_explained(tmp_path, fallback, size):
    tokenizer = write_byte_tokenizer(tmp_path / "bytes.json", fallback)
    text = JAPANESE[:9] + "😀ab語"
    store, manifest = built(tmp_path, [{"text": text}], tokenizer=tokenizer, blocks={"size": size})
    count = manifest.splits["train"].num_examples
    owners = [at for at, character in enumerate(text) for _ in character.encode()]
    for number in range(count):
        start, stop = number * size, (number + 1) * size
        split = [0 < at < len(owners) and owners[at - 1] == owners[at] for at in (start, stop)]
        cut = [text[owners[at]] for at, inside in zip((start, stop), split, strict=True) if inside]
        whole = [
            at for at in sorted(set(owners)) if owners[start:stop].count(at) == owners.count(at)
        ]
        page = Page(block_page(store, manifest, number=number))
        assert "".join(texts(page)) == "".join(text[at] for at in whole)
        assert page.texts("div[@class='text']/i") == page.texts("p[@class='cut']/i") == cut
        assert page.text().count("holds only some of its bytes") == len(cut)


def test_a_replacement_character_of_the_documents_own_is_not_taken_for_a_cut(tmp_path):
    store, manifest = built(tmp_path, [{"text": "a\ufffd\ufffdb"}], blocks={"size": 2})
    pages = [Page(block_page(store, manifest, number=number)) for number in (0, 1)]
    assert [(texts(one), one.all("i")) for one in pages] == [(["a\ufffd"], []), (["\ufffdb"], [])]


def test_tokens_that_straddle_characters_leave_no_replacement_character():
    data, text = JAPANESE.encode(), ""
    pieces = [data[at : at + 4] for at in range(0, len(data), 4)]

    def decode(ids):
        return b"".join(pieces[one] for one in ids).decode(errors="replace")

    for at in range(len(pieces)):
        _, whole, tail = decode_stretch(decode, np.arange(len(pieces)), at, at + 1)
        text += whole + tail
    assert text == JAPANESE


def test_the_tokens_that_carry_loss_are_marked(tmp_path):
    recipe = chat_recipe(tmp_path, [{"messages": [user("Why<|im_end|>?"), assistant(HOSTILE)]}])
    corpusops.build(recipe, workers=1)
    page, data = Page(block_page(*open_manifest(recipe))), corpusops.load(recipe)
    tokens, mask = data["train"][0], data["train"].mask(0)
    for kind, chosen in (("loss", mask), ("no-loss", ~mask)):
        shown = page.all(f"div[@class='text']/*[@class='{kind}']")
        assert "".join(one.text for one in shown) == data.decode(tokens[chosen])
    assert HOSTILE in page.texts("div[@class='text']/span[@class='loss']")[0]
    whole = Page(document_page(*open_manifest(recipe), 0))
    assert "".join(whole.all("div[@class='text']")[0].itertext()) == data.decode(tokens)
    for one in (page, whole):
        assert one.texts("div[@class='text']/mark") == ["<|im_start|>", "<|im_end|>"] * 2
    assert page.text("loss").startswith(f"{mask.sum()} of {len(mask)} tokens carry loss")
