"""Ordered batches, against rows that are held whole."""

import io
import random
import tracemalloc

import numpy as np
import pytest
import sentencepiece

from corpusops.errors import UsageError
from corpusops.reader.ordered import boundaries
from corpusops.reader.ordered import contiguous_batches as ordered
from tests.helpers import char_ids, write_tokenizer
from tests.reader.corpora import MODES, build, documents_of, scattered

WORDS = ["river", "keeps", "a", "slow", "light", "under", "paper", "café", "", "x" * 30]
TEXT = " ".join(random.Random(0).choices(WORDS, k=150))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ordered")
    tokenizer = {"name": str(write_tokenizer(folder / "chars.json")), "eos": None}
    return build(folder, [TEXT[:300], TEXT[300:]], tokenizer=tokenizer, segment_bytes=100)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path, written = tmp_path_factory.mktemp("model") / "x.model", io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT]), model_writer=written, vocab_size=26, minloglevel=2
    )
    path.write_bytes(written.getvalue())
    return path


def rows_of(batches, column=0):
    return np.concatenate([batch[column] for batch in batches]).T


def listed(batches):
    return [[None if one is None else one.tolist() for one in batch] for batch in batches]


def unigram_marks(row, model, longest):
    """As the dynamic-pooling transformer computes them, on a whole row."""
    processor, lengths = sentencepiece.SentencePieceProcessor(model_file=str(model)), []
    for at, word in enumerate(row.split(" ")):
        pieces = [len(one.lstrip("▁")) for one in processor.encode(word, out_type=str)]
        pieces = (list(filter(None, pieces)) if len(word) <= longest else []) or [len(word)]
        lengths += [*pieces[:-1], pieces[-1] + (at > 0)]
    return np.isin(np.arange(len(row)), np.cumsum(lengths)[:-1])


@pytest.mark.parametrize("window", [1, 50, 2**20])
def test_steps_walk_along_equal_rows_with_their_context(data, monkeypatch, window):
    monkeypatch.setattr(ordered, "WINDOW_TOKENS", window)
    length = len(TEXT) // 4
    rows = np.reshape(char_ids([TEXT])[: 4 * length], (4, length))[2:].T
    batches = data.ordered("train", 4, 7, 10, rank=1, world_size=2, start=3)
    steps = [(at, min(at + 7, length - 1)) for at in range(3, length - 1, 7)]
    wanted = [(rows[max(at - 10, 0) : end], rows[at + 1 : end + 1], None) for at, end in steps]
    assert listed(batches) == listed(wanted)
    assert len(batches) == len(wanted)


@pytest.mark.parametrize("roll", [False, True])
@pytest.mark.parametrize("rule", ["fixed:4", "whitespace", "unigram"])
def test_boundaries_are_the_whole_rows_and_roll_with_it(data, model, monkeypatch, rule, roll):
    monkeypatch.setattr(ordered, "WINDOW_TOKENS", 1)
    monkeypatch.setattr(boundaries, "LONGEST_WORD", 12)
    name = f"unigram:{model}" if rule == "unigram" else rule
    batches, length = data.ordered("train", 3, 5, boundaries=name, roll=roll), len(TEXT) // 3
    shifts = []
    for at, (tokens, marks) in enumerate(zip(rows_of(batches), rows_of(batches, 2), strict=True)):
        row = TEXT[at * length : (at + 1) * length]
        shifts.append((row + row).index(data.decode(tokens)))
        wanted = {
            "fixed:4": np.arange(length) % 4 == 0,
            "whitespace": np.array(list(row)) == " ",
            "unigram": unigram_marks(row, model, 12),
        }[rule]
        assert marks.tolist() == np.roll(wanted, -shifts[-1])[:-1].tolist()
    assert len(set(shifts)) == (3 if roll else 1)
    assert np.array_equal(rows_of(batches)[:, 1:], rows_of(batches, 1)[:, :-1])


def test_a_seed_gives_the_same_roll_on_any_number_of_ranks(data):
    whole = rows_of(data.ordered("train", 4, 9, roll=True, seed=1))
    ranks = [rows_of(data.ordered("train", 4, 9, 0, rank, 2, roll=True, seed=1)) for rank in (0, 1)]
    assert np.array_equal(np.concatenate(ranks), whole)
    assert not np.array_equal(rows_of(data.ordered("train", 4, 9, roll=True, seed=2)), whole)


def test_shuffle_reorders_the_steps_alike_on_all_ranks(data):
    def steps(**options):
        return listed(data.ordered("train", 2, 9, 4, boundaries="whitespace", **options))

    assert steps() != steps(shuffle=True) != steps(shuffle=True, seed=1)
    assert sorted(steps(shuffle=True)) == sorted(steps())
    second = [[[row[1:] for row in one] for one in step] for step in steps(shuffle=True)]
    assert steps(shuffle=True, rank=1, world_size=2) == second


@pytest.mark.parametrize("mode", MODES)
def test_the_stream_is_in_document_order_in_every_mode(tmp_path, mode):
    data, texts = scattered(tmp_path, mode, count=50)
    stream = np.concatenate(documents_of(data, "test", texts) + documents_of(data, "train", texts))
    rows = stream[: len(stream) // 3 * 3].reshape(3, -1)
    assert np.array_equal(rows_of(data.ordered("test+train", 3, 50)), rows[:, :-1])
    if mode == "best_fit":
        with pytest.raises(UsageError, match="whole splits"):
            data.ordered("train[:5]", 1, 50)
    else:
        part = "train[-4:]+test[1:3]+train[:2]"
        assert np.array_equal(
            rows_of(data.ordered(part, 1, 9))[0], np.concatenate(list(data[part]))[:-1]
        )


def test_only_a_window_is_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(ordered, "WINDOW_TOKENS", 2**13)
    data = build(tmp_path, ["abc d" * 20_000] * 10)
    tracemalloc.start()
    steps = sum(1 for _ in data.ordered("train", 2, 2048, boundaries="whitespace", roll=True))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert steps == 245
    assert peak < data.splits["train"].num_bytes / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0, "world_size": 3}, "multiple of 3"),
        ({"batch_size": 10**4}, "Lower `batch_size`"),
        ({"target_length": 0}, "target_length"),
        ({"start": -1}, "start"),
        ({"roll": 5}, "Their seed is `seed`"),
        ({"boundaries": "fixed:0"}, "no boundaries"),
        ({"boundaries": "unigram:absent.model"}, "absent.model"),
        ({"boundaries": f"unigram:{__file__}"}, "SentencePiece model"),
    ],
)
def test_wrong_arguments_are_refused_at_once(data, options, message):
    with pytest.raises(UsageError, match=message):
        data.ordered("train", **{"batch_size": 4, "target_length": 5} | options)


def test_marking_spaces_needs_a_tokenizer_of_characters(tmp_path):
    write_tokenizer(tmp_path / "chars.json", [" ", "a", "aa"])
    with pytest.raises(UsageError, match="one token for each character"):
        build(tmp_path, ["a a"]).ordered("train", 1, 2, boundaries="whitespace")
