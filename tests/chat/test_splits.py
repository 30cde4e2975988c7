"""A conversation's split goes by its prompt, and a sample draws each conversation alone."""

import corpusops
from tests.chat.chats import CHATML, assistant, chat_recipe, records, system, user
from tests.helpers import edit_recipe

HALVES = {"train": 1, "validation": 1}


def splits_of(recipe):
    corpusops.build(recipe, 1)
    return corpusops.load(recipe).sql("select split from documents order by line")["split"].tolist()


def test_all_that_follows_from_a_prompt_stays_together_under_any_template(tmp_path):
    def variants(prompt):
        yield from ([user(prompt), assistant(f"Answer {at}")] for at in range(4))
        yield [system("Be brief"), user(f" {prompt}\n"), assistant("Yes")]
        yield [user(prompt), assistant("No", weight=0), user("Please try again"), assistant("Yes")]
        yield [user("Hi"), assistant("Hello"), user(prompt), assistant("Yes")]

    chats = [one for at in range(100) for one in variants(f"Is {at} a prime number?")]
    found = splits_of(recipe := chat_recipe(tmp_path, records(*chats), splits=HALVES))
    assert found == [split for split in found[::7] for _ in range(7)]
    assert 30 < found[::7].count("train") < 70
    other = {"name": "model", "chat_template": "Start" + CHATML}
    assert splits_of(edit_recipe(recipe, tokenizer=other)) == found


def test_conversations_with_no_prompt_or_only_short_ones_are_divided_too(tmp_path):
    chats = [[system("Tell a long story"), assistant(f"Story {at}")] for at in range(100)]
    chats += [[user("Hi"), assistant("Yes?"), user(f"{at}?"), assistant("No")] for at in range(100)]
    found = splits_of(chat_recipe(tmp_path, records(*chats), splits=HALVES))
    assert 30 < found[:100].count("train") < 70
    assert 30 < found[100:].count("train") < 70


def test_a_sample_draws_the_answers_to_one_prompt_one_by_one(tmp_path):
    chats = records(*([user("Name any number"), assistant(f"{at:03}")] for at in range(400)))
    recipe = chat_recipe(tmp_path / "repeat", chats, {"messages": "messages", "repeat": 0.5})
    assert 160 < corpusops.build(recipe, 1).splits["train"].num_documents < 240
    recipe = chat_recipe(
        tmp_path / "mix", chats, curate={"mix": {"tokens": 4000, "shares": {"chats": 1}}}
    )
    assert abs(corpusops.build(recipe, 1).splits["train"].num_tokens - 4000) <= 20
    drawn = corpusops.load(recipe).sql("select line from documents where copies > 0")["line"]
    assert 150 < drawn.mean() < 250
