"""A curated version is made again after damage, also once its lists have changed."""

import shutil

import pytest
import yaml

import corpusops
from corpusops.errors import DatasetError, InputError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.verify import verify
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stage
from corpusops.runner.repair import repair
from corpusops.stages.pipeline import stages_of
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.store import liveness
from corpusops.store.store import Store
from tests.curation.building import recipe_of, scored
from tests.helpers import edit_recipe, write_shard


def recipe_with(folder, tokens=6000, score=0):
    if not (folder / "in").exists():
        write_shard(folder / "in/a.jsonl", scored(60))
        write_shard(folder / "test.jsonl", scored(3))
        write_shard(folder / "gone.txt", "0-7\n")
    sources = {
        "web": {"files": "in", "where": f"meta.score > {score}"},
        "held": {"files": "test.jsonl", "split": "test"},
    }
    curate = {"exclude": "gone.txt", "mix": {"tokens": tokens, "shares": {"web": 1}}}
    return recipe_of(folder, sources=sources, curate=curate, segment_bytes=6000, index_documents=20)


def zero(folder):
    for path in folder.iterdir():
        path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("keys", {"tokens": 5000}),
        ("verdicts", {"tokens": 5000}),
        ("lists", {"score": 1}),
        ("columns", {"score": 1}),
        ("documents", {"score": 1}),
    ],
)
@pytest.mark.ci
def test_damage_that_a_build_meets_fails_that_build_alone(tmp_path, kind, change):
    wanted = corpusops.build(recipe_with(tmp_path / "clean", **change), 1).version
    corpusops.build(recipe_with(tmp_path), 1)
    zero(tmp_path / "out/data" / kind)
    recipe = recipe_with(tmp_path, **change)
    with pytest.raises(DatasetError, match=f"data/{kind}/.* damaged. A new build makes it again"):
        corpusops.build(recipe, 1)
    assert corpusops.build(recipe, 1).version == wanted
    assert verify(Store(str(tmp_path / "out")), wanted).ok


@pytest.mark.parametrize("kind", ["tokens", "columns", "verdicts", "curation"])
def test_a_version_is_repaired_though_its_list_has_grown(tmp_path, kind):
    store, recipe = Store(str(tmp_path / "out")), recipe_with(tmp_path)
    old = corpusops.build(recipe, 1).version
    write_shard(tmp_path / "gone.txt", "0-7\n0-8\n")
    assert corpusops.build(recipe, 1).version != old
    collect(store, 2, delete=True, drop_unpublished=True)
    if kind in ("tokens", "columns"):
        shutil.rmtree(tmp_path / "out/work/jobs")
    zero(tmp_path / "out/data" / kind)
    repair(store, verify(store, old), 1)
    assert verify(store, old).ok


def test_a_repair_that_needs_a_lost_list_says_so(tmp_path):
    store = Store(str(tmp_path / "out"))
    old = corpusops.build(recipe_with(tmp_path), 1).version
    write_shard(tmp_path / "gone.txt", "0-7\n0-8\n")
    for kind in ("lists", "verdicts"):
        shutil.rmtree(tmp_path / "out/data" / kind)
    with pytest.raises(InputError, match="has changed:\n  an exclusion list"):
        repair(store, verify(store, old), 1)


@pytest.mark.parametrize("waiting_for", ["filter", "collect", "decide", "publish"])
def test_gc_keeps_what_a_waiting_run_has_curated(tmp_path, monkeypatch, waiting_for):
    recipe = recipe_with(tmp_path)
    edit_recipe(recipe, curate=yaml.safe_load(recipe.read_text())["curate"] | {"dedup": "exact"})
    planned = make_plan(load_recipe(recipe), Options())
    monkeypatch.setattr(liveness, "QUIET_SECONDS", 0)
    for stage in stages_of(planned.plan.recipe):
        workers = stage.deal(planned) if stage.dealer else 0
        if stage.name == waiting_for:
            collect(planned.store, 0, delete=True)
        for worker in range(workers):
            stage.run(planned, worker, lambda _: None)
        if not stage.dealer:
            stage.run(planned)
    assert verify(planned.store, "latest").ok


def test_each_stage_declares_the_kinds_of_file_that_it_makes(tmp_path):
    recipe = recipe_with(tmp_path)
    write_shard(tmp_path / "quiz.jsonl", scored(60)[30:31])
    more = {"dedup": "near", "decontaminate": {"quiz": {"files": "quiz.jsonl"}}}
    edit_recipe(recipe, curate=yaml.safe_load(recipe.read_text())["curate"] | more)
    planned = make_plan(load_recipe(recipe), Options())
    for stage in stages_of(planned.plan.recipe):
        before = set(planned.store.sizes("data"))
        run_stage(planned, stage)
        made = {path.split("/")[1] for path in set(planned.store.sizes("data")) - before}
        assert made <= set(stage.makes), stage.name
    assert verify(planned.store, "latest").ok
