"""What is held out is not in train, and a new day changes nothing that was decided."""

import datetime
import itertools
import random
from pathlib import Path

import pytest

import corpusops
from corpusops.errors import HeldError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.verify import verify
from corpusops.recipe.loading import load_recipe
from corpusops.stages.block import dividing
from corpusops.stages.dedup import candidates, verifying
from corpusops.stages.pipeline import stages_of
from tests.curation.building import ask
from tests.dedup.texts import prose, recipe_over, twins, verdicts, write_texts
from tests.helpers import edit_recipe, stored, write_shard

UNCHECKED = {"max_dropped": None, "max_lost": None}
DAYS = [str(datetime.date(2026, 12, day)) for day in range(1, 7)]
PLACING = [
    {},
    {"splits": {"train": 1, "val_own": 1}},
    {"split": "train"},
    {"split": "test"},
    {"split": "validation"},
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("within", [None, "corpus", "source", "crawl"])
def test_the_first_copy_decides_and_no_text_is_on_both_sides(tmp_path, within, seed):
    rng, sources = random.Random(seed), {}
    for name, placing in zip("abcde", rng.sample(PLACING, 5), strict=True):
        records = [
            {"text": prose(rng.randrange(40), 20), "crawl": rng.choice([1, 2, None])}
            for _ in range(30)
        ]
        write_shard(tmp_path / f"{name}.jsonl", records)
        sources[name] = {"files": f"{name}.jsonl", "columns": ["crawl"]} | placing
    curate = {"dedup": {"mode": "exact", "within": within}} if within else None
    settings = {"splits": {"train": 3, "validation": 1}, "checks": UNCHECKED}
    table = verdicts(recipe_over(tmp_path, [], sources=sources, curate=curate, **settings))
    rows = list(table.assign(crawl=table.crawl.fillna(0), corpus=0).itertuples())

    def fixed(row):
        return sources[row.source].get("split")

    def is_twin(kept, row):
        same_scope = within and getattr(kept, within) == getattr(row, within)
        if fixed(row) not in (None, "train"):
            return same_scope and kept.source == row.source
        across = (kept.split == "train") != (row.split == "train")
        return same_scope or (across and not (fixed(kept) and fixed(row)))

    kept, wanted = [], {}
    for row in sorted(rows, key=lambda row: fixed(row) in (None, "train")):
        if found := [one for one in kept if one.text == row.text and is_twin(one, row)]:
            wanted[row.Index] = found[0].Index
        else:
            kept.append(row)
    assert twins(table) == wanted != {}
    for one, other in itertools.combinations(kept, 2):
        if one.text == other.text and (one.split == "train") != (other.split == "train"):
            assert fixed(one) and fixed(other)


def test_only_a_recipe_that_could_leak_is_compared_and_a_clean_one_stays_plain(tmp_path):
    write_texts(tmp_path / "test.jsonl", ["held"])
    sources = {"web": {"files": "in"}, "more": {"files": "test.jsonl"}}
    recipe = recipe_over(tmp_path, ["one", "one"], sources=sources, splits={"train": 9, "val": 1})
    assert [one.name for one in stages_of(load_recipe(recipe))] == [
        "ingest",
        "account",
        "block",
        "publish",
    ]
    edit_recipe(recipe, sources=sources | {"more": {"files": "test.jsonl", "split": "test"}})
    assert twins(verdicts(recipe)) == {}
    assert corpusops.load(recipe).manifest.format == 1


def daily(folder, **settings):
    """Two dated sources of recrawls and of pages from one template, and an undated one."""
    rng, template = random.Random(0), prose("template", 100)
    for name, day in itertools.product("ab", DAYS):
        texts = [f"{prose(rng.randrange(60), 60)} {day * rng.randrange(2)}" for _ in range(15)]
        texts += [template + prose(rng.random(), rng.randint(5, 40)) for _ in range(15)]
        write_texts(folder / f"{name}/{day}.jsonl", texts)
    sources = {name: {"files": f"{name}/{{date}}.jsonl", "since": DAYS[0]} for name in "ab"}
    sources["books"] = {"files": "in"}
    settings = {"splits": {"train": 3, "validation": 1}, "curate": {"dedup": "near"}} | settings
    texts = [prose(seed, 60) for seed in (1, 2, 2)]
    return recipe_over(folder, texts, sources=sources, checks=UNCHECKED, **settings)


@pytest.mark.parametrize("within", ["corpus", pytest.param("source", marks=pytest.mark.ci)])
def test_a_new_day_only_adds_and_gives_what_a_cold_build_gives(tmp_path, monkeypatch, within):
    # With buckets so small that they overflow.
    monkeypatch.setattr(candidates, "_QUERY", candidates._QUERY.replace("<= 64", "<= 2"))
    monkeypatch.setattr(verifying, "BUCKET_SIZE", 2)
    monkeypatch.setattr(dividing, "DAY_DOCUMENTS", 3)
    curate = {"dedup": {"mode": "near", "within": within}}
    recipe, before, made = daily(tmp_path / "daily", curate=curate), set(), []
    query = "select * exclude (duplicates) from documents"
    for day in DAYS:
        known = set(stored(tmp_path / "daily/out") if before else ())
        version = corpusops.build(recipe, 1, date=day).version
        data = corpusops.load(recipe)
        rows = set(ask(data, query))
        assert before < rows
        before = rows
        new = set(stored(tmp_path / "daily/out")) - known
        made.append(sorted(Path(path).parent.name for path in new if "versions/" not in str(path)))
    assert max(map(len, made[2:])) <= len(made[1]) + 4
    assert made[-1].count("verdicts") <= 4
    assert len(twins(data.sql("from documents"))) > 100
    assert (
        corpusops.build(daily(tmp_path / "cold", curate=curate), 2, date=DAYS[-1]).version
        == version
    )
    collect(data.store, 0, delete=True)
    assert not list((tmp_path / "daily/out").glob("*/keys/*")) + list(
        (tmp_path / "daily/out").glob("*/scratch/*")
    )
    assert verify(data.store, version).ok


def test_repeat_counts_the_duplicates_of_later_days(tmp_path):
    recipe = daily(tmp_path, splits={"train": 1})
    sources = {
        name: {"files": f"{name}/{{date}}.jsonl", "since": DAYS[0], "repeat": "1 + duplicates"}
        for name in "ab"
    }
    corpusops.build(edit_recipe(recipe, sources=sources, index_documents=20), 1, date=DAYS[-1])
    table = corpusops.load(recipe).sql("from documents")
    assert len(twins(table)) > 100
    assert table.copies.sum() == len(table)


def test_a_source_that_loses_much_to_one_that_is_sampled_is_held(tmp_path):
    texts = [prose(seed, 30) for seed in range(200)]
    write_texts(
        tmp_path / "small.jsonl", [*texts[:10], *(prose(seed, 30) for seed in "abcdefghij")]
    )
    sources = {"web": {"files": "in", "repeat": 0.2}, "books": {"files": "small.jsonl"}}
    recipe = recipe_over(tmp_path, texts, sources=sources, curate={"dedup": "exact"})
    with pytest.raises(HeldError, match=r"books lost \d\d\.\d% .* List books before web"):
        corpusops.build(recipe, 1)
    recipe_over(tmp_path, texts, sources=dict(reversed(sources.items())), curate={"dedup": "exact"})
    assert corpusops.build(recipe, 1).dropped["duplicate"] == 10
