"""The Loader's batches, and resuming them."""

import json
import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import corpusops
from corpusops import Loader
from corpusops.errors import UsageError
from corpusops.reader.loader import loader as loader_module
from tests.helpers import EOS, PAD, char_ids, write_tokenizer
from tests.reader.corpora import build, scattered, take, texts_of


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    return scattered(tmp_path_factory.mktemp("web"), "best_fit", count=60)[0]


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return build(tmp_path_factory.mktemp("code"), texts_of([20] * 10, seed=5), size=16)


def joined(ranks):
    """Each step's global batch, out of all ranks' batches."""
    return [
        {key: [row for own in step for row in own[key]] for key in step[0]}
        for step in zip(*ranks, strict=True)
    ]


def blocks_in(batches):
    rows = (row for batch in batches for row in batch["labels"])
    return [[label for label in row if label != -100] for row in rows]


def test_a_batch_has_padded_ids_masked_labels_and_positions(tmp_path):
    data = build(tmp_path, ["ab", "c", "defg"], "complete", size=6)
    (batch,) = Loader(data, 3, shuffle=False, epochs=1)
    first, second = char_ids(["ab", "c"]), char_ids(["defg"])
    assert {value.dtype for value in batch.values()} == {np.dtype(np.int64)}
    assert {key: value.tolist() for key, value in batch.items()} == {
        "input_ids": [[*first, PAD], [*second, PAD], [PAD] * 6],
        "labels": [[*first, -100], [*second, -100], [-100] * 6],
        "position_ids": [[0, 1, 2, 0, 1, 0], [0, 1, 2, 3, 4, 0], [0] * 6],
    }


def test_eos_keeps_its_label_where_it_is_also_the_pad(tmp_path):
    tokenizer = {"name": str(write_tokenizer(tmp_path / "t.json")), "pad": "</s>"}
    (batch,) = take(Loader(build(tmp_path, [""], size=3, tokenizer=tokenizer), 1), 1)
    assert (batch["input_ids"], batch["labels"]) == ([[EOS] * 3], [[EOS, -100, -100]])


def test_changing_the_ids_leaves_the_labels(code):
    batch = next(iter(Loader(code["train[:4]"], 2)))
    batch["input_ids"][:] = -1
    assert batch["labels"].min() >= 0


def test_each_epoch_has_every_block_once_in_a_new_order(web):
    blocks = web["train[3:]+test"]
    seen, count = blocks_in(take(Loader(blocks, 2), len(blocks))), len(blocks)
    stored = [block.tolist() for block in blocks]
    assert sorted(seen[:count]) == sorted(seen[count:]) == sorted(stored)
    assert stored != seen[:count] != seen[count:]
    assert blocks_in(take(Loader(blocks, 2, seed=1), 5)) != seen[:10]


@pytest.mark.parametrize("mixture", [False, True])
@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_resuming_at_every_step_repeats_the_unbroken_run(
    web, code, monkeypatch, mixture, world_size
):
    monkeypatch.setattr(loader_module, "LOCAL_TOKENS", 16 * 24)
    data = [(web["train"], 0.7), (code, 0.3)] if mixture else web["train"]
    unbroken, cursors, batches = Loader(data, 8, seed=3), [], []
    for _ in range(16):
        cursors.append(json.dumps(unbroken.state_dict()))
        batches += take(unbroken, 1)
    assert batches == take(Loader(data, 8, seed=3), 16)
    assert len(web["train"]) < 16 * 8 * 0.7
    for step, cursor in enumerate(cursors):
        ranks = [Loader(data, 8, 3, rank, world_size) for rank in range(world_size)]
        for loader in ranks:
            loader.load_state_dict(json.loads(cursor))
        assert joined([take(loader, 16 - step) for loader in ranks]) == batches[step:]
        assert all(loader.state_dict() == unbroken.state_dict() for loader in ranks)


def test_a_far_cursor_replays_nothing(code):
    loader = Loader(code, 4)
    loader.load_state_dict(loader.state_dict() | {"step": 10**15, "sample": 4 * 10**15})
    assert blocks_in(take(loader, 1))[0] == code["train"][loader.trace(10**15)[0].block].tolist()


