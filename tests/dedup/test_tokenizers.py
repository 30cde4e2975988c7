"""Items and phrases are found under tokenizers that change a text, or lose its spaces."""

import json
import random
import unicodedata

import pytest

import corpusops
from corpusops.errors import InputError
from corpusops.tokenizer.engine import Engine, Mismatch
from corpusops.tokenizer.library import Unencodable
from corpusops.words.spelling import _FROM_VISIBLE, _VISIBLE
from tests.dedup.texts import DRESSES, KANA, KANJI, pieces, verdicts, write_texts
from tests.helpers import ALPHABET, write_recipe, write_shard

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


def tokenizer_of(tokens, model, added=(), **steps):
    vocab = {token: at for at, token in enumerate(["</s>", *tokens])}
    ids = {"</s>": 0} | {token: at for at, token in enumerate(added, len(vocab))}
    added = [{"id": at, "content": one, "special": not at, **FLAGS} for one, at in ids.items()]
    return {"version": "1.0", "added_tokens": added, "model": model | {"vocab": vocab}, **steps}


def wordpiece(uncased=False, added=()):
    letters = [*ALPHABET[33:127], *KANA, *KANJI, "、", "。"]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "max_input_chars_per_word": 100}
    switches = {"clean_text": True, "handle_chinese_chars": True, "lowercase": uncased}
    return tokenizer_of(
        ["[UNK]", *letters, *(f"##{one}" for one in letters)],
        model | {"continuing_subword_prefix": "##"},
        added,
        normalizer={"type": "BertNormalizer", "strip_accents": None, **switches},
        pre_tokenizer={"type": "BertPreTokenizer"},
    )


def guarded(folder, tokenizer, texts, items):
    write_texts(folder / "in/a.jsonl", texts)
    write_texts(folder / "exam.jsonl", items)
    write_shard(folder / "tokenizer.json", json.dumps(tokenizer))
    return write_recipe(
        folder,
        tokenizer={"name": "tokenizer.json", "eos": "</s>", "bos": None},
        curate={"decontaminate": {"exam": {"files": "exam.jsonl"}}},
        checks={"max_dropped": None},
    )


def matches(recipe):
    return verdicts(recipe).match_line.fillna(0).tolist()


@pytest.mark.parametrize("uncased", [False, True])
def test_japanese_items_are_found_in_every_dress_under_wordpiece(tmp_path, uncased):
    rng = random.Random(0)
    questions = [pieces(rng, "Japanese", length) for length in (8, 12, 40, 120) * 5]
    items = ["".join(own) for own in questions]
    leaks = [dress(item) for item in items for dress in DRESSES.values()]
    clean = ["".join(own[: len(own) // 4]) for own in questions]
    lines = [line for line in range(1, len(items) + 1) for _ in DRESSES]
    recipe = guarded(tmp_path, wordpiece(uncased), leaks + clean, items)
    assert matches(recipe) == lines + [0] * len(clean)


def test_an_added_token_is_a_word_of_its_own_where_spaces_are_cut(tmp_path):
    recipe = guarded(tmp_path, wordpiece(added=["covid"]), ["the covid years", "other"], ["none"])
    corpusops.build(recipe, 1)
    for phrase in ("the", "covid", "covid years"):
        assert corpusops.load(recipe).find(phrase).excerpt.tolist() == ["the covid years"]


def test_a_tokenizer_that_composes_characters_hides_no_item(tmp_path):
    bytes_ = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = tokenizer_of(
        map(chr, [*_VISIBLE, *range(256, len(_FROM_VISIBLE))]),
        {"type": "BPE", "merges": []},
        normalizer={"type": "NFC"},
        pre_tokenizer=bytes_,
        decoder=bytes_,
    )
    item = unicodedata.normalize("NFD", "学校でがんばって、ごはんをたべます。")
    recipe = guarded(tmp_path, tokenizer, ["other", item], [item])
    assert matches(recipe) == [0, 1]
    assert corpusops.load(recipe).find(item[2:9]).line.tolist() == [2]


def test_a_phrase_outlasts_a_mismatch_and_one_that_cannot_be_encoded_is_refused(
    tmp_path, monkeypatch
):
    recipe = guarded(tmp_path, wordpiece(), ["a slow river"], ["none"])
    corpusops.build(recipe, 1)
    encode, faults = Engine.encode, [Unencodable("no token for it"), None, Mismatch()]

    def failing(*arguments):
        if fault := faults.pop():
            raise fault
        return encode(*arguments)

    monkeypatch.setattr(Engine, "encode", failing)
    assert corpusops.load(recipe).find("slow river").line.tolist() == [1]
    with pytest.raises(InputError, match=r"cannot encode the phrase.*no token for it"):
        corpusops.load(recipe).find("slow river")
