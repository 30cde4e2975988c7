"""Trials, `held_out` and `after`, checked on the texts that the built versions hold."""

import random
import shutil

import pytest

import corpusops
from corpusops.errors import DatasetError, RecipeError, UsageError
from tests.chat.chats import assistant, chat_recipe, user
from tests.helpers import EOS, edit_recipe, run_cli, tokens_of, write_recipe, write_shard

SPLITS = {"train": 3, "validation": 1}
DEDUPS = [None, "near"]
DEDUPS += [
    pytest.param(one, marks=pytest.mark.ci)
    for one in ("exact", {"mode": "near", "within": "source"})
]


def page(family, variant):
    """The pages of one family differ in their last word, and are unlike all others."""
    rng = random.Random(family)
    words = ["".join(rng.choices("abcdefgh", k=4)) for _ in range(60)]
    return " ".join([*words, "xyz"[variant] * 3])


def pages(seed, count=90):
    rng = random.Random(seed)
    texts = (page(rng.randrange(150), rng.randrange(3)) for _ in range(count))
    return [
        {"id": f"{seed}-{at}", "text": text, "score": rng.randrange(10)}
        for at, text in enumerate(texts)
    ]


def texts(data, split, near=False):
    """From the blocks. With `near`, the pages of one family are equal."""
    ids = "".join(map(chr, tokens_of(data, split))).split(chr(EOS))[:-1]
    return {one[: -3 if near else None] for one in ids}


def as_stored(records, near=False):
    return {"".join(chr(ord(c) + 3) for c in it["text"][: -3 if near else None]) for it in records}


def built(recipe, **options):
    return corpusops.load(recipe, corpusops.build(recipe, 1, **options).version)


def project(folder, dedup, **settings):
    for seed, name in enumerate(["web/a", "web/b", "books/a", "math/a"]):
        write_shard(folder / f"{name}.jsonl", pages(seed))
    sources = {"web": {"files": "web", "where": "score >= 4"}, "books": {"files": "books"}}
    usual = {"sources": sources, "splits": SPLITS, "index_documents": 150}
    usual["checks"] = {"max_lost": None, "max_shrink": None}
    return write_recipe(folder, **usual | {"curate": {"dedup": dedup}} | settings)


def is_near(dedup):
    return dedup not in (None, "exact")


@pytest.mark.parametrize("dedup", DEDUPS, ids=str)
def test_a_trial_holds_out_what_its_recipe_does_and_trains_on_no_copy(tmp_path, dedup):
    recipe, near = project(tmp_path, dedup), is_near(dedup)
    trials = [
        built(recipe, overrides={"sources.web.where": where}) for where in ("score < 6", None)
    ]
    assert not (tmp_path / "out/latest.json").exists()
    trials.append(built(recipe, overrides={"curate.mix.shares.books": 1}))
    base = built(recipe)
    for trial in trials:
        assert tokens_of(trial, "validation") == tokens_of(base, "validation") != []
        assert not texts(trial, "train", near) & texts(base, "validation", near)
    # Nothing else is lost: a page that the hash sends to train is there, or a copy of it is.
    loose = trials[1]
    ids = set(loose.sql("select id from documents where split = 'train'")["id"])
    wanted = as_stored((it for seed in range(3) for it in pages(seed) if it["id"] in ids), near)
    assert texts(loose, "train", near) == wanted - texts(base, "validation", near)
    assert texts(trials[0], "train") != texts(base, "train")
    own = built(recipe, overrides={"sources.web.where": "score < 6", "splits.validation": 2})
    assert texts(own, "validation") != texts(base, "validation")