def test_another_batch_size_goes_on_from_the_same_sample(web):
    small, large, again = Loader(web, 2), Loader(web, 5), Loader(web, 5)
    seen = take(small, 3)
    large.load_state_dict(small.state_dict())
    seen += take(large, 2)
    again.load_state_dict(large.state_dict())
    assert blocks_in(seen + take(again, 1)) == blocks_in(take(Loader(web, 21), 1))
    assert again.trace(3)[0].block == Loader(web, 1).trace(6)[0].block
    with pytest.raises(UsageError, match="batch size changed at step 3"):
        again.trace(2)


def test_loading_a_cursor_moves_a_loop_that_is_under_way(web):
    loader = Loader(web, 2)
    cursor, batches = loader.state_dict(), iter(loader)
    first = take(batches, 3)
    loader.load_state_dict(cursor)
    assert take(batches, 3) == first


def test_a_cursor_on_other_data_is_refused_with_the_line_that_opens_the_right_one(tmp_path):
    old = Loader(build(tmp_path, texts_of([30] * 5))["train[:50%]"], 2)
    take(old, 3)
    newer = Loader(build(tmp_path, texts_of([30] * 6))["train[:50%]"], 2)
    with pytest.raises(UsageError, match="To resume, open") as refusal:
        newer.load_state_dict(old.state_dict())
    resumed = Loader(eval(str(refusal.value).splitlines()[-1]), 2)
    resumed.load_state_dict(old.state_dict())
    assert take(resumed, 2) == take(old, 2)


def test_a_cursor_of_another_split_seed_or_weight_is_refused(web, code):
    for saved, other, message in [
        (Loader(web["train"], 2), Loader(web["test"], 2), r"\['train'\]"),
        (Loader(web, 2, seed=5), Loader(web, 2), "with seed=5"),
        (Loader(web, 2, shuffle=False), Loader(web, 2), "shuffle=False"),
        (Loader([(web, 1), (code, 2)], 2), Loader([(web, 1), (code, 3)], 2), "# weight 2.0"),
    ]:
        with pytest.raises(UsageError, match=message):
            other.load_state_dict(saved.state_dict())
    for wrong in ({}, None, Loader(web, 2).state_dict() | {"step": 4}):
        with pytest.raises(UsageError, match="state_dict"):
            Loader(web, 2).load_state_dict(wrong)


def test_a_cursor_resumes_on_a_copy_and_on_another_spelling(web, tmp_path):
    saved = Loader(web["train"], 2)
    take(saved, 2)
    copy = corpusops.load(shutil.copytree(web.store.root, tmp_path / "copy"))
    resumed = Loader(copy["train[:5]+train[5:]"], 2)
    resumed.load_state_dict(saved.state_dict())
    assert take(resumed, 2) == take(saved, 2)


@pytest.mark.parametrize("world_size", [1, 4])
def test_evaluation_takes_every_block_exactly_once_each_time(web, world_size):
    blocks = web["train[:17]"]
    ranks = [
        Loader(blocks, 8, 0, at, world_size, shuffle=False, epochs=1) for at in range(world_size)
    ]
    for steps in (99, 3, 99):
        batches = joined([take(loader, steps) for loader in ranks])
        assert len(batches) == len(ranks[0]) == 3
        assert blocks_in(batches) == [block.tolist() for block in blocks] + [[]] * 7
    finished = Loader(blocks, 8, shuffle=False, epochs=1)
    finished.load_state_dict(ranks[0].state_dict())
    assert list(finished) == []


@pytest.mark.parametrize("epochs", [2, None])
def test_a_finished_run_that_resumes_with_more_epochs_skips_no_block(web, epochs):
    blocks = web["train[:17]"]
    first, longer, again = (Loader(blocks, 8, epochs=one) for one in (1, epochs, epochs))
    seen = take(first, 99)
    longer.load_state_dict(first.state_dict())
    seen += take(longer, 1)
    again.load_state_dict(longer.state_dict())
    seen += take(again, 2)
    assert [*filter(None, blocks_in(seen))][:34] == blocks_in(take(Loader(blocks, 34), 1))
    assert again.trace(3)[0].block == Loader(blocks, 1).trace(17)[0].block


