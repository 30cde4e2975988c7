import json
import random
import runpy
import unicodedata

import numpy as np
import pytest

import corpusops
from corpusops.words.kernel import Lexicon
from corpusops.words.letters import TABLE
from corpusops.words.spelling import Spelling, spelling_of
from corpusops.words.stored import lexicon_of
from tests.dedup.texts import DRESSES, pieces, recipe_over, words
from tests.helpers import ROOT

BYTES = Spelling(np.arange(256, dtype=np.uint8), np.arange(257))


def hashes(text, symbols=False):
    data = np.frombuffer(text.encode(), np.uint8)
    return Lexicon(BYTES, symbols).words(data, np.array([0, len(data)])).hashes.tolist()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Hello,  World!", "hello\nworld"),
        ("straße", "STRASSE"),
        ("ΟΔΟΣ", "οδος"),
        ("ılık", "ILIK"),
        ("café", "cafe\u0301"),
        ("ﬁne ＡＢＣ１", "fine abc1"),
        ("co\u00adoperate", "cooperate"),
        ("snake_case(x)", "snake case x"),
        ("日本語abcです𠮷", "日 本 語 abc で す 𠮷"),
        ("a\ufa6c\U0002f800b", "a \U000242ee 丽 b"),
        ("a\U000e0001b\U0010ffffc", "a b c"),
        ("ภาษา", "ภ า ษ า"),
    ],
)
def test_case_punctuation_and_form_make_no_difference(one, other):
    assert hashes(one) == hashes(other) != []
    assert len(hashes(other)) == len(other.split())


@pytest.mark.parametrize(
    ("one", "other"),
    [("12 apples", "13 apples"), ("ab", "ba"), ("a b", "ab"), ("мир", "миф"), ("कम", "काम")],
)
def test_digits_order_and_marks_do(one, other):
    assert hashes(one) != hashes(other)


@pytest.mark.parametrize(
    "tokenizer",
    [
        "characters",
        "byte-level",
        pytest.param("WordPiece", marks=pytest.mark.ci),
        pytest.param("SentencePiece", marks=pytest.mark.ci),
    ],
)
def test_stored_tokens_have_the_words_of_their_text(tmp_path, tokenizer):
    rng = random.Random(0)
    texts = [
        dress("".join(pieces(rng, language, 60)))
        for language in ("English", "code", "Japanese")
        for dress in DRESSES.values()
    ]
    if tokenizer in ("WordPiece", "SentencePiece"):
        # These two do not know some of the rare kana.
        texts[12:] = ["吾輩は猫である。名前はまだ無い。"]
    recipe = recipe_over(tmp_path, texts, tokenizer)
    corpusops.build(recipe, 1)
    data = corpusops.load(recipe)
    batch = data.read_documents("train", np.arange(len(texts)))
    lexicon = lexicon_of(data.store, data.manifest.tokenizer.file)
    found = lexicon.words(batch.tokens, np.append(0, batch.lengths.cumsum()))
    for text, own in zip(texts, np.split(found.hashes, found.edges[1:-1]), strict=True):
        assert own.tolist() == hashes(" ".join(words(text)))
        assert len(own) == len(words(text))


@pytest.mark.parametrize(
    ("settings", "model", "tokens"),
    [
        ({}, {"continuing_subword_prefix": "##"}, ["un", "##do", "it", "日", "##本"]),
        ({}, {"end_of_word_suffix": "</w>"}, ["un", "do</w>", "it</w>", "日", "本</w>"]),
        ({}, {"byte_fallback": True}, ["▁un", "do▁it", "<0xE6>", "<0x97>", "<0xA5>", "本"]),
        ({"pre_tokenizer": {"type": "Whitespace"}}, {}, ["undo", "it", "日本"]),
        ({}, {"unk_token": "<unk>"}, ["undo", "<unk>", "it", "日本"]),
    ],
)
def test_each_way_of_marking_words_is_understood(settings, model, tokens):
    vocab = {token: at for at, token in enumerate(tokens)}
    content = json.dumps(settings | {"model": model | {"vocab": vocab}}).encode()
    ids = np.arange(len(tokens), dtype=np.uint16)
    found = Lexicon(spelling_of(content)).words(ids, np.array([0, len(ids)]))
    assert found.hashes.tolist() == hashes("undo it 日本")


def test_with_symbols_each_is_a_word_however_the_tokens_cut_the_text():
    text = "It-s f(x)+=[1]; \x00\u200b«naïve’\t👍\ufe0f→日本。"
    apart = ["it", *"-sf(x)+=[1];«", "naïve", *"’👍→日本。"]
    expected = [word for one in apart for word in hashes(one, True)]
    assert len(set(expected)) == len(expected) == len(apart)
    assert [word for word in expected if word in hashes(text)] == hashes(text)
    data, rng = np.frombuffer(text.encode(), np.uint8), random.Random(0)
    for count in range(len(data)):
        cuts = np.array([0, *sorted(rng.sample(range(1, len(data)), count)), len(data)])
        ids = np.arange(count + 1, dtype=np.uint8)
        found = Lexicon(Spelling(data, cuts), True).words(ids, np.array([0, len(ids)]))
        assert found.hashes.tolist() == expected


@pytest.mark.parametrize(
    ("model", "unknown"),
    [
        ({"vocab": {"a": 0, "[UNK]": 1}, "unk_token": "[UNK]"}, 1),
        ({"vocab": [["<unk>", 0], ["a", 0]], "unk_id": 0}, 0),
        ({"vocab": {"a": 0, "b": 1}, "unk_token": "<added>"}, 2),
        ({"vocab": {"a": 0, "b": 1}, "unk_token": None}, -1),
    ],
)
def test_the_unknown_token_is_named(model, unknown):
    content = json.dumps({"model": model, "added_tokens": [{"id": 2, "content": "<added>"}]})
    assert spelling_of(content.encode()).unknown == unknown


@pytest.mark.ci
def test_the_table_of_letters_is_what_its_version_of_unicode_gives():
    script = runpy.run_path(str(ROOT / "scripts/make_letters.py"))
    if unicodedata.unidata_version != script["UNICODE"]:
        pytest.skip("This Python has another version of Unicode.")
    with np.load(TABLE) as shipped:
        np.testing.assert_equal(dict(shipped), script["table"]())


def test_a_token_may_hold_many_words():
    content = json.dumps({"model": {"vocab": {"語" * 300: 0}}}).encode()
    found = Lexicon(spelling_of(content)).words(np.zeros(50, np.uint16), np.array([0, 20, 50]))
    assert found.edges.tolist() == [0, 6000, 15000]
