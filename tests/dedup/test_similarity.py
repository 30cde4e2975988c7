"""Near dedup against brute force: every drop is proven, and close pairs are found."""

import random
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from pydoc_data.topics import topics

import pytest

from tests.dedup.texts import (
    DRESSES,
    STDLIB,
    TOKENIZERS,
    jaccard,
    pair,
    pieces,
    prose,
    recipe_over,
    shingles,
    twins,
    verdicts,
)
from tests.helpers import GPT2, write_recipe, write_shard
from tests.released.format_2 import TEMPLATE

NEAR = {"curate": {"dedup": "near"}, "checks": {"max_dropped": None}}
MISREAD = Path(__file__).parents[1] / "misread"


def edited(rng, text, share):
    """With some stretches of its words replaced."""
    parts = re.split(r"(?<=[ \n\u3040-\u9fff])", text)
    for _ in range(rng.randint(1, 3)):
        at, count = rng.randrange(len(parts)), round(share * len(parts) * rng.random())
        parts[at : at + count] = pieces(rng, "English", count)
    return "".join(parts)


def corpus(kind, rng):
    """Texts with copies, and copies of copies, at every degree of likeness."""
    template = prose("template", 300)
    texts = {
        "pages": lambda: [one[:3000] for one in topics.values()],
        # Python's code pages are near copies of each other as they are.
        "code": lambda: [one.read_text()[:2500] for one in sorted(STDLIB.glob("encodings/*.py"))],
        "lines": lambda: [prose(at, rng.randint(5, 40)) for at in range(200)],
        "templates": lambda: [template + prose(at, rng.randint(30, 90)) for at in range(400)],
        "CJK": lambda: ["".join(pieces(rng, "Japanese", 200)) for _ in range(60)],
    }[kind]()
    for _ in range(400):
        texts.append(edited(rng, rng.choice(texts), rng.choice([0.02, 0.05, 0.2])))
    return texts


@pytest.mark.parametrize(
    "threshold", [0.8, *(pytest.param(one, marks=pytest.mark.ci) for one in (0.5, 0.7, 0.88))]
)
@pytest.mark.parametrize("kind", ["pages", "code", "lines", "templates", "CJK"])
def test_each_drop_is_proven_and_close_pairs_are_found(tmp_path, kind, threshold):
    texts = [re.sub(r"[^ -~\n\u3040-\u9fff]", " ", one) for one in corpus(kind, random.Random(0))]
    curate = {"dedup": {"mode": "near", "threshold": threshold}}
    table = verdicts(recipe_over(tmp_path, texts, "byte-level", **NEAR | {"curate": curate}))
    found, sets, holders = twins(table), list(map(shingles, texts)), defaultdict(list)
    close, missed = Counter(), Counter()
    for row, own in enumerate(sets):
        shared = Counter(other for one in own for other in holders[one])
        best = max((n / (len(own) + len(sets[at]) - n) for at, n in shared.items()), default=0)
        if row in found and table.dropped[row] == "near_duplicate":
            true = jaccard(own, sets[found[row]])
            # It is lower where the symbols of both count.
            assert threshold <= table.similarity[row] <= true
            assert table.similarity[row] == true or kind == "code" or is_symbolic(texts[row])
        elif row not in found:
            for one in own:
                holders[one].append(row)
        for margin in (0.05, 0.1):
            if best >= threshold + margin and not is_symbolic(texts[row]):
                close[margin] += 1
                missed[margin] += row not in found
    assert len(found) > 50
    assert missed[0.05] <= 0.03 * close[0.05]
    assert missed[0.1] == 0


def is_symbolic(text):
    symbols = len(re.findall(r"[^\w\s]|_", text))
    return 3 * symbols > len(re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text))


