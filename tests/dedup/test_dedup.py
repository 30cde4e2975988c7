import json
import random
from collections import Counter
from itertools import pairwise

import pytest

import corpusops
from corpusops.errors import DatasetError, RecipeError
from corpusops.formats.curation import VERDICT
from corpusops.formats.file import File
from corpusops.stages.dedup import bands, keys, links, marks, spilling
from corpusops.stages.dedup.records import SignedGroup
from tests.dedup.texts import (
    STDLIB,
    TOKENIZERS,
    jaccard,
    pair,
    pieces,
    prose,
    recipe_over,
    shingles,
    verdicts,
    write_texts,
)
from tests.helpers import edit_recipe, stored

NEAR = {"curate": {"dedup": "near"}, "checks": {"max_dropped": None}}
SMALL_GROUPS = {"segment_bytes": 20_000, "index_documents": 100}


def twins(table):
    """Each dropped document's kept twin, by row, having checked the counts that they carry."""
    rows = {place: at for at, place in enumerate(zip(table.source, table.shard, table.line))}  # noqa: B905
    dropped = table[table.dropped.isin(["duplicate", "near_duplicate"])]
    places = zip(dropped.match_source, dropped.match_shard, dropped.match_line, strict=True)
    found = dict(zip(dropped.index, map(rows.get, places), strict=True))
    assert table.dropped[list(found.values())].isna().all()
    assert (dropped.copies == 0).all()
    assert table.duplicates[table.duplicates > 0].to_dict() == Counter(found.values())
    return found


