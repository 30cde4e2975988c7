"""`percentile`, and `repeat` as a condition, against DuckDB's exact answer."""

import datetime
import random
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import corpusops
from corpusops.errors import RecipeError
from corpusops.recipe.loading import load_recipe
from corpusops.stages.pipeline import stages_of
from corpusops.stages.select.percentiles import POINTS, points_of, shares_below, thinned
from tests.curation.building import UNCHECKED, ask, built, recipe_of, scored
from tests.helpers import make_records, write_shard

EXACT = """coalesce(sum(num_tokens) over (partition by {g} order by {x} groups between unbounded
    preceding and 1 preceding), 0) / sum(num_tokens) over (partition by {g})"""
N = 60_000
VALUES = {
    "heavy ties": lambda rng: pa.array(np.where(rng.random(N) < 0.7, 0.5, rng.random(N))),
    "extreme": lambda rng: pa.array(
        rng.choice([-np.inf, -1e308, -0.0, 0.0, 5e-324, 1e-300, 1e300], N) * (rng.random(N) + 0.5)
    ),
    "clustered": lambda rng: pa.array(1 + rng.integers(0, 20_000, N) * 2.0**-52),
    "sorted": lambda rng: pa.array(np.arange(N) - 2**62),
    "unsigned": lambda rng: pa.array(rng.integers(2**63 - 9000, 2**63 + 9000, N, np.uint64)),
    "decimals": lambda rng: pa.array(
        [Decimal(int(a) * 10**19 + int(b)) for a, b in rng.integers(-9, 9, (N, 2))]
    ),
    "dates": lambda rng: pa.array(rng.integers(-9000, 9000, N, np.int32)).cast(pa.date32()),
}


@pytest.mark.parametrize("groups", [1, 500])
@pytest.mark.parametrize("kind", VALUES)
def test_summed_histograms_are_within_a_twentieth_of_a_point(kind, groups):
    rng = np.random.default_rng(7)
    x, g = VALUES[kind](rng), (rng.zipf(1.5, N) % groups).astype(np.uint64)
    tokens = np.minimum(rng.zipf(1.7, N), 10**5)
    points = points_of(g, x, tokens)
    summed = thinned(np.concatenate([thinned(one) for one in np.array_split(points, 7)]))
    connection = duckdb.connect()
    connection.register("t", pa.table({"n": np.arange(N), "x": x, "g": g, "num_tokens": tokens}))
    exact = connection.sql(f"select {EXACT.format(x='x', g='g')} from t order by n")
    errors = np.asarray(exact.to_arrow_table()[0]) - shares_below(summed, points)
    assert errors.min() >= 0
    assert errors.max() < 0.0005
    assert len(summed) <= POINTS * groups


def records(count, seed):
    rng = random.Random(seed)
    return [
        one
        | {
            "edu": rng.choice([None, 2, rng.gauss(0, 1), rng.gauss(0, 1)]),
            "topic": rng.choice([None, "", "art", "law"]),
            "day": str(datetime.date(2020, 1, 1) + datetime.timedelta(rng.randrange(99))),
        }
        for one in make_records(count, seed)
    ]


@pytest.mark.parametrize(
    ("arguments", "x", "g"),
    [
        ("edu", "edu", "1"),
        ("edu, topic", "edu", "topic"),
        ("day, round(edu)", "day", "round(edu)"),
        ("length(text), left(text, 1)", "size", "first"),
        ("duplicates + num_tokens, edu > 0", "duplicates + num_tokens", "edu > 0"),
    ],
)
def test_it_is_taken_among_a_sources_kept_train_tokens(tmp_path, arguments, x, g):
    for seed, name in enumerate("ab"):
        own = records(300, seed)
        own = [one | {"size": len(one["text"]), "first": one["text"][0]} for one in own + own[:40]]
        write_shard(tmp_path / name / "1.jsonl", own)
    repeat = f"1 + floor(coalesce(percentile({arguments}), 1) * 999)"
    rules = {"repeat": repeat, "where": "num_tokens % 7 > 0", "columns": ["size", "first"]}
    data = built(
        tmp_path,
        sources={name: {"files": name} | rules for name in "ab"},
        splits={"train": 4, "validation": 1},
        curate={"dedup": "exact"},
        segment_bytes=8000,
        index_documents=200,
    )
    x, g = x.replace("first", '"first"'), g.replace("first", '"first"')
    exact = EXACT.format(x=x, g=f"source, {g}, ({x}) is null")
    wanted = f"1 + floor(case when ({x}) is null then 1 else {exact} end * 999)"
    found = ask(
        data, f"select copies, {wanted} from documents where split = 'train' and dropped is null"
    )
    assert len(found) > 300
    assert [copies for copies, _ in found] == [copies for _, copies in found]


