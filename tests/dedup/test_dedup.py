import json
import random

import pytest

import corpusops
from corpusops.errors import DatasetError, TransientError
from corpusops.stages import exchange
from corpusops.stages.dedup import candidates, clusters, collecting, order, stages, verifying
from corpusops.tables import sandbox
from tests.dedup.texts import prose, recipe_over, twins, verdicts, write_texts
from tests.helpers import edit_recipe, stored

NEAR = {"curate": {"dedup": "near"}, "checks": {"max_dropped": None}}
SMALL_GROUPS = {"segment_bytes": 20_000, "index_documents": 100}


@pytest.mark.parametrize("mode", ["exact", "near"])
def test_the_held_out_copy_is_kept_and_else_the_first_that_no_filter_dropped(tmp_path, mode):
    a, b, c = (prose(seed, 80) for seed in "abc")
    write_texts(tmp_path / "more/b.jsonl", [c, b, a.upper()])
    write_texts(tmp_path / "test/t.jsonl", [a, a])
    sources = {
        "web": {"files": "in", "where": "id != 'a-1'"},
        "more": {"files": "more"},
        "ev": {"files": "test", "split": "test"},
    }
    recipe = recipe_over(tmp_path, [a, b, c, c], sources=sources, curate={"dedup": mode})
    table = verdicts(recipe)
    assert twins(table) == {0: 7, 3: 2, 4: 2, 8: 7} | ({6: 7} if mode == "near" else {})
    assert table.dropped[[0, 1, 3]].tolist() == ["duplicate", "filtered", "duplicate"]
    assert (table.dropped[6] == "near_duplicate") == (mode == "near")

    edit_recipe(recipe, curate={"dedup": {"mode": mode, "within": "source"}})
    # A copy of what is held out stays out of train all the same.
    assert twins(verdicts(recipe)) == {0: 7, 3: 2, 8: 7} | ({6: 7} if mode == "near" else {})


@pytest.mark.parametrize(
    ("web", "rules"), [({}, {"mix": {"shares": {"more": 1}}}), ({"repeat": 0}, {})]
)
def test_a_source_that_gives_train_nothing_takes_no_twin_with_it(tmp_path, web, rules):
    a, b = (prose(seed, 80) for seed in "ab")
    write_texts(tmp_path / "more/b.jsonl", [a, b.upper(), a])
    sources = {"web": {"files": "in"} | web, "more": {"files": "more"}}
    curate = {"dedup": "near"} | rules
    table = verdicts(recipe_over(tmp_path, [a, b], sources=sources, **NEAR | {"curate": curate}))
    assert table.dropped.fillna("").tolist() == ["not_sampled", "not_sampled", "", "", "duplicate"]
    assert twins(table) == {4: 2}


def test_documents_with_few_words_are_only_equal_or_not_and_separators_stay(tmp_path):
    texts = ["", "a + b", "a - b", "", "!!!", "???", "!!!", "€", "😀", "ü", "ö", "ä", "a + b", ""]
    sources = {"web": {"files": "in", "keep_empty": True, "split": "train"}}
    # The tokenizer knows neither ö nor ä, so their tokens are equal, and their texts are not.
    assert twins(verdicts(recipe_over(tmp_path, texts, sources=sources, **NEAR))) == {6: 4, 12: 1}


def test_texts_whose_hashes_collide_are_not_duplicates(tmp_path, monkeypatch):
    monkeypatch.setattr("corpusops.tokenizer.documents.xxh3_64_intdigest", lambda _: 7)
    monkeypatch.setattr("corpusops.reader.table.texts.xxh3_64_intdigest", lambda _: 7)
    texts = [f"text {at % 150}" for at in range(300)]
    recipe = recipe_over(tmp_path, texts, curate={"dedup": "exact"}, segment_bytes=2000)
    found = twins(verdicts(edit_recipe(recipe, index_documents=100)))
    assert found == {row: row - 150 for row in range(150, 300)}


def families(seed, count):
    """Shuffled texts, and the family of each: copies and near copies of one another."""
    rng, members = random.Random(seed), []
    for family in range(count):
        text = prose(f"{seed} {family}", 100)
        endings = rng.choices(["", "", " one", " two", "!"], k=rng.choice([1, 1, 2, 3, 40]))
        members += [(text + ending, family) for ending in endings]
    rng.shuffle(members)
    return zip(*members, strict=True)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.ci) for n in (1, 2))])
