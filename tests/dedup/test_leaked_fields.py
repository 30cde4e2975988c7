"""Items with several fields, and wording that says too little to be an item."""

import random

import pytest

import corpusops
from tests.dedup.test_decontamination import INSTRUCTION, figures, guarded
from tests.dedup.texts import prose, recipe_over, verdicts, words
from tests.helpers import write_shard

METAL = "Which metal melts in a warm hand?"
METALS = ["solid cast iron", "pure gallium metal", "thin copper wire", "old roofing lead"]


def over(folder, texts, records, **reading):
    write_shard(folder / "exam.jsonl", records)
    curate = {"decontaminate": {"exam": {"files": "exam.jsonl", **reading}}}
    return recipe_over(folder, [*texts, "."], curate=curate, checks={"max_dropped": None})


def matches(folder, texts, records, **reading):
    return verdicts(over(folder, texts, records, **reading)).match_line.fillna(0).tolist()[:-1]


def lettered(question, choices):
    return question + "".join(f"\n{chr(65 + at)}. {one}" for at, one in enumerate(choices))


@pytest.mark.parametrize("text", ["{q} {a} {b} {c} {d}", "{q} {list}", "Q: {q}\n{choices.text}"])
def test_labels_another_order_and_one_answer_do_not_hide_an_item(tmp_path, text):
    record = {"q": METAL, "list": METALS, "choices": [{"text": one} for one in METALS]}
    record |= dict(zip("abcd", METALS, strict=True))
    leaks = [
        lettered(METAL, METALS),
        lettered(METAL, METALS[::-1]),
        f"{METAL} The right answer is: {METALS[2]}",
        f"{METALS[1]}! {METAL}",
    ]
    clean = [METAL, lettered("Pick one", METALS), f"{METAL} Far from here there is {METALS[2]}"]
    assert matches(tmp_path, leaks + clean, [record], text=text) == [1] * 4 + [0] * 3


def test_a_question_of_eight_words_needs_no_answer_and_a_short_one_needs_enough(tmp_path):
    long = "How many spokes does the old wheel have?"
    records = [
        {"q": "Why do barn owls avoid lighthouses?", "a": "They do not"},
        {"q": long, "a": prose(0, 50)},
        {"q": "wool", "a": ["can line some tins", "can line warm pants"]},
    ]
    texts = {
        "Q: Why do barn owls avoid lighthouses?\nA: They do not": 1,
        "Why do barn owls avoid lighthouses? Nobody knows.": 0,
        long: 2,
        lettered("Wool", records[2]["a"]): 3,
        "Wool can line some tins. " * 5: 0,
    }
    assert matches(tmp_path, texts, records, text="{q} {a}") == list(texts.values())


@pytest.mark.parametrize("questions", [4, 5, 20])
def test_a_passage_is_found_with_each_of_its_questions(tmp_path, questions):
    passages = [prose(seed, 60) for seed in range(4)]
    records = [
        {"p": one, "q": prose(f"{one}{at}", 5)} for one in passages for at in range(questions)
    ]
    label = "Read the passage above and then answer this question:"
    texts = [f"Passage: {one['p']}\n{label} {one['q']}" for one in records]
    assert all(matches(tmp_path, texts, records, text="{p} {q}"))


def test_a_field_that_many_items_have_is_no_leak_alone(tmp_path):
    records = [{"i": INSTRUCTION, "q": prose(at, 5), "a": ["yes", "no"]} for at in range(6)]
    texts = [INSTRUCTION, lettered(INSTRUCTION, ["yes", "no"]), f"{INSTRUCTION} 1. {prose(3, 5)}"]
    assert matches(tmp_path, texts, records, text="{i} {q} {a}") == [0, 0, 4]


@pytest.mark.parametrize(
    "reading", [{"messages": "turns"}, {"prompt": "{q} {empty}", "response": "a"}]
)
def test_a_prompt_is_found_with_another_answer(tmp_path, reading):
    system, prompt, answer = prose(0, 12), prose(1, 10), prose(2, 80)
    said = {"system": system, "user": prompt, "assistant": answer}
    turns = [{"role": role, "content": content} for role, content in said.items()]
    records = [{"turns": turns, "q": prompt, "empty": "", "a": answer}]
    texts = [f"{prompt} {prose(3, 40)}", answer, f"{system} {prose(4, 20)}"]
    assert matches(tmp_path, texts, records, **reading) == [1, 1, 0]


def test_numbers_and_a_repeated_word_are_no_leak_without_the_rest(tmp_path):
    ten = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10"
    items = ["Shorten 7 * 7 * 7 * 7 * 7 * 7 * 7 * 7 with powers.", f"Count: {ten}", f"{ten}, 11"]
    clean = ["int widths[] = {7, 7, 7, 7, 7, 7, 7, 7, 7, 9};", f"Page {ten}, 11 Next"]
    recipe = guarded(tmp_path, items[:2] + clean, items)
    assert verdicts(recipe).copies.tolist() == [0, 0, 1, 1]
    assert figures(recipe) == (3, 1, 2, 2)


@pytest.mark.parametrize("text", ["q", "{q} {a}"])
def test_puzzles_are_told_apart_by_their_symbols(tmp_path, text):
    start = "Close every open bracket of this line, in the right order: "
    items = [start + one for one in ("( [ {", "< < (", "[ [ (", "{ (", "( ( (", "[ < {")]
    items.append("((-1 + 2 + 9 * 5) - (-2 + -4 + -4 * -7)) =")
    texts = {start: 0, f"{start} < [ < {{": 0, "1 2 9 5 2 4 4 7 24": 0}
    texts |= {f"{prose(at, 9)} {one} Solved": at for at, one in enumerate(items, 1)}
    records = [{"q": one, "a": 24} for one in items]
    assert matches(tmp_path, texts, records, text=text) == list(texts.values())
    assert figures(tmp_path / "recipe.yaml") == (7, 0, 7, 7)


@pytest.mark.parametrize("seed", range(6))
def test_every_protected_item_is_found_where_it_stands_whole(tmp_path, seed):
    """Few words and few fields, so that items repeat themselves and share much."""
    rng = random.Random(seed)
    vocabulary = ["a", "b", "1", "2", "30", *words(prose(seed, 3**seed))]

    def field():
        return " ".join(rng.choices(vocabulary, k=rng.choice([0, 1, 1, 2, 3, 4, 7, 8, 13, 30])))

    pool = [field() for _ in range(12)]
    items = [
        [rng.choice([field(), rng.choice(pool)]) for _ in range(rng.randint(1, 5))]
        for _ in range(rng.choice([3, 30, 400]) if seed else 400)
    ]
    items = [one for one in items if any(one)]

    def shuffled(item):
        fields = [one for one in rng.sample(item, len(item)) if one]
        return "".join(f"{'zz ' * rng.randint(0, 4)}{one}\n" for one in fields)

    for dress in (" ".join, shuffled):
        texts = [f"{field()} {dress(item)} {field()}" for item in items]
        recipe = over(tmp_path, texts, [{"fields": one} for one in items], text="{fields}")
        corpusops.build(recipe, 1)
        count, unprotected, found, dropped = figures(recipe)
        assert found == count - unprotected > count // 3
        assert dropped >= found


def test_a_label_in_the_sets_own_question_need_not_leak_with_it(tmp_path):
    records = [{"q": f"Question: {METAL}", "a": METALS}]
    texts = {lettered(METAL, METALS): 1, f"{METAL} {METALS[1]}": 1, records[0]["q"]: 1, METAL: 0}
    assert matches(tmp_path, texts, records, text="{q} {a}") == list(texts.values())
