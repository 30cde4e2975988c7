"""A first build stops to ask what spelled-out special tokens mean, and what ends a document."""

import pytest

import corpusops
from corpusops.errors import RecipeError
from corpusops.stages.plan import survey
from tests.helpers import EOS, PAD, char_ids, edit_recipe, tokens_of, write_recipe, write_shard
from tests.tokenizer.kinds import tokenizer_json

TURNS = [
    f"<|im_start|>user\n{at}?<|im_end|>\n<|im_start|>assistant\nYes<|im_end|>\n" for at in range(20)
]
END_OF_TEXT, START_OF_TURN, END_OF_TURN = 3256, 3257, 3258


def write_texts(path, texts):
    write_shard(path, [{"text": text} for text in texts])


def built(recipe):
    corpusops.build(recipe, 1)
    return corpusops.load(recipe)


def web(**settings):
    return {"web": {"files": "in", **settings}}


@pytest.fixture
def instruct(tmp_path):
    """A recipe whose tokenizer ends documents with <|im_end|>, and has <|endoftext|> too."""
    special = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
    write_shard(tmp_path / "t/tokenizer.json", tokenizer_json(special=special))
    write_shard(tmp_path / "t/tokenizer_config.json", '{"eos_token": "<|im_end|>"}')
    write_texts(tmp_path / "in/a.jsonl", ["plain"])
    write_texts(tmp_path / "turns/a.jsonl", TURNS)
    return write_recipe(tmp_path, tokenizer="t")


def test_rendered_chat_stops_until_the_source_says_what_it_means(instruct):
    with pytest.raises(
        RecipeError, match=r"(?s)20 of its first 20.*<\|im_start\|>.*: parse.*: text"
    ):
        built(edit_recipe(instruct, sources=web(files="turns")))
    assert not (instruct.parent / "out/data").exists()
    parsed = built(edit_recipe(instruct, sources=web(files="turns", special_tokens="parse")))
    assert tokens_of(parsed).count(START_OF_TURN) == 40
    spelled = built(
        edit_recipe(
            instruct,
            sources=web(files="turns", special_tokens="text"),
            tokenizer={"name": "t", "eos": "<|im_end|>"},
        )
    )
    assert START_OF_TURN not in tokens_of(spelled)
    assert parsed.decode(tokens_of(parsed)) == spelled.decode(tokens_of(spelled))


def test_special_tokens_in_half_of_the_records_are_text_and_saying_so_changes_nothing(tmp_path):
    texts = ["a</s>b", "c", "<pad>", "d"]
    write_texts(tmp_path / "in/a.jsonl", texts)
    data = built(write_recipe(tmp_path))
    assert tokens_of(data) == char_ids(texts)
    again = corpusops.build(write_recipe(tmp_path, sources=web(special_tokens="text")), 1)
    assert (again.version, again.segments_built) == (data.version, 0)


def test_a_parsed_text_that_spells_its_own_bos_and_eos_gets_no_second(tmp_path):
    write_texts(tmp_path / "in/a.jsonl", ["<pad>a</s>", "a", "a</s>a"])
    tokenizer, a = {"name": "chars.json", "bos": "<pad>"}, char_ids("a")[0]
    recipe = edit_recipe(
        write_recipe(tmp_path, sources=web(special_tokens="parse")), tokenizer=tokenizer
    )
    assert tokens_of(built(recipe)) == [PAD, a, EOS, PAD, a, EOS, PAD, a, EOS, a, EOS]


def test_plain_text_asks_which_of_an_instruct_tokenizers_ends_to_use(instruct):
    with pytest.raises(RecipeError, match=r'(?s)ends a turn.*eos: "<\|endoftext\|>"'):
        built(instruct)
    data = built(edit_recipe(instruct, tokenizer={"name": "t", "eos": "<|endoftext|>"}))
    assert tokens_of(data)[-1] == END_OF_TEXT


def test_an_output_that_has_pinned_the_end_of_a_turn_keeps_it(instruct, monkeypatch):
    with monkeypatch.context() as before:
        before.setattr(survey, "check_end_of_text", lambda *_: None)
        built(instruct)
    write_texts(instruct.parent / "in/b.jsonl", ["more"])
    sources = web() | {"turns": {"files": "turns", "special_tokens": "parse"}}
    assert tokens_of(built(instruct)).count(END_OF_TURN) == 2
    assert built(edit_recipe(instruct, sources=sources)).manifest.tokenizer.eos == END_OF_TURN


def test_the_first_plain_text_of_an_output_of_turns_asks_too(instruct):
    turns = {"turns": {"files": "turns", "special_tokens": "parse"}}
    built(edit_recipe(instruct, sources=turns))
    with pytest.raises(RecipeError, match="ends a turn"):
        built(edit_recipe(instruct, sources=turns | web()))


def test_an_end_of_turn_is_not_questioned_where_there_is_no_other_end(instruct):
    write_shard(instruct.parent / "t/tokenizer.json", tokenizer_json(special=["<|im_end|>"]))
    assert tokens_of(built(instruct))[-1] == 3256
