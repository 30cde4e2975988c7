"""Whichever engine encodes a text, it gets the library's ids. These run on tokenizers 0.2x too."""

import json
import os
import random
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

from benchmarks.harness import peer_python
from corpusops.tokenizer import engine, pieces
from corpusops.tokenizer.engine import Engine, Mismatch
from corpusops.tokenizer.fast import SWITCH, Fast, load_fast
from corpusops.tokenizer.library import is_old, load_library, one_thread
from tests.helpers import ROOT
from tests.tokenizer.kinds import BYTE_LEVEL, KINDS, tokenizer_json

PARTS = [
    *("the", " the", "The", "THE", "ing", "'s", "'LL", "'", " ", "  ", "\n", "\n\n", "\r\n", "\t"),
    *(
        "1",
        "23",
        "4567",
        ".",
        "...",
        "/",
        "-",
        "é",
        "e\u0301",
        "\u0323",
        "語",
        "。",
        "😀",
        "▁",
        "\xa0",
    ),
    *("<s>", "</s>", "<tool>", "<", "\u088f", "\u07fd", "\U000323b0", "\U00011935\U00011930"),
]


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


def mixed(count, longest, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(PARTS, k=rng.randrange(longest))) for _ in range(count)]


@pytest.fixture(autouse=True)
def gigatoken_for_any_text(monkeypatch):
    monkeypatch.setattr(engine, "LITTLE_BYTES", 0)


def encoded(encoder, texts, *ends):
    ids, counts = encoder.encode([text.encode() for text in texts], *ends)
    return [one.tolist() for one in np.split(ids, np.cumsum(counts)[:-1])]


def right(content, texts, parse=False):
    return [ids.tolist() for ids in load_library(content).encode(texts, parse)]


@pytest.mark.parametrize("parse", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_odd_mixes_get_the_librarys_ids(kind, parse):
    content, texts = tokenizer_json(kind), mixed(600, 12)
    fast = Engine(content, parse)
    assert encoded(fast, texts) == right(content, texts, parse)
    assert fast.is_fast()


def test_gigatoken_alone_gets_a_recent_letter_wrong():
    content, text = tokenizer_json(), "\u088f's"
    (alone,) = load_fast(content, False).encode([text.encode()])
    texts = ["a", "é", text, "語", text]
    assert alone.tolist() != right(content, [text])[0]
    assert encoded(Engine(content), texts) == right(content, texts)


def test_ordinary_text_of_many_scripts_stays_with_gigatoken(monkeypatch):
    content = tokenizer_json("qwen")
    fast = Engine(content)
    texts = ["“Ünïcode” 日本語 한국어 తెలుగు हिन्दी ߊߟ 😀 𝔘 𠀀"] * 100
    expected = encoded(fast, texts)
    library, asked = load_library(content), []
    encode = library.encode
    monkeypatch.setattr(library, "encode", lambda some, *a: asked.extend(some) or encode(some, *a))
    assert encoded(fast, texts) == expected
    assert 0 < len(asked) < 10


def overlapping():
    added = json.loads(tokenizer_json(merges=20_000))["added_tokens"]
    later = {"id": added[-1]["id"] + 1, "content": "the<", "normalized": True}
    return {"added_tokens": [*added, added[-1] | later]}


def whole_word():
    added = json.loads(tokenizer_json(merges=20_000))["added_tokens"]
    return {"added_tokens": [token | {"single_word": True} for token in added]}


@pytest.mark.parametrize(
    "sections",
    [
        lambda: {"pre_tokenizer": BYTE_LEVEL | {"use_regex": False, "add_prefix_space": True}},
        whole_word,
        overlapping,
    ],
)
def test_a_tokenizer_that_gigatoken_loads_and_misreads_fails_the_probe(sections):
    content, texts = tokenizer_json(merges=20_000, **sections()), mixed(50, 12)
    slow = Engine(content)
    assert load_fast(content, False) and not slow.is_fast()
    assert encoded(slow, texts) == right(content, texts)


def test_the_switch_turns_gigatoken_off(monkeypatch):
    monkeypatch.setenv(SWITCH, "0")
    assert not Engine(tokenizer_json()).is_fast()


@pytest.mark.parametrize("text", ["short", "a long one " * 1000])
def test_a_wrong_sample_ends_the_trust(monkeypatch, text):
    content = tokenizer_json()
    fast, encode = Engine(content), Fast.encode
    assert fast.is_fast()
    monkeypatch.setattr(Fast, "encode", lambda *given: [ids + 1 for ids in encode(*given)])
    with pytest.raises(Mismatch):
        encoded(fast, [text])
    assert encoded(fast, [text]) == right(content, [text])


@pytest.mark.parametrize("parse", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_long_text_in_pieces_has_the_ids_of_the_whole(monkeypatch, kind, parse):
    monkeypatch.setattr(engine, "PIECE_BYTES", 600)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 600)
    content, rng = tokenizer_json(kind), random.Random(1)
    cut = [
        "".join(mixed(1000, 12)),
        "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(1500)),
        *(run * 1000 for run in ("word ", "in", "語", "12,", "<tool> ")),
    ]
    texts = ["short", *cut, "", "7" * 2000, " \n" * 1000, "short"]
    fast = Engine(content, parse)
    assert encoded(fast, texts, 1000, 1001) == [
        [1000, *ids, 1001] for ids in right(content, texts, parse)
    ]
    tokens = load_fast(content, parse).tokens
    for text in cut[:3]:
        found = pieces.pieces(text.encode(), tokens, lambda one: right(content, [one], parse)[0])
        assert max(piece.stop - piece.start for piece in found) < 2000


@pytest.mark.ci
@pytest.mark.parametrize("kind", ["gpt2", "qwen", "o200k", "llama2"])
def test_every_code_point_gets_the_librarys_ids(kind):
    content = tokenizer_json(kind, merges=50_000)
    fast = Engine(content)
    points = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    if is_old():
        # It is slow, so it is spared the planes that are unassigned or private.
        points = [c for c in points if not "\U00040000" <= c < "\U000e0000" and c < "\U000e1000"]
    # Other neighbours than the engine tries them with, and each also taken apart.
    texts = [
        f"In{c}'re 20{c}19 {c}A\u0301{c}\u0323,{unicodedata.normalize('NFD', c)}"
        if unicodedata.category(c) not in ("Cn", "Co")
        else f"{c}'s"
        for c in points
    ]
    for start in range(0, len(texts), 2**15):
        some = texts[start : start + 2**15]
        ids, _ = fast.encode([text.encode() for text in some])
        assert np.array_equal(ids, np.concatenate(load_library(content).encode(some)))
    assert fast.is_fast()


@pytest.mark.ci
@pytest.mark.skipif(is_old(), reason="this is that environment")
def test_all_this_holds_on_the_tokenizers_that_transformers_needs():
    # NFC is where its Unicode tables differ most.
    chosen = ["-k", "not every_code_point or qwen", "-p", "no:cacheprovider"]
    command = [peer_python("transformers"), "-m", "pytest", "-q", __file__, *chosen]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