@pytest.mark.parametrize(
    ("tokenizer", "count"),
    [("characters", 50), *(pytest.param(one, 400, marks=pytest.mark.ci) for one in TOKENIZERS)],
)
def test_planted_pairs_are_found_at_nine_tenths_and_kept_at_six(tmp_path, tokenizer, count):
    rng = random.Random(0)
    cases = [
        (language, length, similarity)
        for language in ("English", "code", "Japanese")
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
        assert dropped[case] >= 0.99 * count if case[2] == 0.9 else dropped[case] <= count / 1000


@pytest.mark.parametrize(
    "threshold", [0.8, *(pytest.param(one, marks=pytest.mark.ci) for one in (0.6, 0.9))]
)
def test_real_text_agrees_with_exact_jaccard(tmp_path, threshold):
    # Python's code pages are near copies of each other, at every degree.
    texts = [path.read_text()[:6000] for path in sorted(STDLIB.glob("encodings/*.py"))]
    dedup = {"mode": "near", "threshold": threshold}
    recipe = recipe_over(tmp_path, texts, **SMALL_GROUPS, **NEAR | {"curate": {"dedup": dedup}})
    found, sets = twins(verdicts(recipe)), list(map(shingles, texts))
    assert len(found) >= 5
    assert min(jaccard(sets[row], sets[twin]) for row, twin in found.items()) > threshold - 0.1
    kept = [one for row, one in enumerate(sets) if row not in found]
    closest = max(jaccard(one, other) for at, one in enumerate(kept) for other in kept[:at])
    assert closest < threshold + 0.1 - 0.04 * (threshold == 0.9)


def test_a_chain_of_small_edits_keeps_its_far_end(tmp_path):
    stream = pieces(random.Random(0), "English", 2000)
    texts = ["".join(stream[at : at + 300]) for at in range(0, 1700, 6)]
    found = twins(verdicts(recipe_over(tmp_path, texts, **SMALL_GROUPS, **NEAR)))
    sets = list(map(shingles, texts))
    assert min(jaccard(sets[row], sets[twin]) for row, twin in found.items()) > 0.7
    kept = [one for row, one in enumerate(sets) if row not in found]
    assert len(kept) > 30
    assert max(map(jaccard, kept, kept[1:])) < 0.9


def test_a_crowd_whose_first_member_is_dropped_for_another_still_leaves_few(tmp_path):
    rng, texts = random.Random(0), []
    for _ in range(6):
        other, page = pair(rng, "English", 200, 0.83)
        texts += [other, page, *(f"{page} {at} {at}" for at in range(300))]
    table = verdicts(recipe_over(tmp_path, texts, **NEAR))
    assert len(texts) - len(twins(table)) <= 12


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
    assert twins(verdicts(recipe)) == {3: 2, 8: 7}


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


@pytest.mark.parametrize("seed", range(3))
def test_one_of_each_family_is_left_however_the_work_is_divided(tmp_path, monkeypatch, seed):
    texts, family = families(seed, 40)
    settings = NEAR | {"splits": {"train": 4, "validation": 1}}
    whole = verdicts(recipe_over(tmp_path / "whole", texts, **settings))
    order = sorted(whole.index, key=lambda row: whole.split[row] == "train")
    first = {family[row]: row for row in reversed(order)}
    wanted = {row: first[family[row]] for row in order if first[family[row]] != row}
    assert twins(whole) == wanted
    assert all(
        (whole.dropped[r] == "duplicate") == (texts[r] == texts[t]) for r, t in wanted.items()
    )

    # So small that there are many jobs, and that their rows go to the disk.
    monkeypatch.setattr(marks, "SIFT_BYTES", [1000, 5000, 1][seed])
    monkeypatch.setattr(links, "COMPARE_BYTES", [25_000, 10_000, 1][seed])
    monkeypatch.setattr(bands, "BAND_SLOTS", [64, 64, 1][seed])
    monkeypatch.setattr(keys, "_HELD_KEYS", [50, 10, 1000][seed])
    monkeypatch.setattr(spilling, "BATCH_BYTES", 2000)
    monkeypatch.setattr(spilling, "_PILE_BYTES", 1)
    recipe = recipe_over(tmp_path / "parts", texts, **settings, **SMALL_GROUPS)
    assert verdicts(recipe).equals(whole)


@pytest.mark.parametrize(("batch", "groups"), [(1, {}), (3000, {}), (3000, SMALL_GROUPS)])
def test_crowds_that_span_many_batches_give_the_same_version(tmp_path, monkeypatch, batch, groups):
    # Edits that leave many pairs near the threshold, so that the order in a bucket matters.
    rng, texts = random.Random(0), []
    page = pieces(rng, "English", 120)
    for _ in range(120):
        edited = [f" {rng.randrange(9)} " if rng.random() < 0.02 else one for one in page]
        texts += ["".join(edited)] * rng.choice([1, 1, 4])
    rng.shuffle(texts)
    settings = NEAR | groups | {"splits": {"train": 4, "validation": 1}}
    whole, parts = (recipe_over(tmp_path / name, texts, **settings) for name in "ab")
    assert 20 < len(texts) - len(twins(verdicts(whole))) < 100

    monkeypatch.setattr(keys, "_HELD_KEYS", 8)
    monkeypatch.setattr(spilling, "BATCH_BYTES", batch)
    monkeypatch.setattr(spilling, "_PILE_BYTES", 1)
    assert corpusops.build(parts, 1).version == corpusops.load(whole).version


@pytest.mark.parametrize("groups", [{}, {"segment_bytes": 100_000, "index_documents": 500}])
def test_a_document_that_resembles_no_other_sends_no_key(tmp_path, groups):
    texts = [prose(seed, 30) for seed in range(2000)]
    recipe = recipe_over(tmp_path, [*texts, f"{texts[0]}!"], **NEAR, **groups)
    assert twins(verdicts(recipe)) == {2000: 0}
    # 17 marks of 8 bytes for each, and the files' tables. Its keys would take 1,088 bytes.
    assert sum(one.stat().st_size for one in (tmp_path / "out/data/keys").iterdir()) < 300 * 2000


def test_any_workers_give_one_version(tmp_path):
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

    edit_recipe(recipe, curate={"dedup": {"mode": "near", "threshold": 0.95, "within": "source"}})
    edit_recipe(recipe, sources={"web": {"files": "in", "where": "id != 'a-0'"}})
    corpusops.build(recipe, 1)
    assert stored(tmp_path / "out/data/signatures") == signed

    write_texts(tmp_path / "in/b.jsonl", [texts[1]])
    table = verdicts(recipe)
    assert len(texts) in twins(table)
    now = stored(tmp_path / "out/data/signatures")
    assert len(now) == len(signed) + 1
    assert signed.items() <= now.items()


@pytest.mark.parametrize("batch", [spilling.BATCH_BYTES, 3000])
@pytest.mark.parametrize("kind", ["signatures", "keys"])
def test_a_damaged_result_is_named_and_then_made_again(tmp_path, monkeypatch, kind, batch):
    monkeypatch.setattr(spilling, "BATCH_BYTES", batch)
    texts, _ = families(0, 10)
    recipe = recipe_over(tmp_path, texts, **NEAR, **SMALL_GROUPS)
    wanted = twins(verdicts(recipe))
    file = max((tmp_path / "out/data" / kind).iterdir(), key=lambda path: path.stat().st_size)
    file.write_bytes(bytes(64) + file.read_bytes()[64:])
    # A slightly higher threshold has the same bands, and so reads the same keys again.
    edit_recipe(recipe, curate={"dedup": {"mode": "near", "threshold": 0.81}})
    for job in (tmp_path / "out/work/jobs").glob("gather-*"):
        job.unlink()
    with pytest.raises(DatasetError, match=f"{file.name} is missing or damaged"):
        corpusops.build(recipe, 1)
    assert twins(verdicts(recipe)) == wanted


@pytest.mark.parametrize(
    ("writer", "reader"),
    list(pairwise(["mark", "sift", "keys", "compare", "gather", "resolve", "weigh"])),
)
def test_rows_that_damage_put_out_of_range_are_never_used(tmp_path, monkeypatch, writer, reader):
    monkeypatch.setattr(spilling, "BATCH_BYTES", 200)
    recipe = recipe_over(tmp_path, [f"{prose(0, 80)} {at}" for at in range(40)], **NEAR)
    version, jobs = corpusops.build(recipe, 1).version, tmp_path / "out/work/jobs"
    results = [json.loads(job.read_text()) for job in jobs.glob(f"{writer}-*")]
    files = [tmp_path / "out" / file["path"] for one in results for file in one["files"]]
    file = max(files, key=lambda path: path.stat().st_size)
    file.write_bytes(b"\x7f" * 400 + file.read_bytes()[400:])
    for job in jobs.glob(f"{reader}-*"):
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


def test_index_shards_too_large_for_dedup_are_refused_before_any_work(tmp_path):
    recipe = recipe_over(tmp_path, ["one", "one"], **NEAR, index_documents=100_000_001)
    with pytest.raises(RecipeError, match="with dedup it may be at most 100,000,000"):
        corpusops.build(recipe, 1)
    assert not (tmp_path / "out").exists()
    assert twins(verdicts(edit_recipe(recipe, index_documents=100_000_000))) == {1: 0}


def test_a_segment_with_more_documents_than_a_mark_can_number_is_refused():
    group = SignedGroup([], File("", "", 2**29 * VERDICT.itemsize), near=True, empty=1)
    with pytest.raises(RecipeError, match=r"536,870,912 documents.*Lower `segment_bytes`"):
        marks.send_marks(None, marks.MarksJob(group, bands.lanes_of(0.8)[0]))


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