def test_a_rank_with_no_block_left_gets_padding(web):
    (batch,) = Loader(web["train[:1]"], 2, rank=1, world_size=2, epochs=1)
    assert batch["labels"].tolist() == [[-100] * 16]
    assert list(Loader(web["train[:0]"], 2, epochs=1)) == []


def test_ranks_come_from_the_environment_that_torchrun_sets(web, monkeypatch):
    whole, ranks = take(Loader(web, 4), 3), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UsageError, match="RANK=None"):
        Loader(web, 4)
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        ranks.append(take(Loader(web, 4), 3))
        assert take(Loader(web, 4, world_size=2), 3) == ranks[-1]
    assert joined(ranks) == whole == take(Loader(web, 4, rank=0, world_size=1), 3)
    with pytest.raises(UsageError, match="Pass `rank`"):
        Loader(web, 4, world_size=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.0}, "whole number"),
        ({"batch_size": 6, "rank": 0, "world_size": 4}, "multiple of 4"),
        ({"batch_size": 4, "rank": 2, "world_size": 2}, "no rank 2"),
        ({"batch_size": 4, "world_size": 2}, "Pass `rank`"),
        ({"batch_size": 4, "epochs": 0}, "epochs"),
    ],
)
def test_wrong_arguments_are_refused(web, options, message):
    with pytest.raises(UsageError, match=message):
        Loader(web, **options)


@pytest.mark.parametrize("mode", ["complete", "complete_doc", "eos"])
def test_oversize_blocks_are_refused_and_never_cut(tmp_path, mode):
    data = build(tmp_path, ["abc", "a" * 20], mode)
    with pytest.raises(UsageError, match=r"Block 1 .* 21 tokens.*best_fit"):
        Loader(data, 1)
    assert blocks_in(take(Loader(data["train[:1]"], 1), 1)) == [char_ids(["abc"])]


def test_a_mixture_gives_each_dataset_its_share_and_its_own_epochs(web, code):
    loader = Loader([(web["test"], 3), (code, 7)], 10)
    own = [block.tolist() for block in code["train"]]
    batches = take(loader, 4)
    assert [sum(block in own for block in blocks_in([batch])) for batch in batches] == [7] * 4
    counts = Counter(tuple(block) for block in blocks_in(batches) if block in own)
    assert set(counts.values()) == {2} == {28 / len(own)}
    assert loader.epochs_in(40 * 16) == pytest.approx([12 / len(web["test"]), 2])


def test_a_mixture_refuses_what_cannot_be_mixed(web, tmp_path):
    write_tokenizer(tmp_path / "other.json", "abc")
    other = build(tmp_path / "a", ["abc"], size=16, tokenizer=str(tmp_path / "other.json"))
    for data, message in [
        ([(web, 1), (other, 1)], "one tokenizer"),
        ([(web, 1), (build(tmp_path / "b", ["abc"], size=8), 1)], "one block size"),
        ([(web, 1), (web["test[:0]"], 1)], "no blocks"),
        ([(web, 1), (web, -1)], "Weights"),
        ([(web, float("nan"))], "Weights"),
        ([web, web], "pairs"),
        ("out", "takes blocks"),
    ]:
        with pytest.raises(UsageError, match=message):
            Loader(data, 2)
    with pytest.raises(UsageError, match="no `epochs`"):
        Loader([(web, 1), (web["test"], 1)], 2, epochs=1)


def test_a_trace_names_what_all_ranks_saw_at_a_step(web, code):
    data = [(web["test+train"], 1), (code, 1)]
    (batch,) = islice(Loader(data, 6), 40, 41)
    seen = Loader(data, 6, rank=1, world_size=2).trace(40)
    assert {one.dataset for one in seen} == {web.address, code.address}
    for row, labels in enumerate(batch["labels"]):
        own = [one for one in seen if one.row == row]
        assert "".join(one.text for one in own) == web.decode(labels[labels >= 0])
        positions = [at for one in own for at in range(one.stop - one.start)]
        assert batch["position_ids"][row, labels >= 0].tolist() == positions
    for one in seen:
        shard = (web if one.dataset == web.address else code).store.root + "/../in/" + one.shard
        with open(shard) as file:
            assert one.text.removesuffix("</s>") in file.readlines()[one.line - 1]
