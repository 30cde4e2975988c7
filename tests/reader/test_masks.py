"""The loss mask, by every way of reading. Here a token carries loss where its id is odd."""

import numpy as np
import pytest
from msgspec.structs import replace

import corpusops
from corpusops import Loader
from corpusops.errors import UsageError
from corpusops.reader.dataset import Dataset
from tests.chat.chats import assistant, chat_recipe, records, user
from tests.helpers import run_cli
from tests.reader.corpora import MODES, scattered
from tests.storage.bucket import bucket_fixture  # noqa: F401


def masked(data):
    """The same version with a mask for two of every three segments, and the lines of the rest."""
    segments, plain = [], set()
    for number, place in enumerate(data.segments):
        if number % 3:
            tokens = np.frombuffer(data.store.load(place.segment.tokens), data.dtype)
            mask = data.store.put("tokens", (tokens % 2).astype(np.uint8).tobytes())
            place = replace(place, segment=replace(place.segment, mask=mask))
        else:
            plain |= set(range(place.first_line, place.first_line + place.segment.lines))
        segments.append(place)
    found = Dataset(data.store, replace(data.manifest, features=["loss_mask"]))
    found.segments = segments
    return found, plain


def wanted_mask(blocks, at, plain):
    mask = blocks[at] % 2 == 1
    for one in blocks.trace(at):
        mask[one.start : one.stop] |= one.line in plain
    return mask.tolist()


def check(data, plain):
    blocks = data["test+train[:9]"]
    wanted = [wanted_mask(blocks, at, plain) for at in range(len(blocks))]
    assert [blocks.mask(at).tolist() for at in range(len(blocks))] == wanted
    order = np.random.default_rng(0).permutation(len(blocks))
    for sweep in (False, True):
        found = blocks.read(order, sweep=sweep).mask
        assert found.tolist() == [one for at in order for one in wanted[at]]
    for batch in (*data.document_batches("test"), data.read_documents("all", [49, 0, 48, 20])):
        whole = np.isin(batch.provenance.line, list(plain)).repeat(batch.lengths)
        assert batch.mask.tolist() == ((batch.tokens % 2 == 1) | whole).tolist()
    loader = Loader(blocks, 4, epochs=1)
    labels, seen = [one["labels"] for one in loader], loader.trace(range(len(loader)))
    for one in seen:
        row = np.where(wanted[one.block], blocks[one.block], -100).tolist()
        assert labels[one.step][one.row].tolist() == row + [-100] * (16 - len(row))
        flags = [some.loss for some in one.passages for _ in range(some.start, some.stop)]
        assert flags == wanted[one.block][one.start : one.stop]
        assert "".join(some.text for some in one.passages) == one.text


@pytest.mark.parametrize("mode", MODES)
def test_the_mask_goes_with_its_tokens(tmp_path, mode):
    check(*masked(scattered(tmp_path, mode, count=50, longest=15)[0]))


def test_a_bucket_gives_the_mask_too(tmp_path, bucket):
    local, _ = scattered(tmp_path, "best_fit", count=50, longest=15)
    check(*masked(corpusops.load(bucket.put_folder(local.store.root, "data"))))


def test_a_conversations_labels_and_trace_mark_the_assistants_words(tmp_path):
    corpusops.build(chat_recipe(tmp_path, records([user("Hi"), assistant("Hello")])), 1)
    data = corpusops.load(tmp_path / "out")
    labels = next(iter(Loader(data, 1)))["labels"]
    assert data.decode(labels[labels != -100]) == "Hello<|im_end|>\n"
    lines = run_cli("trace", data.address, "--block", 0).stdout.splitlines()
    assert [line for line in lines if line.startswith("  +")] == ["  + Hello<|im_end|>", "  + "]
    assert "7 carry loss" in lines[2]


def test_ordered_batches_do_not_drop_a_mask_in_silence(tmp_path):
    with pytest.raises(UsageError, match="`loss: all`"):
        masked(scattered(tmp_path, count=50)[0])[0].ordered("train", 2, 8)


def test_plain_text_has_no_mask_and_carries_loss_throughout_a_mixture(tmp_path):
    data, _ = scattered(tmp_path, count=50)
    blocks, (other, plain) = data["train[:8]"], masked(data)
    assert blocks.read([0]).mask is data.read_documents("train", [0]).mask is None
    assert blocks.mask(0).tolist() == [True] * 16
    assert Loader(blocks, 1).trace(0)[0].passages is None
    mixture = Loader([(blocks, 1), (other["train[8:16]"], 1)], 16, shuffle=False)
    learnt = (next(iter(mixture))["labels"] != -100).tolist()
    assert learnt[::2] == [[True] * 16] * 8
    assert learnt[1::2] == [wanted_mask(blocks.dataset["train"], at, plain) for at in range(8, 16)]
