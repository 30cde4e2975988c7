"""A mix of groups that SQL names, and its seed."""

import random

import pytest

import corpusops
from corpusops.cli.curation import print_curation
from corpusops.errors import RecipeError
from tests.curation.building import ask, built, recipe_of, scored
from tests.helpers import make_records, write_shard


def copies(data):
    return [one for (one,) in ask(data, "select copies from documents")]


def test_500_shares_are_met_and_a_larger_budget_keeps_the_smaller(tmp_path):
    rng = random.Random(3)
    for seed, name in enumerate("ab"):
        own = [one | {"g": at % 510} for at, one in enumerate(make_records(2040, seed))]
        write_shard(tmp_path / name / "1.jsonl", own + own[:100])
    shares = {str(at): rng.randint(1, 5) for at in range(500)}
    settings = {"segment_bytes": 100_000, "index_documents": 900}
    settings |= {"sources": {name: {"files": name} for name in "ab"}}
    found = []
    for tokens in (60_000, 400_000):
        mix = {"by": "g", "shares": shares, "tokens": tokens, "max_repeat": 100}
        data = built(tmp_path, curate={"mix": mix}, **settings)
        groups = ask(
            data,
            "select g::text, sum(copies * num_tokens)::bigint, max(num_tokens), "
            "max(copies) - min(copies) from documents group by g",
        )
        for name, made, longest, spread in groups:
            wanted = round(tokens * shares.get(name, 0) / sum(shares.values()))
            assert abs(made - wanted) <= (longest / 2 + 1) * (name in shares)
            assert spread <= 1
            assert data.manifest.curation.mix[name].made == made
        found.append(copies(data))
    assert all(small <= large for small, large in zip(*found, strict=True))


def test_groups_that_are_the_sources_give_the_mix_of_sources(tmp_path):
    for seed, name in enumerate("abc"):
        write_shard(tmp_path / name / "1.jsonl", scored(60, seed) + scored(20, 9))
    sources = {name: {"files": name, "repeat": 1.5} for name in "cab"}

    def mixed(**more):
        curate = {"dedup": "exact", "mix": {"shares": {"a": 2, "b": 1}, "tokens": 3000} | more}
        return built(tmp_path, sources=sources, curate=curate, checks={"max_shrink": None})

    plain = mixed()
    assert mixed(by="source", seed=0).version == plain.version
    verdicts = "select copies, dropped from documents"
    assert ask(mixed(by="lower(source)"), verdicts) == ask(plain, verdicts)
    other = mixed(seed=1)
    assert copies(other) != copies(plain)
    assert other.manifest.curation.total.train.tokens == pytest.approx(3000, rel=0.1)


@pytest.mark.parametrize(
    ("by", "shares", "scores"),
    [
        ("meta.score > 7", {True: 1}, [8, 9]),
        ("meta.score < 2", {"Yes": 1, "off": 0}, [0, 1]),
        ("meta.score / 2", {"1.50": 1, 2: 1, "3.0": 1}, [3, 4, 6]),
        ("meta.score * 0.50", {1.5: 1, 5e-1: 1, 0: 1}, [0, 1, 3]),
        ("case when text like '%' and meta.score = 1 then 'no' end", {"no": 1}, [1]),
    ],
)
def test_a_shares_name_is_read_as_the_groups_type(tmp_path, by, shares, scores):
    mix = {"by": by, "shares": shares}
    data = built(tmp_path, scored(100), {"columns": ["meta.score"]}, curate={"mix": mix})
    found = ask(data, 'select distinct "meta.score" from documents where copies > 0 order by 1')
    assert [one for (one,) in found] == scores


def test_the_summary_says_what_had_no_share(tmp_path, capsys):
    write_shard(tmp_path / "a/1.jsonl", scored(40))
    write_shard(tmp_path / "b/1.jsonl", make_records(10, 5))
    data = built(
        tmp_path,
        sources={name: {"files": name} for name in "ab"},
        curate={"mix": {"by": "meta.lang", "shares": {"en": 1}}},
    )
    print_curation(data.manifest.curation)
    said = " ".join(capsys.readouterr().out.split())
    query = "select coalesce(\"meta.lang\", '(null)'), sum(num_tokens) from documents group by 1"
    lost = dict(ask(data, query))
    for name in ("de", "(null)"):
        assert (
            f"{name} has no share in the mix, so it gives train nothing of {lost[name]:,} " in said
        )


def test_twins_in_one_group_do_not_hold_the_version(tmp_path):
    both = [one | {"g": "rare"} for one in make_records(30, 1)]
    write_shard(tmp_path / "a/1.jsonl", both)
    own = [one | {"g": "rare" if at < 2 else "liked"} for at, one in enumerate(make_records(30, 2))]
    write_shard(tmp_path / "b/1.jsonl", both + own)
    curate = {"dedup": "exact", "mix": {"by": "g", "shares": {"rare": 1, "liked": 5}}}
    recipe = recipe_of(tmp_path, sources={name: {"files": name} for name in "ab"}, curate=curate)
    version = corpusops.build(recipe, workers=1).version
    assert corpusops.load(recipe).version == version


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({"by": "meta.lang", "shares": {"eng": 1}}, "has 'eng'.* Did you mean 'en'"),
        ({"by": "meta.lan", "shares": {"en": 1}}, "Did you mean 'meta.lang'"),
        ({"by": "meta", "shares": {"en": 1}}, "curate.mix.by must give text"),
        ({"by": "meta.score", "shares": {"1": 1, "1.0": 1}}, "1 and 1.0, which are equal"),
        ({"by": "percentile(meta.score) > 0.5", "shares": {"true": 1}}, "only in a source's"),
        ({"by": "meta.lang", "shares": {"de": 1}, "tokens": 10**6}, "uses de .* largest budget"),
    ],
)
def test_a_mistake_is_named(tmp_path, mix, message):
    with pytest.raises(RecipeError, match=message):
        built(tmp_path, scored(20), curate={"mix": mix})


def test_too_many_groups_are_refused(tmp_path):
    rows = [{"text": "a", "g": at} for at in range(10_001)]
    with pytest.raises(RecipeError, match="over 10,000 groups"):
        built(tmp_path, rows, curate={"mix": {"by": "g", "shares": {"1": 1}}})