def test_one_of_each_family_is_left_however_the_work_is_divided(tmp_path, monkeypatch, seed):
    texts, family = families(seed, 40)
    settings = NEAR | {"splits": {"train": 4, "validation": 1}}
    whole = verdicts(recipe_over(tmp_path / "whole", texts, **settings))
    first = {family[row]: row for row in reversed(whole.index)}
    wanted = {row: first[family[row]] for row in whole.index if first[family[row]] != row}
    assert twins(whole) == wanted
    assert all(
        (whole.dropped[r] == "duplicate") == (texts[r] == texts[t]) for r, t in wanted.items()
    )

    # So small that there are many jobs, frames and batches.
    monkeypatch.setattr(clusters, "PARTITION_DOCUMENTS", [10, 100, 1000][seed])
    monkeypatch.setattr(exchange, "FRAME_BYTES", [10**6, 100, 3000][seed])
    monkeypatch.setattr(verifying, "BATCH_TOKENS", [1, 2000, 10**6][seed])
    monkeypatch.setattr(candidates, "_ROWS", 50)
    monkeypatch.setattr(candidates, "_MOST_VALUES", [10**9, 10**9, 3 * len(texts)][seed])
    monkeypatch.setattr(order, "SPAN_DOCUMENTS", [1, 250, 1][seed])
    monkeypatch.setattr(exchange, "_PARTITION_BYTES", 0)
    monkeypatch.setattr(exchange, "FILE_BYTES", 20_000)
    monkeypatch.setattr(collecting, "_FILE_BYTES", 20_000)
    monkeypatch.setattr(stages, "MAX_TASKS", 3)
    recipe = recipe_over(tmp_path / "parts", texts, **settings, **SMALL_GROUPS)
    assert verdicts(recipe).equals(whole)


def test_a_join_that_runs_out_of_memory_gets_more(tmp_path, monkeypatch):
    texts = [prose(seed, 30) for seed in range(50)]
    recipe = recipe_over(tmp_path, [*texts, f"{texts[7]}!"], **NEAR)
    limits, connect = [], sandbox.connect

    def noting(threads=None, spill="", memory=0):
        limits.extend([memory] if memory else [])
        return connect(threads, spill, memory)

    monkeypatch.setattr(sandbox, "connect", noting)
    monkeypatch.setattr(candidates, "_LEAST_MEMORY", 2**15)
    with pytest.raises(TransientError, match=r"out of memory .* 51 signatures"):
        corpusops.build(recipe, 1)
    limits.clear()
    monkeypatch.setattr(candidates, "_LEAST_MEMORY", 2**20)
    assert twins(verdicts(recipe)) == {50: 7}
    assert limits[:2] == [2**20, 2**21]


def test_the_name_of_the_temporary_folder_is_only_a_name(tmp_path, monkeypatch):
    (folder := tmp_path / "it's [a] {b}/rank=7/low=1").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    texts = [prose(seed, 30) for seed in range(5)]
    assert twins(verdicts(recipe_over(tmp_path, [*texts, f"{texts[3]}!"], **NEAR))) == {5: 3}


def test_documents_that_resemble_no_other_send_nothing(tmp_path):
    texts = [prose(seed, 30) for seed in range(2000)]
    assert twins(verdicts(recipe_over(tmp_path, [*texts, f"{texts[0]}!"], **NEAR))) == {2000: 0}
    assert sum(one.stat().st_size for one in (tmp_path / "out/data/keys").iterdir()) < 20_000


@pytest.mark.ci
def test_any_workers_give_one_version(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "_WORKER_DOCUMENTS", 1)
    monkeypatch.setattr(clusters, "PARTITION_DOCUMENTS", 40)
    texts, _ = families(0, 30)
    recipes = [recipe_over(tmp_path / name, texts, **NEAR, **SMALL_GROUPS) for name in "ab"]
    assert corpusops.build(recipes[0], 1).version == corpusops.build(recipes[1], 3).version