@pytest.mark.parametrize(
    ("tokenizer", "count"),
    [("characters", 50), *(pytest.param(one, 400, marks=pytest.mark.ci) for one in TOKENIZERS)],
)
def test_planted_pairs_are_found_at_nine_tenths_and_kept_at_six(tmp_path, tokenizer, count):
    rng = random.Random(0)
    cases = [
        (language, length, similarity)
        for language in ("English", "Japanese")
        for length in (24, 400)
        for similarity in (0.9, 0.6)
    ]
    texts = [text for case in cases for _ in range(count) for text in pair(rng, *case)]
    table = verdicts(recipe_over(tmp_path, texts, tokenizer, **NEAR))
    found = twins(table)
    assert all(twin == row - 1 and row % 2 for row, twin in found.items())
    dropped = Counter(cases[row // (2 * count)] for row in found)
    for at, case in enumerate(cases):
        first = texts[2 * count * at : 2 * count * at + 2]
        assert jaccard(*map(shingles, first)) == pytest.approx(case[2], abs=0.015)
        assert dropped[case] == (count if case[2] == 0.9 else 0), case


def test_unrelated_short_lines_and_pages_of_one_template_all_stay(tmp_path):
    template = prose("template", 300)
    texts = [prose(at, 5) for at in range(20_000)] + [
        template + prose(f"t{at}", 60) for at in range(500)
    ]
    assert twins(verdicts(recipe_over(tmp_path, texts, **NEAR))) == {}


def test_a_crowd_whose_first_member_is_dropped_for_another_leaves_one(tmp_path):
    rng, texts = random.Random(0), []
    for _ in range(6):
        other, page = pair(rng, "English", 200, 0.803)
        texts += [other, page, *(f"{page} {at} {at}" for at in range(300))]
    table = verdicts(recipe_over(tmp_path, texts, **NEAR))
    assert len(texts) - len(twins(table)) == 12


def test_copies_in_another_dress_are_found(tmp_path):
    page = " ".join(re.findall(r"[A-Za-z']+[.,]?", topics["types"])[:300]) + ' He said "so".'
    marked = "# " + re.sub(r"\b(object|type)\b", r"**\1**", page).replace(". ", ".\n- ")
    curly = page.replace("'", "’").replace('"', "”")
    dresses = [DRESSES[name](page) for name in ("in capitals", "wrapped", "quoted")]
    table = verdicts(recipe_over(tmp_path, [page, marked, curly, *dresses], "byte-level", **NEAR))
    assert table.similarity[1:].tolist() == [1] * 5


def test_dialogue_with_other_quotation_marks_is_a_copy(tmp_path):
    talk = """"Don't go," she said. "It's late, and I can't drive." "Well," he said, "I won't." """
    texts = [talk, talk.replace("'", "’").replace('"', "”")]
    assert twins(verdicts(recipe_over(tmp_path, texts, "byte-level", **NEAR))) == {1: 0}


def test_texts_that_are_largely_symbols_are_compared_by_them_too(tmp_path):
    recipe = shutil.copytree(MISREAD / "dedup-symbols", tmp_path / "case") / "recipe.yaml"
    first = (tmp_path / "case/a.jsonl").read_text().splitlines()[0]
    with (tmp_path / "case/a.jsonl").open("a") as file:
        file.write(first.replace("Walk", "WALK"))
    assert list(twins(verdicts(recipe)).values()) == [0]


def test_the_similarity_of_code_counts_each_shingle_with_symbols_once(tmp_path):
    def with_symbols(text):
        own = re.findall(r"\w+|\S", text)
        return set(zip(*(own[at:] for at in range(5)), strict=False))

    code = "".join(f"a{at} = b{at}(c) + d;\n" for at in range(40)) * 3
    texts = [code, code.replace("+", "-", 1), code.replace("+", "*", 3), code.replace("+", "/")]
    table = verdicts(recipe_over(tmp_path, texts, "byte-level", **NEAR))
    assert twins(table) == {1: 0, 2: 0}
    true = [jaccard(with_symbols(code), with_symbols(one)) for one in texts[1:3]]
    assert table.similarity[1:3].tolist() == pytest.approx(true)


@pytest.mark.parametrize("gap", ["", " "])
def test_large_mazes_differ_although_they_have_the_same_short_patterns(tmp_path, gap):
    rng = random.Random(0)
    mazes = [gap.join(rng.choices("#.", k=5000)) for _ in range(5)]
    texts = [f"Walk this maze from its top left.\n{one}" for one in [*mazes, mazes[2] + "#"]]
    assert twins(verdicts(recipe_over(tmp_path, texts, "byte-level", **NEAR))) == {5: 2}


def test_text_that_the_tokenizer_cannot_spell_is_only_equal_or_not(tmp_path):
    rng, footer = random.Random(0), "All rights are reserved by the owner of this site and others."
    texts = ["".join(pieces(rng, "Japanese", 200)) + footer for _ in range(20)]
    write_shard(tmp_path / "in/a.jsonl", [{"text": one} for one in [*texts, texts[3]]])
    assert twins(verdicts(write_recipe(tmp_path, tokenizer="google-t5/t5-small", **NEAR))) == {
        20: 3
    }


@pytest.mark.parametrize("mode", ["exact", "near"])
def test_a_conversation_is_a_duplicate_only_with_the_same_tokens_and_mask(tmp_path, mode):
    def talk(question, weight=1):
        turns = [("system", prose(0, 300)), ("user", question), ("assistant", "a"), ("user", "b")]
        turns = [{"role": role, "content": content} for role, content in turns]
        turns[2]["weight"] = weight
        return {"messages": [*turns, {"role": "assistant", "content": "c"}]}

    write_shard(
        tmp_path / "in/a.jsonl", [*map(talk, "abcde"), talk("a", 0), talk("b"), talk("a", 0)]
    )
    tokenizer = {
        "name": GPT2,
        "chat_template": TEMPLATE.replace("</s>", "<|endoftext|>"),
    }
    sources = {"web": {"files": "in", "messages": "messages"}}
    recipe = write_recipe(
        tmp_path,
        tokenizer=tokenizer,
        sources=sources,
        curate={"dedup": mode},
        blocks={"size": 2048},
    )
    assert twins(verdicts(recipe)) == {6: 1, 7: 5}
