"""A column's distribution and the conditions of a `where`, held against DuckDB."""

import random
import re
import shlex

import duckdb
import pytest

import corpusops
from corpusops.report import scans
from corpusops.report.conditions import Condition
from corpusops.report.curation import curation_page
from corpusops.report.examples import document_page
from corpusops.report.thresholds import column_page, conditions_page
from corpusops.store.catalog import open_manifest
from corpusops.tables.expressions import conditions_in
from tests.helpers import write_recipe, write_shard
from tests.report.datasets import prose
from tests.report.pages import HOSTILE, Page

AMPLE = 600
CONDITIONS = [
    "edu between 1.5 and 4",
    f"text not like '%{HOSTILE} and %'",
    "(meta.lang = 'en' or num_tokens > 400)",
    "rules.gopher_quality",
]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("thresholds"), random.Random(0)
    records = [
        {
            "text": f"{HOSTILE * (at % 7 == 0)} and the {prose(at % 70, 40 + at % 70)}",
            "edu": round(rng.uniform(0, 5), 1) if at % 20 else None,
            "meta": {"lang": rng.choice(["en", "en", "de"])},
        }
        for at in range(140)
    ]
    write_shard(folder / "in/a.jsonl", records)
    write_shard(folder / "forum/a.jsonl", [{"q": "a" * n, "a": "b", "up": n} for n in range(1, 7)])
    sources = {
        "web": {
            "files": "in",
            "scores": {"rules": "heuristics"},
            "where": " and ".join(CONDITIONS),
        },
        "forum": {"files": "forum", "text": "{q} {a}", "where": "up > 1 and length(q) < 5"},
    }
    curate = {
        "dedup": "exact",
        "mix": {"by": "num_tokens > 400", "shares": {"true": 1, "false": 1}},
    }
    recipe = write_recipe(folder, sources=sources, curate=curate, segment_bytes=8192)
    corpusops.build(recipe, workers=1, accept=True)
    return recipe


@pytest.fixture(scope="module")
def version(recipe):
    return open_manifest(recipe)


@pytest.fixture(scope="module")
def ask(recipe):
    table = corpusops.load(recipe).sql("select * from documents").reset_index(names="number")
    web = duckdb.from_df(table[table.source == "web"])
    return lambda query: web.query("web", query).fetchall()


def number(cell):
    return int(cell.replace(",", ""))


def sql_of(condition):
    return re.sub(r"(meta|rules)\.\w+", r'"\g<0>"', condition)


@pytest.mark.parametrize("name", ["edu", "num_tokens", "rules.letter_words"])
def test_each_bar_has_the_tokens_of_its_values_by_verdict(version, ask, name):
    assert name in Page(curation_page(*version)).links("*[@id='columns']//a")
    rows = Page(column_page(*version, name, "web", seconds=AMPLE)).rows("bins")
    assert 10 < len(rows) <= 52
    for span, *amounts in rows:
        low, high = re.fullmatch(r"([\d.]*)(?: and above|(?: to )?below (.*))", span).groups()
        value = f'"{name}"'
        assert [tuple(map(number, amounts))] == ask(
            "select coalesce(sum(num_tokens) filter (dropped is null), 0), "
            "coalesce(sum(num_tokens) filter (dropped = 'filtered'), 0), "
            "coalesce(sum(num_tokens) filter (dropped != 'filtered'), 0) "
            f"from web where {value} >= {low or -1} and {value} < {high or 10**6}"
        )


def test_a_point_has_the_nearest_documents_on_each_side_and_what_lies_there(version, ask):
    pages = [Page(column_page(*version, "edu", "web", 2.5, n, AMPLE)) for n in (1, 2)]
    for side, condition, order in (("below", "edu < 2.5", "desc"), ("above", "edu >= 2.5", "")):
        values = [v for page in pages for v in page.texts(f"*[@id='{side}']//dd[@class='value']")]
        nearest = ask(f"select edu from web where {condition} order by edu {order} limit 6")
        assert [(float(one),) for one in values] == nearest
        ((tokens, count),) = ask(f"select sum(num_tokens), count(*) from web where {condition}")
        assert re.search(rf"{tokens:,} tokens \(.*\) in {count} documents", pages[0].text(side))
    ((missing,),) = ask("select sum(num_tokens) from web where edu is null")
    assert pages[0].text("missing").startswith(f"{missing:,} tokens")
    assert "has a number" in Page(column_page(*version, "edu", "forum")).text("missing")