@pytest.mark.parametrize("dedup", DEDUPS, ids=str)
def test_a_later_stage_replays_nothing_whatever_it_reads_and_filters(tmp_path, dedup):
    mix, near = {"tokens": 9000, "shares": {"web": 1, "books": 1}}, is_near(dedup)
    recipe = project(tmp_path, dedup, curate={"dedup": dedup, "mix": mix})
    first = built(recipe, tag="stage1")
    shutil.rmtree(tmp_path / "books")
    (tmp_path / "web/a.jsonl").unlink()
    sources = {"web": {"files": "web", "where": "score < 7"}, "math": {"files": "math"}}
    curate = {"dedup": dedup, "after": "stage1", "mix": mix | {"shares": {"web": 1, "math": 1}}}
    curate["mix"]["tokens"] = 3000
    edit_recipe(recipe, sources=sources, splits={"train": 1}, curate=curate)
    second = built(recipe, tag="stage2")
    assert corpusops.build(recipe, 1).version == second.version
    third = built(recipe, overrides={"curate.after": ["stage1", "stage2"], "curate.mix": None})
    trained = set()
    for stage in (first, second, third):
        assert tokens_of(stage, "validation") == tokens_of(first, "validation")
        own = texts(stage, "train", near)
        assert own and not own & (trained | texts(first, "validation", near))
        trained |= own
    assert as_stored(pages(3), near) <= trained | texts(first, "validation", near)
    seen = second.sql("select id from documents where dropped = 'seen' and source = 'math'")["id"]
    old = texts(first, "train", near)
    copies = {one["id"] for one in pages(3) if as_stored([one], near) <= old}
    assert set(seen) == copies != set()


def test_a_trial_that_adds_or_removes_a_source_or_an_earlier_stage_holds_out_the_same(tmp_path):
    recipe = project(tmp_path, None)
    first = built(recipe, tag="stage1")
    added = {"sources.math.files": "math", "sources.math.split": "train", "sources.books": None}
    other = built(recipe, overrides=added)
    sources = {"web": {"files": "web"}}
    edit_recipe(recipe, sources=sources, splits={"train": 1}, curate={"after": "stage1"})
    replaying = built(recipe, overrides={"curate.after": None})
    for trial in (other, replaying):
        assert tokens_of(trial, "validation") != []
        assert texts(trial, "validation") == texts(first, "validation")
        assert not texts(trial, "train") & texts(first, "validation")
    kept = other.sql("select distinct source from documents where split = 'train' and copies > 0")
    assert set(kept["source"]) == {"web", "math"}
    assert texts(replaying, "train") & texts(first, "train")


def test_a_list_leaves_held_out_splits_that_are_taken_over_and_the_build_says_so(tmp_path):
    base = built(recipe := project(tmp_path, None, curate={}))
    query = "select min(id) as id from documents where copies > 0 group by split order by split"
    trained, held_out = base.sql(query)["id"]
    (tmp_path / "list.txt").write_text(f"{trained}\n{held_out}\n")
    said = run_cli(
        "build", recipe, "--workers", 1, "--set", "curate.exclude.files=list.txt", "--tag", "less"
    )
    assert "No rule or list changed them" in said.stdout
    trial = corpusops.load(recipe, "less")
    assert tokens_of(trial, "validation") == tokens_of(base, "validation")
    assert list(trial.sql("select id from documents where dropped = 'excluded'")["id"]) == [trained]

    shutil.rmtree(tmp_path / "out/data/verdicts")
    with pytest.raises(DatasetError, match=f"verify .*@{base.version} --repair` first"):
        built(edit_recipe(recipe, curate={"held_out": base.version}))


def test_dated_sources_and_fixed_splits_keep_their_held_out_documents(tmp_path):
    for seed, name in enumerate(["2026-12-01", "2026-12-02", "2026-12-03", "test"]):
        write_shard(tmp_path / name / "a.jsonl", pages(seed, 50))
    sources = {
        "web": {"files": "{date}", "since": "2026-12-01", "where": "score > 3"},
        "test": {"files": "test", "split": "test", "where": "score > 6"},
    }
    recipe = write_recipe(tmp_path, sources=sources, splits=SPLITS, curate={"dedup": "near"})
    first = built(recipe, date="2026-12-02", tag="stage1")
    looser = {"sources.web.where": None, "sources.test.where": "score < 3"}
    trial = built(recipe, date="2026-12-02", overrides=looser)
    later = built(recipe, date="2026-12-03", overrides=looser | {"curate.after": "stage1"})
    for data in (trial, later):
        for split in ("validation", "test"):
            assert tokens_of(data, split) == tokens_of(first, split)
            assert not texts(data, "train", True) & texts(first, split, True)
    assert not texts(later, "train", True) & texts(first, "train", True)


