import json
import random

import pytest

import corpusops
from corpusops.errors import UsageError
from corpusops.reader.search.finding import find, find_in_versions
from tests.dedup.texts import TOKENIZERS, prose, recipe_over, words, write_texts
from tests.helpers import edit_recipe, run_cli, write_shard

FOX = "the quick brown fox"
TEXTS = [
    f"{prose(0, 90)} The QUICK,\nbrown fox! {prose(1, 90)}",
    "the quick brown",
    "fox and the quick brown foxes",
    "吾輩は猫である。名前はまだ無い。",
    FOX,
    FOX,
]


def built(folder, texts=TEXTS, tokenizer="characters", **settings):
    recipe = recipe_over(folder, texts, tokenizer, **settings)
    corpusops.build(recipe, 1)
    return recipe, corpusops.load(recipe)


@pytest.mark.parametrize(
    "tokenizer",
    ["byte-level", *(pytest.param(one, marks=pytest.mark.ci) for one in list(TOKENIZERS)[2:])],
)
def test_a_phrase_is_found_as_whole_words_in_one_document(tmp_path, tokenizer):
    _, data = built(tmp_path, tokenizer=tokenizer, curate={"dedup": "exact"})
    found = data.find(FOX)
    assert list(found.columns) == [*data.sql("select * from documents").columns[:-1], "excerpt"]
    assert found.line.tolist() == [1, 5, 6]
    assert found.dropped.fillna("").tolist() == ["", "", "duplicate"]
    assert "the quick brown fox" in " ".join(words(found.excerpt[0]))
    assert 100 < len(found.excerpt[0]) < 170
    assert found.excerpt[1] == FOX
    assert data.find("猫である 名前").excerpt.str.replace(" ", "").tolist() == [TEXTS[3]]
    assert data.find("a slow fox").empty
    with pytest.raises(UsageError, match="no letter or digit"):
        data.find("?!")


def test_it_finds_what_a_plain_search_does(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusops.words.stored.BATCH_TOKENS", 300)
    rng = random.Random(0)
    texts = ["".join(rng.choices("aAb ,日", k=rng.randint(1, 200))) for _ in range(300)]
    tokenizer = {"name": "chars.json", "eos": None}
    recipe = edit_recipe(recipe_over(tmp_path, texts, segment_bytes=5000), tokenizer=tokenizer)
    corpusops.build(recipe, 1)
    data = corpusops.load(recipe)
    for phrase in ("a", "ab 日", "b a a", "日 日 日 日", "aa b ab"):
        lines = [
            at for at, one in enumerate(texts, 1) if f" {phrase} " in f" {' '.join(words(one))} "
        ]
        found = data.find(phrase)
        assert found.line.tolist() == lines != []
        assert all(f" {phrase} " in f" {' '.join(words(one))} " for one in found.excerpt)
        assert data.find(phrase, limit=3).line.tolist() == lines[:3]


def test_it_stops_at_a_limit_or_a_time_and_tells_its_progress(tmp_path):
    _, data = built(tmp_path, [f"{FOX} {at}" for at in range(200)], segment_bytes=300)
    seen = []
    assert find(data, FOX, watch=lambda *told: seen.append(told)).scanned == 1
    assert seen == sorted(seen)
    assert seen[-1] == (2 * data.manifest.counts.tokens,) * 2
    assert find(data, FOX, 2, workers=2).scanned < 0.5
    late = find(data, FOX, seconds=-1)
    assert (len(late.table), late.scanned) == (0, 0)


@pytest.mark.ci
def test_its_ids_serve_as_an_exclude_list_and_versions_show_the_takedown(tmp_path):
    write_shard(tmp_path / "in/b.txt", f"nothing\n{FOX} \x1b[2J\n")
    sources = {"web": {"files": "in/*.jsonl"}, "plain": {"files": "in/*.txt", "document": "line"}}
    recipe, first = built(tmp_path, sources=sources)
    listed = run_cli("find", recipe, FOX, "--ids")
    *ids, hashed = listed.stdout.split()
    assert (ids, hashed[:10]) == (["a-0", "a-4", "a-5"], "text_hash:")
    (tmp_path / "takedown.txt").write_text(listed.stdout)
    edit_recipe(recipe, curate={"exclude": {"files": "takedown.txt"}}, segment_bytes=60)
    write_texts(tmp_path / "in/c.jsonl", [FOX])
    second = corpusops.build(edit_recipe(recipe, checks={"max_shrink": None}), 1).version

    rows = json.loads(run_cli("find", recipe, FOX, "--all-versions", "--json").stdout)
    both = "excluded", [first.version], [second]
    wanted = [both, both, both, (None, [second], []), both]
    assert [(one["dropped"], one["versions"], one["dropped_in"]) for one in rows] == wanted
    limited = find_in_versions([corpusops.load(recipe), first], FOX, 2)
    assert limited.table.to_pylist() == rows[:2]
    shown = run_cli("find", recipe, FOX, "--all-versions")
    assert (
        f"plain/b.txt, line 2: dropped as excluded\n  Kept in {first.version}\n"
        f"  Dropped in {second}\n  | {FOX} \\x1b[2J\n"
    ) in shown.stdout
    assert "5 documents hold the phrase." in shown.stderr