def test_each_condition_and_each_built_in_rule_shows_what_it_drops(version, ask):
    page = Page(conditions_page(*version, "web", 1, seconds=AMPLE))
    rows = page.rows("conditions")
    assert [row[0] for row in rows[:5]] == [*CONDITIONS, "rules.words between 50 and 100000"]
    assert len(rows) == 4 + 8 and page.text("unfinished") is None
    for text, documents, tokens, _, alone, _ in rows:
        fails = f"({sql_of(text)}) is not true"
        expected = ask(f"select count(*), coalesce(sum(num_tokens), 0) from web where {fails}")
        assert [(number(documents), number(tokens))] == expected
        if text in CONDITIONS:
            others = " and ".join(sql_of(one) for one in CONDITIONS if one != text)
            assert ask(f"select sum(num_tokens) from web where {fails} and {others}") == [
                (number(alone),)
            ]
    texts = page.texts("div[@class='text']")
    assert texts and all(text.startswith(HOSTILE) for text in texts)
    assert len(page.all("script")) == 1


def test_a_condition_on_a_field_that_is_not_kept_gets_what_no_other_explains(version):
    page = Page(conditions_page(*version, "forum", seconds=AMPLE))
    assert [row[:2] for row in page.rows("conditions")] == [["up > 1", "1"], ["length(q) < 5", "2"]]
    assert page.text("unknown")


def test_a_documents_page_names_the_conditions_that_it_fails(version, ask):
    others = " and ".join(map(sql_of, CONDITIONS[1:]))
    (at, edu), *_ = ask(f"select number, edu from web where edu < 1.5 and {others}")
    page = Page(document_page(*version, at))
    assert page.texts("*[@id='dropped-by']/p") == [f"{CONDITIONS[0]} Its value is {edu}"]
    assert page.links("*[@id='dropped-by']//a")[str(edu)]["at"] == "1.5"


@pytest.mark.parametrize("limit", ["5e-3", ".5", "-2", "10"])
def test_a_conditions_distribution_opens_at_its_limit(limit):
    assert Condition(f"top_2gram between 0 and {limit}", slice(0)).limit == limit


def test_a_mix_by_column_shows_its_groups_and_a_group_of_duplicates_its_verdict(recipe, version):
    page, data = Page(curation_page(*version, seconds=AMPLE)), corpusops.load(recipe)
    assert [row[0].split()[0] for row in page.rows("mix")] == ["false", "true"]
    assert "forum" in page.rows("mix")[0][0] and "forum" not in page.rows("mix")[1][0]
    twins = data.sql("select line, coalesce(dropped, 'kept') from documents where duplicates > 0")
    verdicts = {f"web/a.jsonl:{line}": one.replace("_", " ") for line, one in twins.values}
    listed = {row[0]: row[3] for row in page.rows("groups")}
    assert listed.items() <= verdicts.items() and "not sampled" in listed.values()


def test_a_page_that_ran_out_of_time_says_so(recipe, version, monkeypatch):
    monkeypatch.setattr(scans, "_STEP_SEGMENTS", 1)
    assert "Look for longer" in Page(conditions_page(*version, "web", seconds=0)).text("unfinished")
    page = Page(column_page(*version, "rules.words", "web", seconds=0))
    assert len(corpusops.load(recipe).sql(shlex.split(page.all("pre")[0].text)[-1]))


@pytest.mark.parametrize(
    "parts",
    [
        ["a or b and c"],
        ["not a", "case when b and c then 1 end = 1", "d between 1 and 2"],
        ["é = 'x and y' -- this and that", "android", '"and"'],
    ],
)
def test_a_where_is_divided_only_at_its_own_ands(parts):
    assert conditions_in("\nAND ".join(parts)) == parts
