import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import corpusops
from corpusops.signals.heuristics.counts import STRETCH
from corpusops.signals.heuristics.rules import measure
from tests.helpers import write_recipe, write_shard
from tests.heuristics.reference import PIECES, measures, messy_text

PUBLISHED = {
    "gopher_quality": [
        "words between 50 and 100000",
        "mean_word_length between 3 and 10",
        "hashes_per_word <= 0.1",
        "ellipses_per_word <= 0.1",
        "bullet_lines <= 0.9",
        "ellipsis_lines <= 0.3",
        "letter_words >= 0.8",
        "stop_words >= 2",
    ],
    "gopher_repetition": [
        "repeated_paragraphs <= 0.3",
        "repeated_paragraph_chars <= 0.2",
        "repeated_lines <= 0.3",
        "repeated_line_chars <= 0.2",
        "top_2gram <= 0.2",
        "top_3gram <= 0.18",
        "top_4gram <= 0.16",
        "repeated_5grams <= 0.15",
        "repeated_6grams <= 0.14",
        "repeated_7grams <= 0.13",
        "repeated_8grams <= 0.12",
        "repeated_9grams <= 0.11",
        "repeated_10grams <= 0.10",
    ],
    "fineweb": [
        "punctuated_lines >= 0.12",
        "short_lines <= 0.67",
        "repeated_text_chars <= 0.01",
        "newlines_per_word <= 0.3",
    ],
}
LIMITS = [limit for group in PUBLISHED.values() for limit in group]


def measured(*texts):
    return measure(pa.array(texts, pa.large_string()))


def one(text):
    return measured(text)[0].as_py()


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(0)
    return ["", " ", "\n", "\r\n", *PIECES, *(messy_text(rng) for _ in range(1500))]


def test_every_measure_equals_the_reference_whatever_rule_fails(texts):
    for text, found in zip(texts, measured(*texts).to_pylist(), strict=True):
        wanted = {name: float(np.float32(value)) for name, value in measures(text).items()}
        assert {name: found[name] for name in wanted} == wanted, text
    assert set(wanted) == {limit.split()[0] for limit in LIMITS}


def test_the_published_limits_in_sql_keep_the_rows_of_each_verdict(texts):
    rows = duckdb.from_arrow(pa.Table.from_struct_array(measured(*texts)))
    groups = PUBLISHED | {"gopher": PUBLISHED["gopher_quality"] + PUBLISHED["gopher_repetition"]}
    for group, limits in groups.items():
        pairs = rows.select(f"{group}, {' and '.join(limits)}").distinct().fetchall()
        assert sorted(pairs) == [(False, False), (True, True)], group
    cases = " ".join(f"when not ({limit}) then '{limit.split()[0]}'" for limit in LIMITS)
    pairs = rows.select(f"failed, case {cases} end").distinct().fetchall()
    assert all(failed == spelled for failed, spelled in pairs)
    assert len(pairs) > 15


def test_a_recipe_that_spells_the_limits_out_keeps_a_share_exactly_at_its_limit(tmp_path):
    lines = [" ".join(f"word{line}x{at}" for at in range(9)) for line in range(10)]
    texts = [
        "the and " + "\n".join(line + "..." * (at < ending) for at, line in enumerate(lines))
        for ending in (3, 4)
    ]
    write_shard(tmp_path / "in/a.jsonl", [{"text": text} for text in texts])
    where = " and ".join(f"rules.{limit}" for limit in LIMITS)
    web = {"files": "in", "scores": {"rules": "heuristics"}, "where": where}
    corpusops.build(recipe := write_recipe(tmp_path, sources={"web": web}), 1)
    query = "select copies, rules.gopher, rules.ellipsis_lines = 0.3 from documents order by line"
    found = corpusops.load(recipe).sql(query).to_numpy().tolist()
    assert found == [[1, True, True], [0, False, False]]


def test_a_text_gets_the_same_values_in_any_batch(texts):
    array = pa.array(texts[:300], pa.large_string())
    alone = [measure(array[at : at + 1])[0].as_py() for at in range(len(array))]
    assert alone == measure(array).to_pylist()
    assert measure(array[:0]).type == measure(array).type


def test_any_characters_give_shares_in_range():
    rng = random.Random(1)
    codes = [*range(0x250), *range(0x2000, 0x2070), 0xFEFF, 0xFFFF, 0x3FFFF, 0xE0041, 0x10FFFF]
    alphabets = ([chr(code) for code in rng.sample(codes, 4)] + [*"\n .\r"] for _ in range(2000))
    found = measured(*("".join(rng.choices(one, k=rng.randrange(60))) for one in alphabets))
    for name in (field.name for field in found.type if field.name.endswith(("lines", "chars"))):
        assert 0 <= found.field(name).to_numpy().min() <= found.field(name).to_numpy().max() <= 1
    assert one("a\U0010ffffb\U000e0041c \U0003134a")["words"] == 4


def test_counts_go_on_from_one_stretch_to_the_next():
    lines = one("река.\n" * (STRETCH + 1000))
    assert (lines["words"], lines["mean_word_length"]) == (STRETCH + 1000, 4)
    assert (lines["punctuated_lines"], lines["newlines_per_word"]) == (1, 0.5)
    assert lines["repeated_lines"] == pytest.approx(1, abs=1e-5)
    line = one("the river " * STRETCH + "ends.")
    assert (line["words"], line["punctuated_lines"]) == (2 * STRETCH + 1, 1)
    assert line["top_2gram"] == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize(("unit", "words"), [("河", 4), ("!", 0), (" ", 0), ("\n", 0)])
def test_a_long_run_with_no_space_is_cut_between_characters(unit, words):
    found = one(unit * (STRETCH + 1))
    assert (found["words"], found["failed"]) == (words, "words")
    assert found["words"] * found["mean_word_length"] == (STRETCH + 1 if words else 0)


def test_a_document_takes_few_bytes(texts):
    assert measured(*texts).nbytes / len(texts) < 128