def test_another_seed_draws_another_sample_and_decides_no_duplicate_again(tmp_path):
    mix = {"tokens": 6000, "shares": {"web": 1, "books": 1}}
    recipe = project(tmp_path, None, curate={"dedup": "near", "mix": mix})
    base = built(recipe)
    outcomes = set(tmp_path.glob("out/work/jobs/outcome-*"))
    other = built(recipe, overrides={"curate.mix.seed": 1, "curate.mix.shares.web": 2})
    assert set(tmp_path.glob("out/work/jobs/outcome-*")) == outcomes != set()
    assert tokens_of(other, "validation") == tokens_of(base, "validation")
    assert texts(built(recipe, overrides={"curate.mix.seed": 1}), "train") != texts(base, "train")


def test_a_trial_that_is_wrong_or_would_move_a_tag_publishes_nothing(tmp_path):
    recipe = project(tmp_path, None)
    version = corpusops.build(recipe, 1, tag="base").version
    assert corpusops.build(recipe, 1, tag="base").version == version
    for overrides, problem in [
        ({"sources.web.text": "id"}, "cannot change how sources.web is read"),
        ({"tokenizer.eos": None}, "cannot change tokenizer"),
        ({"output": "elsewhere"}, "cannot change output"),
        ({"curate.mx.tokens": 5}, "unknown key curate.mx"),
        ({"sources.web.where.x": 5}, "has no keys"),
        ({"curate.after": "stage9"}, "names stage9"),
        ({"curate.after": "base", "splits.train": 9}, "cannot set them"),
        ({"curate.after": "base", "sources.web": {"files": "web", "split": "test"}}, "cannot set"),
        ({"curate.after": "latest"}, "cannot be latest"),
        ({"exports.jsonl": "to"}, "exports nothing"),
        ({"blocks.size": 8}, f"The tag base names version {version}"),
    ]:
        with pytest.raises((RecipeError, UsageError), match=problem):
            corpusops.build(recipe, 1, overrides=overrides, tag="base")
    assert [one.name for one in (tmp_path / "out/versions").iterdir()] == [version]


@pytest.mark.parametrize("dedup", [None, "exact"])
def test_conversations_are_held_out_as_before_and_not_replayed(tmp_path, dedup):
    def chats(data, split):
        return sorted(tuple(data[split][at].tolist()) for at in range(len(data[split])))

    rng = random.Random(0)
    turns = ([user(f"q{rng.randrange(30)}"), assistant("a" * rng.randint(1, 3))] for _ in range(90))
    records = [{"messages": one, "score": rng.randrange(10)} for one in turns]
    source = {"messages": "messages", "where": "score < 5"}
    recipe = chat_recipe(tmp_path, records, source, splits=SPLITS, curate={"dedup": dedup})
    first, other = built(recipe, tag="stage1"), {"sources.chats.where": "score > 2"}
    trial = built(recipe, overrides=other)
    later = built(recipe, overrides=other | {"curate.after": "stage1"})
    for data in (trial, later):
        assert chats(data, "validation") == chats(first, "validation") != []
        assert set(chats(data, "train")).isdisjoint(chats(first, "validation"))
    assert set(chats(later, "train")) == set(chats(trial, "train")) - set(chats(first, "train"))


@pytest.mark.ci
def test_a_later_stage_outlasts_gc_and_damage_to_its_verdicts(tmp_path):
    recipe = project(tmp_path, "exact")
    first = corpusops.build(recipe, 1).version
    shutil.rmtree(tmp_path / "books")
    mix = {"by": "score % 2", "shares": {"0": 1, "1": 1}}
    curate = {"dedup": {"mode": "exact", "within": "score"}, "after": first, "mix": mix}
    second = built(edit_recipe(recipe, sources={"math": {"files": "math"}}, curate=curate))
    tokens = tokens_of(second)
    assert "Nothing has changed" in run_cli("plan", recipe).stdout
    assert run_cli("gc", recipe, "--keep", 0, "--delete").returncode == 0
    (tmp_path / "out" / second.manifest.curation.files.path).unlink()
    done = run_cli("verify", recipe, "--repair")
    assert done.returncode == 0, done.stderr
    assert tokens_of(corpusops.load(recipe)) == tokens
