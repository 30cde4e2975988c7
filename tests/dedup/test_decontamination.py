import itertools
import json
import random
import shutil

import pytest

import corpusops
from corpusops.errors import DatasetError, InputError, RecipeError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.verify import verify
from corpusops.recipe.loading import load_recipe
from corpusops.runner.repair import repair
from corpusops.stages.annotate.decontamination.sets import set_digests
from corpusops.storage.base import DEFAULT_LOGIN
from corpusops.store.store import Store
from tests.dedup.texts import DRESSES, TOKENIZERS, pieces, prose, recipe_over, verdicts, write_texts
from tests.helpers import edit_recipe, stored, write_shard

INSTRUCTION = (
    "The following is a question from an exam. Think step by step, show all of your work, and "
    "give the final answer on a line of its own. Question: "
)


def guarded(folder, texts, items, tokenizer="characters", **settings):
    write_shard(folder / "evals/exam.jsonl", [{"question": item} for item in items])
    curate = {"decontaminate": {"exam": {"files": "evals/exam.jsonl", "text": "question"}}}
    checks = {"max_dropped": None}
    return recipe_over(folder, texts, tokenizer, curate=curate, checks=checks, **settings)


def figures(recipe, name="exam"):
    one = corpusops.load(recipe).manifest.curation.evaluations[name]
    return one.items, one.unprotected, one.found, one.dropped