def test_a_condition_keeps_the_best_tenth_of_those_with_a_score_for_any_workers(tmp_path):
    rows = [{"text": f"{at:04}", "edu": at if at % 2 else None} for at in range(200)]
    settings = {"segment_bytes": 500, "index_documents": 40}
    web = {"repeat": "percentile(edu) >= 0.9"}
    data = built(tmp_path / "one", rows, web, **settings)
    (least, share), *_ = ask(
        data,
        "select min(edu) filter (copies = 1), sum(copies * num_tokens) / sum(num_tokens) "
        "from documents where edu is not null",
    )
    assert (least, share) == (pytest.approx(181, abs=2), pytest.approx(0.1, abs=0.011))
    assert ask(data, "select distinct dropped from documents where edu is null") == [
        ("not_sampled",)
    ]
    other = corpusops.build(recipe_of(tmp_path / "two", rows, web, **settings), workers=2)
    assert other.version == data.version


def test_a_case_may_ask_about_the_text_beside_a_percentile(tmp_path):
    rows = [{"text": "ab"[at % 2] + " x", "edu": at} for at in range(8)]
    repeat = "case when text like 'a%' then 3 when percentile(edu) >= 0.5 then 2 else 1 end"
    data = built(tmp_path, rows, {"repeat": repeat})
    assert [one for (one,) in ask(data, "select copies from documents")] == [3, 1, 3, 1, 3, 2, 3, 2]


@pytest.mark.parametrize(
    ("key", "sql", "message"),
    [
        ("where", "percentile(meta.score) > 0.5", "only in a source's `repeat`"),
        ("repeat", "percentile(meta.score, 0.9) > 0.5", "Each must name a column"),
        ("repeat", "percentile() > 0.5", "percentile"),
        ("repeat", "percentile(percentile(meta.score))", "hold no percentile"),
        ("repeat", "percentile(meta.score) >= 90", "from 0 to 1, with 90"),
        ("repeat", "percentile(meta.lang) > 0.5", "in a percentile of .* gives text"),
        ("repeat", "percentile(meta.scor) > 0.5", "Did you mean 'meta.score'"),
        ("repeat", "percentile(nullif(meta.score, 3))", "gives null for web/a.jsonl, line 4"),
    ],
)
def test_a_mistake_is_named(tmp_path, key, sql, message):
    with pytest.raises(RecipeError, match=message):
        built(tmp_path, scored(20), {key: sql}, checks=UNCHECKED)


def test_only_a_percentile_adds_a_task(tmp_path):
    def names(repeat):
        return {
            one.name for one in stages_of(load_recipe(recipe_of(tmp_path, [], {"repeat": repeat})))
        }

    assert names("PERCENTILE (x)") - names("(edu_percentile > percentile)") == {"percentile"}


@pytest.mark.parametrize("last", ["2.5", "none"])
def test_a_field_is_joined_to_the_text_as_written_whatever_its_batch_holds(tmp_path, last):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(f"text,z\na,1.50\nb,{last}\n")
    where = "concat(text, z) = 'a1.50' and text || z::text = 'a1.50'"
    data = built(tmp_path, web={"where": where})
    assert ask(data, "select copies from documents") == [(1,), (0,)]


def test_a_bucket_gives_the_version_that_a_disk_gives(tmp_path, bucket):
    web = {"repeat": "percentile(meta.score, meta.lang) >= 0.3"}
    curate = {"mix": {"by": "meta.lang", "shares": {"en": 1, "de": 1}, "seed": 2}}
    local = built(tmp_path / "a", scored(90), web, curate=curate)
    remote = built(tmp_path / "b", scored(90), web, curate=curate, output="gs://bucket/out")
    assert remote.version == local.version