def test_only_new_shards_are_signed(tmp_path):
    texts, _ = families(0, 10)
    recipe = recipe_over(tmp_path, texts, **NEAR)
    corpusops.build(recipe, 1)
    keys = stored(tmp_path / "out/data/keys")
    corpusops.build(recipe, 1)
    assert stored(tmp_path / "out/data/keys") == keys
    signed = stored(tmp_path / "out/data/signatures")

    edit_recipe(recipe, curate={"dedup": {"mode": "near", "threshold": 0.79, "within": "source"}})
    edit_recipe(recipe, sources={"web": {"files": "in", "where": "id != 'a-0'"}})
    corpusops.build(recipe, 1)
    assert stored(tmp_path / "out/data/signatures") == signed

    write_texts(tmp_path / "in/b.jsonl", [texts[1]])
    table = verdicts(recipe)
    assert len(texts) in twins(table)
    now = stored(tmp_path / "out/data/signatures")
    assert len(now) == len(signed) + 1
    assert signed.items() <= now.items()


@pytest.mark.parametrize("damage", [b"\0", b"\x7f"])
@pytest.mark.parametrize(
    ("writer", "reader"),
    [
        ("jobs/fact", "scratch/candidates"),
        ("scratch/candidates", "scratch/clusters"),
        ("scratch/clusters", "scratch/collected"),
        ("scratch/collected", "scratch/verified"),
        ("scratch/verified", "jobs/outcome"),
        ("jobs/outcome", "jobs/repeat"),
    ],
)
@pytest.mark.ci
def test_a_damaged_result_is_named_and_then_made_again(tmp_path, writer, reader, damage):
    recipe = recipe_over(tmp_path, [f"{prose(0, 80)} {at}" for at in range(40)], **NEAR)
    version, work = corpusops.build(recipe, 1).version, tmp_path / "out/work"
    (result,) = work.glob(f"{writer}-*")
    file = tmp_path / "out" / json.loads(result.read_text())["files"][0]["path"]
    file.write_bytes(file.read_bytes()[:300] + damage * 400 + file.read_bytes()[700:])
    for kind in [reader] + ["jobs/outcome"] * (reader != "jobs/repeat"):
        for job in work.glob(f"{kind}-*"):
            job.unlink()
    with pytest.raises(DatasetError, match=f"{file.name} is missing or damaged"):
        corpusops.build(recipe, 1)
    assert corpusops.build(recipe, 1).version == version


@pytest.mark.parametrize("token", [b"a\0", b"\xff\xff"], ids=["known", "beyond the vocabulary"])
def test_damaged_tokens_are_named_by_the_scan_and_then_made_again(tmp_path, token):
    recipe = recipe_over(tmp_path, [prose(0, 80), prose(0, 80).upper()])
    corpusops.build(recipe, 1)
    [file] = (tmp_path / "out/data/tokens").iterdir()
    file.write_bytes(token * 2 + file.read_bytes()[4:])
    edit_recipe(recipe, **NEAR)
    with pytest.raises(DatasetError, match=f"{file.name} is missing or damaged"):
        corpusops.build(recipe, 1)
    assert twins(verdicts(recipe)) == {1: 0}


def test_segments_with_no_documents_no_tokens_or_none_kept_are_passed_over(tmp_path):
    write_texts(tmp_path / "in/b.jsonl", [""])
    write_texts(tmp_path / "in/c.jsonl", ["gone"])
    write_texts(tmp_path / "in/d.jsonl", ["one"])
    write_texts(tmp_path / "blank/e.jsonl", ["", ""])
    sources = {
        "web": {"files": "in", "where": "id != 'c-0'"},
        "blank": {"files": "blank", "keep_empty": True, "split": "train"},
    }
    curate = {"dedup": "near", "decontaminate": {"short": {"files": "in/d.jsonl"}}}
    recipe = recipe_over(tmp_path, ["one"], sources=sources, curate=curate, index_documents=1)
    edit_recipe(recipe, tokenizer={"name": "chars.json", "eos": None})
    assert twins(verdicts(recipe)) == {2: 0}
    assert corpusops.load(recipe).find("one").shard.tolist() == ["a.jsonl", "d.jsonl"]