@pytest.mark.parametrize(
    ("tokenizer", "count"),
    [("characters", 5), *(pytest.param(one, 25, marks=pytest.mark.ci) for one in TOKENIZERS)],
)
def test_items_are_found_in_every_dress_and_their_scraps_are_not(tmp_path, tokenizer, count):
    rng = random.Random(0)
    languages = ["English", "code"] + ["Japanese"] * (tokenizer != "WordPiece")
    questions = [
        pieces(rng, language, length)
        for language in languages
        for length in (8, 12, 40, 120)
        for _ in range(count)
    ]
    items = [INSTRUCTION * (at % 2) + "".join(own) for at, own in enumerate(questions)]
    leaks = [
        (dress(item), line) for line, item in enumerate(items, 1) for dress in DRESSES.values()
    ]
    for line, own in enumerate(questions, 1):
        leaks.append((f"{prose(line, 20)} {''.join(own)}", line))
        if len(own) >= 40:
            leaks.append(("".join(own[len(own) // 3 :]), line))
    clean = [INSTRUCTION, INSTRUCTION * 3 + prose("other", 30)]
    for own in questions:
        quarter = len(own) // 4
        clean += [INSTRUCTION + "".join(own[:quarter]), "".join(own[-quarter:]) * 5]
    recipe = guarded(tmp_path, [text for text, _ in leaks] + clean, items, tokenizer)
    table = verdicts(recipe)
    assert table.match_line.fillna(0).tolist() == [line for _, line in leaks] + [0] * len(clean)
    dropped = table[: len(leaks)][["dropped", "match_source", "match_shard"]]
    assert dropped.drop_duplicates().values.tolist() == [["contaminated", "exam", "exam.jsonl"]]
    assert figures(recipe) == (len(items), 0, len(items), len(leaks))


def test_an_item_of_eight_words_is_found_at_any_place_in_a_batch(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusops.words.stored.BATCH_DOCUMENTS", 1)
    item, around = (
        pieces(random.Random(0), "English", 8),
        list(itertools.product(range(7), repeat=2)),
    )
    texts = [
        "x " * before + "".join(own) + "y " * after
        for own in (item, item[1:], item[:-1])
        for before, after in around
    ]
    copies = verdicts(guarded(tmp_path, texts, ["".join(item)])).copies.tolist()
    assert copies == [0] * len(around) + [1] * 2 * len(around)


def test_short_items_are_counted_as_unprotected_and_repeated_ones_are_protected(tmp_path):
    short, long = prose(0, 7), prose(1, 8)
    recipe = guarded(tmp_path, [short, long], [short, "?", *[long] * 9])
    assert verdicts(recipe).copies.tolist() == [1, 0]
    assert figures(recipe) == (11, 2, 9, 1)


def test_an_item_must_be_covered_by_one_document_and_repeats_count_once(tmp_path):
    own, zeros = pieces(random.Random(0), "English", 40), "0 " * 100 + prose(1, 30)
    texts = ["".join(own[:20]), "".join(own[20:]), "0 " * 500, "".join(own[:21]), zeros]
    recipe = guarded(tmp_path, texts, ["".join(own), zeros])
    assert verdicts(recipe).copies.tolist() == [1, 1, 1, 0, 0]


def test_items_that_differ_in_one_word_of_a_template_are_told_apart(tmp_path):
    template = "Please translate the following English word into French for me: {}"
    items = [template.format(word) for word in ("cat", "dog", "cow", "hen", "pig", "fox")]
    recipe = guarded(tmp_path, [template.format("horse"), items[2], "cow"], items)
    assert verdicts(recipe).match_line.fillna(0).tolist() == [0, 3, 0]


def test_a_fixed_held_out_split_is_left_alone_and_earlier_rules_come_first(tmp_path):
    item = prose(0, 30)
    write_texts(tmp_path / "test/t.jsonl", [item])
    sources = {
        "web": {"files": "in", "where": "id != 'a-0'"},
        "ev": {"files": "test", "split": "test"},
    }
    recipe = guarded(tmp_path, [item, item, "fine"], [item], sources=sources, segment_bytes=100)
    assert verdicts(recipe).dropped.fillna("").tolist() == ["filtered", "contaminated", "", ""]
    assert figures(recipe) == (1, 0, 1, 1)


def test_a_changed_set_scans_for_itself_alone_and_no_text_is_stored(tmp_path):
    a, b, c, secret = (prose(seed, 30) for seed in "abcd")
    write_shard(tmp_path / "quiz/1.txt", f"{secret}\n")
    write_shard(tmp_path / "quiz/2.txt", f"{secret}x\n\n{b}\n")
    recipe = guarded(tmp_path, [a, b, c, f"{a} {b}"], [a], segment_bytes=400, index_documents=2)
    sets = {
        "exam": {"files": "evals", "text": "question"},
        "quiz": {"files": "quiz", "document": "line"},
    }
    table = verdicts(edit_recipe(recipe, curate={"decontaminate": sets, "dedup": "near"}))
    matches = table[["match_source", "match_shard", "match_line"]].dropna().values.tolist()
    assert matches == [["exam", "exam.jsonl", 1], ["quiz", "2.txt", 3], ["exam", "exam.jsonl", 1]]
    assert (figures(recipe), figures(recipe, "quiz")) == ((1, 0, 1, 2), (3, 0, 1, 1))

    before = stored(tmp_path / "out/work/jobs")
    write_shard(tmp_path / "quiz/2.txt", c)
    assert verdicts(recipe).copies.tolist() == [0, 1, 0, 0]
    new = stored(tmp_path / "out/work/jobs").items() - before.items()
    data = corpusops.load(recipe)
    assert sum(name.startswith("fact-") for name, _ in new) == len(data.segments) > 1
    digests = {name: one.sha256 for name, one in data.manifest.curation.evaluations.items()}
    assert set_digests(load_recipe(recipe), None, DEFAULT_LOGIN) == digests
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(secret[:20].encode() in path.read_bytes() for path in files)


def test_a_set_that_cannot_be_read_whole_stops_the_build(tmp_path):
    recipe = guarded(tmp_path, ["text"], [])
    exam = write_shard(tmp_path / "evals/exam.jsonl", [{"problem": "What?"}])
    with pytest.raises(RecipeError, match=r"exam.*'question'.*problem"):
        corpusops.build(recipe, 1)
    assert not (tmp_path / "out/data/tokens").exists()
    write_shard(exam, '{"question": "What?"}\n{"quest\n')
    with pytest.raises(InputError, match=r"exam.jsonl, line 2: .*exam must be whole"):
        corpusops.build(recipe, 1)
    write_shard(exam, [{"question": ""}])
    with pytest.raises(InputError, match="exam has no text"):
        corpusops.build(recipe, 1)


def test_a_damaged_index_is_named_and_then_made_again(tmp_path):
    item = prose(0, 30)
    recipe = guarded(tmp_path, ["fine"], [item])
    corpusops.build(recipe, 1)
    sieve = max((tmp_path / "out/data/matches").iterdir(), key=lambda path: path.stat().st_size)
    sieve.write_bytes(bytes(sieve.stat().st_size))
    write_texts(tmp_path / "in/b.jsonl", [item])
    with pytest.raises(DatasetError, match=f"{sieve.name} is missing or damaged"):
        corpusops.build(recipe, 1)
    assert verdicts(recipe).copies.tolist() == [1, 0]


def test_a_set_may_hold_conversations(tmp_path):
    question, answer, other = (prose(seed, 20) for seed in "abc")
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": "Yes."}]
    write_shard(tmp_path / "chats.jsonl", [{"turns": turns, "q": other, "a": answer}])
    sets = {
        "turns": {"files": "chats.jsonl", "messages": "turns"},
        "pairs": {"files": "chats.jsonl", "prompt": "q", "response": "a"},
    }
    texts = [question, f"{other} {answer}", answer]
    table = verdicts(recipe_over(tmp_path, texts, curate={"decontaminate": sets}))
    assert table.match_source.fillna("").tolist() == ["turns", "pairs", ""]


def test_turns_that_are_json_text_may_hold_half_a_surrogate_pair(tmp_path):
    question = prose(0, 20)
    turns = json.dumps([{"role": "user", "content": f"{question} \ud83d"}])
    write_shard(tmp_path / "chats.jsonl", [{"turns": turns}])
    sets = {"turns": {"files": "chats.jsonl", "messages": "turns"}}
    table = verdicts(recipe_over(tmp_path, [question, "fine"], curate={"decontaminate": sets}))
    assert table.copies.tolist() == [0, 1]


def test_every_split_that_comes_from_the_hash_is_searched(tmp_path):
    item, splits = prose(0, 30), {"train": 1, "anneal": 1, "validation": 1}
    texts = [f"{item} {at}" for at in range(30)]
    table = verdicts(guarded(tmp_path, [*texts, "fine"], [item], splits=splits))
    assert set(table.split) == set(splits)
    assert table.copies.tolist() == [0] * 30 + [1]


@pytest.mark.parametrize(
    "settings",
    [
        {"sources": {"web": {"files": "in", "repeat": 2}}},
        {"sources": {"web": {"files": "in", "repeat": "num_tokens"}}},
        {"sources": {"web": {"files": "in"}}, "curate": {"mix": {"shares": {"web": 1}}}},
    ],
)
def test_repeat_and_mix_need_a_split_named_train(tmp_path, settings):
    recipe = recipe_over(tmp_path, ["text"], splits={"pretrain": 9, "anneal": 1}, **settings)
    with pytest.raises(RecipeError, match="split that is named `train`"):
        load_recipe(recipe)


def test_a_leak_has_its_place_among_the_tokens(tmp_path):
    item, short = "One two three four five six seven eight nine ten", ["Cats purr", "at 1 2 3 4 5"]
    parts = [
        ("", item, ""),
        (f"{prose(0, 99)}\n", item, f". {prose(1, 99)}"),
        ("", "", "fine"),
        ("Quiz: ", " A. ".join(short), " and so on"),
    ]
    write_shard(tmp_path / "exam.jsonl", [{"fields": [item]}, {"fields": short}])
    curate = {
        "dedup": "near",
        "decontaminate": {"exam": {"files": "exam.jsonl", "text": "{fields}"}},
    }
    settings = {"curate": curate, "segment_bytes": 200, "index_documents": 2}
    recipe = recipe_over(tmp_path, map("".join, parts), **settings)
    table = verdicts(recipe)
    assert "leak_spans" in corpusops.load(recipe).manifest.features
    assert table.leak_start.isna().tolist() == [False, False, True, False]
    for row in table.dropna(subset="leak_stop").itertuples():
        before, leak, after = parts[row.Index]
        # A token is a character here.
        marked = (before + leak + after)[int(row.leak_start) : int(row.leak_stop)]
        assert marked.strip(" .:\n") == leak


@pytest.mark.parametrize("change", ["grown", "gone"])
def test_an_old_version_is_repaired_whatever_became_of_its_set(tmp_path, change):
    a, b, c = (prose(seed, 30) for seed in "abc")
    recipe = guarded(tmp_path, [a, b, c], [a])
    before, old = verdicts(recipe), corpusops.load(recipe).version
    write_shard(tmp_path / "evals/exam.jsonl", [{"question": one} for one in (b, a)])
    assert verdicts(recipe).copies.tolist() == [0, 0, 1]
    store = Store(str(tmp_path / "out"))
    collect(store, 2, delete=True, drop_unpublished=True)
    if change == "gone":
        shutil.rmtree(tmp_path / "evals")
    shutil.rmtree(tmp_path / "out/data/verdicts")
    repair(store, verify(store, old), 1)
    assert verify(store, old).ok
    assert corpusops.load(f"{recipe}@{old}").sql("select * from documents").equals(before)
